// Repeats a call on PyTorch's tensors that Python has worked out once.
//
// Choosing a kernel in Python, and going through PyTorch's dispatcher, each take several times as
// long as a small launch. A shortcut remembers the kernel for each kind of call, and runs it if
// nothing in PyTorch needs to see that. Otherwise it returns None, and Python goes the long way.
#include <memory>
#include <optional>
#include <vector>

#include "python/native/dense_kernel.h"
#include "python/native/dlpack.h"
#include "python/native/helper_type.h"
#include "python/native/torch_state.h"
#include "runtime/core/operand.h"

namespace nj::python {
namespace {

constexpr size_t kMaxRoutes = 64;

// Null if this PyTorch has none.
const dlpack::ExchangeApi* exchange_api(PyObject* tensor) {
  static const dlpack::ExchangeApi* api = nullptr;
  if (api == nullptr) {
    const Object capsule = item(
        call(import_from("normjit._frameworks", "classify"), attribute(tensor, "__class__")), 2);
    if (PyCapsule_IsValid(capsule, dlpack::ExchangeApi::kCapsuleName) != 0) {
      api = static_cast<dlpack::ExchangeApi*>(
          PyCapsule_GetPointer(capsule, dlpack::ExchangeApi::kCapsuleName));
    }
  }
  return api;
}

// All about a call's tensors that may decide its kernel.
class Signature {
 public:
  // Nothing if one of the operands is no plain tensor with memory.
  static std::optional<Signature> of(PyObject* operands) {
    Signature signature;
    const bool is_plain = all_items(operands, [&](PyObject* name, PyObject* value) {
      return value == Py_None || signature.add(name, value);
    });
    return is_plain ? std::optional(signature) : std::nullopt;
  }

  bool operator==(const Signature& other) const {
    return count_ == other.count_ && width_ == other.width_ && device_ == other.device_ &&
           std::equal(operands_.begin(), operands_.begin() + count_, other.operands_.begin(),
                      [](const Operand& left, const Operand& right) {
                        return left.dtype == right.dtype && left.rank == right.rank &&
                               are_equal(left.name, right.name);
                      });
  }

 private:
  struct Operand {
    PyObject* name;  // Borrowed.
    dlpack::DataType dtype;
    int32_t rank;
  };

  bool add(PyObject* name, PyObject* tensor) {
    if (count_ == kMaxOperands || !is_plain_tensor(tensor)) {
      return false;
    }
    // PyTorch takes milliseconds to refuse a view, since it records the stack.
    if (count_ == 0 && is_meta(tensor)) {
      return false;
    }
    const dlpack::ExchangeApi* api = exchange_api(tensor);
    dlpack::Tensor view;
    if (api == nullptr || api->view(tensor, &view) != 0) {
      PyErr_Clear();
      return false;
    }
    if (count_ == 0) {
      width_ = view.rank > 0 ? view.shape[view.rank - 1] : 0;
      device_ = view.device.type;
    }
    operands_[count_++] = {name, view.dtype, view.rank};
    return true;
  }

  // Of the first operand. The kernel checks the others against it.
  int64_t width_ = 0;
  dlpack::DeviceType device_ = dlpack::DeviceType::cpu;
  size_t count_ = 0;
  std::array<Operand, kMaxOperands> operands_;
};

// The kernel for one kind of call.
class Route {
 public:
  // `kernel` is a normjit.Kernel, and `op` its description as text, or None if it has parts.
  Route(PyObject* operands, PyObject* kernel, PyObject* op, PyObject* outputs)
      : kernel_(Object::share(kernel)),
        result_type_(call(framework_function("result_type"), outputs)),
        given_names_(Object::take(PyDict_Keys(operands))),
        output_count_(PyTuple_Size(outputs)) {
    for (Py_ssize_t index = 0; index < output_count_; ++index) {
      if (find(operands, item(outputs, index)) != nullptr) {
        written_.push_back(item(outputs, index));
      }
    }
    if (op != Py_None) {
      dense_.emplace(read_text(op), view_array("x", first_value(operands)));
      for (const OperandSpec& spec : dense_->operands()) {
        names_.push_back(intern(spec.name.c_str()));
      }
    }
  }

  Object run(PyObject* operands) const {
    Object outputs = dense_ ? run_dense(operands) : Object();
    if (outputs == nullptr) {
      outputs = Object::take(PyObject_Call(kernel_, Object::take(PyTuple_New(0)), operands));
    }
    if (!written_.empty()) {
      const Object tensors = Object::take(PyTuple_New(std::ssize(written_)));
      for (size_t index = 0; index < written_.size(); ++index) {
        set_item(tensors, index, find(operands, written_[index]));
      }
      note_written(tensors);
    }
    return outputs;
  }

 private:
  // Null if it is absent or None.
  static Object find(PyObject* operands, PyObject* name) {
    PyObject* value = PyDict_GetItem(operands, name);
    return value == nullptr || value == Py_None ? Object() : Object::share(value);
  }

  static PyObject* first_value(PyObject* operands) {
    PyObject* first = Py_None;
    all_items(operands, [&](PyObject* /*name*/, PyObject* value) {
      first = value;
      return value == Py_None;
    });
    return first;
  }

  // Null if the call is not of the usual kind.
  Object run_dense(PyObject* operands) const {
    std::array<Object, kMaxOperands> objects;
    for (size_t index = 0; index < names_.size(); ++index) {
      objects[index] = find(operands, names_[index]);
    }
    const Array first = view_array(dense_->operands().front().name, objects[0]);
    if (!dense_->try_run(first, std::span(objects).first(names_.size()))) {
      return {};
    }
    // The named tuple's constructor would take longer than a small launch.
    auto* type = reinterpret_cast<PyTypeObject*>(+result_type_);
    Object result = Object::take(PyType_GenericAlloc(type, output_count_));
    for (Py_ssize_t index = 0; index < output_count_; ++index) {
      set_item(result, index, std::move(objects[names_.size() - output_count_ + index]));
    }
    return result;
  }

  Object kernel_;
  Object result_type_;
  Object given_names_;  // Keeps those of its signature alive.
  Py_ssize_t output_count_;
  std::vector<Object> written_;  // The names of the outputs that the caller gives.
  std::optional<DenseKernel> dense_;
  std::vector<Object> names_;  // Of the operands, in their order.
};

struct Entry {
  Object settings;
  Signature signature;
  Route route;
};

class Shortcut {
 public:
  // `operands` is the dict of a call that has succeeded, and `outputs` a tuple of names.
  Object remember(PyObject* settings, PyObject* operands, PyObject* kernel, PyObject* op,
                  PyObject* outputs) {
    const std::optional<Signature> signature = Signature::of(operands);
    if (signature && find(settings, *signature) == nullptr) {
      auto entry = std::make_shared<Entry>(Entry{.settings = Object::share(settings),
                                                 .signature = *signature,
                                                 .route = {operands, kernel, op, outputs}});
      if (entries_.size() == kMaxRoutes) {
        entries_.erase(entries_.begin());
      }
      entries_.push_back(std::move(entry));
    }
    return none();
  }

  // Returns the kernel's outputs, or None. A kernel that refuses its operands writes nothing.
  Object run(PyObject* settings, PyObject* operands) {
    if (is_torch_watched()) {
      return none();
    }
    const std::optional<Signature> signature = Signature::of(operands);
    const std::shared_ptr<Entry> entry = signature ? find(settings, *signature) : nullptr;
    if (entry == nullptr || records_gradients(operands)) {
      return none();
    }
    return none_if_refused([&] { return entry->route.run(operands); });
  }

 private:
  // Comparing may run Python code, and so let another thread change the entries.
  std::shared_ptr<Entry> find(PyObject* settings, const Signature& signature) const {
    for (size_t index = 0; index < entries_.size(); ++index) {  // NOLINT(modernize-loop-convert)
      std::shared_ptr<Entry> entry = entries_[index];
      if (entry->signature == signature && are_equal(entry->settings, settings)) {
        return entry;
      }
    }
    return nullptr;
  }

  static bool records_gradients(PyObject* operands) {
    return is_grad_enabled() && !all_items(operands, [](PyObject* /*name*/, PyObject* value) {
             return value == Py_None || !requires_grad(value);
           });
  }

  std::vector<std::shared_ptr<Entry>> entries_;
};

Object is_watched(const Arguments& /*none*/) {
  return Object::share(is_torch_watched() ? Py_True : Py_False);
}

}  // namespace

void bind_shortcut(PyObject* module) {
  using Type = HelperType<Shortcut>;
  static std::array methods = {Type::method<&Shortcut::remember>("remember"),
                               Type::method<&Shortcut::run>("run"), PyMethodDef()};
  Type::add_to(module, "normjit.lib._native.Shortcut", methods.data());
  define<is_watched>(module, "is_watched");
}

}  // namespace nj::python
