// Repeats a call on PyTorch's tensors that Python has worked out once.
//
// Choosing a kernel in Python, and going through PyTorch's dispatcher, each take several times as
// long as a small launch. A shortcut remembers the kernel for each kind of call, and runs it if
// nothing in PyTorch needs to see that. Otherwise it returns None, and Python goes the long way.
#include <memory>
#include <optional>
#include <vector>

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

struct Route {
  Object settings;
  Object kernel;
  Object written;  // A tuple with the names of the outputs that the caller gives.
  Object names;    // Keeps those of the signature alive.
  Signature signature;
};

class Shortcut {
 public:
  // `operands` is a dict, and `written` names the outputs among them.
  Object remember(PyObject* settings, PyObject* operands, PyObject* kernel, PyObject* written) {
    const std::optional<Signature> signature = Signature::of(operands);
    if (!signature || find(settings, *signature) != nullptr) {
      return none();
    }
    if (routes_.size() == kMaxRoutes) {
      routes_.erase(routes_.begin());
    }
    routes_.push_back(
        std::make_shared<Route>(Route{.settings = Object::share(settings),
                                      .kernel = Object::share(kernel),
                                      .written = Object::take(PySequence_Tuple(written)),
                                      .names = Object::take(PyDict_Keys(operands)),
                                      .signature = *signature}));
    return none();
  }

  // Returns the kernel's outputs, or None.
  Object run(PyObject* settings, PyObject* operands) {
    if (is_torch_watched()) {
      return none();
    }
    const std::optional<Signature> signature = Signature::of(operands);
    const std::shared_ptr<Route> route = signature ? find(settings, *signature) : nullptr;
    if (route == nullptr || records_gradients(operands)) {
      return none();
    }
    Object outputs = launch(*route, operands);
    if (outputs != Py_None) {
      note_outputs(*route, operands);
    }
    return outputs;
  }

 private:
  // Comparing may run Python code, and so let another thread change the routes.
  std::shared_ptr<Route> find(PyObject* settings, const Signature& signature) const {
    for (size_t index = 0; index < routes_.size(); ++index) {  // NOLINT(modernize-loop-convert)
      std::shared_ptr<Route> route = routes_[index];
      if (route->signature == signature && are_equal(route->settings, settings)) {
        return route;
      }
    }
    return nullptr;
  }

  static bool records_gradients(PyObject* operands) {
    return is_grad_enabled() && !all_items(operands, [](PyObject* /*name*/, PyObject* value) {
             return value == Py_None || !requires_grad(value);
           });
  }

  // None if the kernel refuses the operands. It has then written nothing.
  static Object launch(const Route& route, PyObject* operands) {
    PyObject* outputs = PyObject_Call(route.kernel, Object::take(PyTuple_New(0)), operands);
    if (outputs == nullptr && PyErr_ExceptionMatches(PyExc_ValueError) != 0) {
      PyErr_Clear();
      return none();
    }
    return Object::take(outputs);
  }

  static void note_outputs(const Route& route, PyObject* operands) {
    const Py_ssize_t count = PyTuple_Size(route.written);
    if (count == 0) {
      return;
    }
    const Object tensors = Object::take(PyTuple_New(count));
    for (Py_ssize_t index = 0; index < count; ++index) {
      set_item(tensors, index,
               Object::take(PyObject_GetItem(operands, item(route.written, index))));
    }
    note_written(tensors);
  }

  std::vector<std::shared_ptr<Route>> routes_;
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
