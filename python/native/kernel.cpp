// normjit.Kernel.
#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "python/native/launch_scope.h"
#include "python/native/module.h"
#include "python/native/operand_shapes.h"
#include "runtime/core/error.h"
#include "runtime/core/text.h"
#include "runtime/operators/tensor_launch.h"

namespace nj::python {
namespace {

constexpr const char* kKernelDoc = R"(Kernel(op, target="cpu", threads=None)
--

A compiled kernel for an op description, a dict or JSON text.

Call it with arrays by operand name. It fills the outputs that are given, allocates the rest, and
returns them all as a named tuple. `threads` limits the threads of a CPU launch.)";

[[noreturn]] void raise_type_error(const std::string& message) {
  raise(PyExc_TypeError, message);
}

std::unique_ptr<normjit_kernel> create_kernel(const std::string& op, const std::string& options) {
  const WithoutGil without_gil;
  normjit_kernel* kernel = nullptr;
  check(normjit_kernel_create(nullptr, op.c_str(), options.c_str(), &kernel));
  return std::unique_ptr<normjit_kernel>(kernel);
}

class Kernel {
 public:
  Kernel(PyObject* op, std::string target, std::optional<int64_t> threads)
      : requested_target_(std::move(target)), threads_(threads) {
    const Json options =
        Json::Object{{"target", requested_target_}, {"threads", threads ? Json(*threads) : Json()}};
    kernel_ = create_kernel(read_text(call(framework_function("to_json"), op)), options.dump());
    const Object outputs = Object::take(PyList_New(0));
    for (const OperandSpec& spec : specs()) {
      names_.push_back(Object::take(PyUnicode_InternFromString(spec.name.c_str())));
      if (spec.is_output) {
        check_result(PyList_Append(outputs, names_.back()));
        ++output_count_;
      }
    }
    result_type_ = call(framework_function("result_type"), Object::take(PyList_AsTuple(outputs)));
  }

  Object describe(const char* key) const {
    const Object all = call(import_from("json", "loads"), to_python(kernel_->description));
    return Object::take(PyMapping_GetItemString(all, key));
  }

  Object arguments() const {
    return Object::take(Py_BuildValue("NsN", describe("op").release(), requested_target_.c_str(),
                                      (threads_ ? to_python(*threads_) : none()).release()));
  }

  Object run(PyObject* keywords) const { return run_on(match(keywords)); }

 private:
  // The caller's objects in the order of the operands; null for outputs that are to be allocated.
  using Given = std::array<PyObject*, kMaxOperands>;

  Object run_on(const Given& given, bool may_copy = true) const {
    std::vector<Array> arrays;
    arrays.reserve(specs().size());
    std::array<const Tensor*, kMaxOperands> inputs = {};
    for (size_t index = 0; !specs()[index].is_output; ++index) {
      arrays.push_back(index == 0 ? view_first(given[0])
                                  : view_operand(specs()[index], given[index], arrays.front()));
      inputs[index] = &arrays.back().tensor;
    }
    const OperandShapes shapes(specs(), inputs);

    std::vector<Binding> bindings;
    bindings.reserve(specs().size());
    std::array<normjit_extent, kMaxOperands> extents;
    for (size_t index = 0; index < specs().size(); ++index) {
      const OperandSpec& spec = specs()[index];
      if (spec.is_output) {
        arrays.push_back(given[index] != nullptr
                             ? view_operand(spec, given[index], arrays.front())
                             : allocate_output(spec.name, arrays.front(), shapes.output(spec)));
      }
      bindings.push_back(shapes.bind(spec, arrays[index].tensor, extents[index]));
      // The gaps between the columns of a new array are its own, and get zeros.
      if (spec.is_arranged() && given[index] == nullptr) {
        extents[index].count = extents[index].stride;
      }
    }
    const TensorLaunch prepared(*kernel_, shapes.rows(), bindings);
    if (may_copy && prepared.needs_copies() && arrays.front().location.family == Family::ascend) {
      return run_on_dense_inputs(given, arrays);
    }
    launch(arrays.front(), prepared);
    return collect_outputs(arrays, given);
  }

  Object run_on_dense_inputs(Given given, const std::vector<Array>& arrays) const {
    std::vector<Object> copies;
    for (size_t index = 0; !specs()[index].is_output; ++index) {
      given[index] = copies.emplace_back(dense_copy(arrays[index]));
    }
    return run_on(given, false);
  }

  const std::vector<OperandSpec>& specs() const { return kernel_->code.operands; }

  std::string list_operands() const {
    std::vector<std::string_view> names;
    for (const OperandSpec& spec : specs()) {
      names.push_back(spec.name);
    }
    return join(names);
  }

  size_t find_name(PyObject* name) const {
    auto found = std::ranges::find_if(names_, [&](PyObject* own) { return own == name; });
    if (found == names_.end()) {
      found = std::ranges::find_if(names_, [&](PyObject* own) {
        return check_result(PyObject_RichCompareBool(own, name, Py_EQ)) != 0;
      });
    }
    if (found == names_.end()) {
      raise_type_error(
          fmt::format("this kernel has no operand {}; it has {}", repr(name), list_operands()));
    }
    return static_cast<size_t>(found - names_.begin());
  }

  Given match(PyObject* keywords) const {
    Given given = {};
    PyObject* name = nullptr;
    PyObject* value = nullptr;
    for (Py_ssize_t position = 0;
         keywords != nullptr && PyDict_Next(keywords, &position, &name, &value) != 0;) {
      if (value != Py_None) {
        given[find_name(name)] = value;
      }
    }
    for (size_t index = 0; index < specs().size(); ++index) {
      if (!specs()[index].is_output && given[index] == nullptr) {
        raise_type_error(fmt::format("the input {} is missing; this kernel has {}",
                                     specs()[index].name, list_operands()));
      }
    }
    return given;
  }

  // The first operand, x or dy, sets the leading axes, the device and the kind of the outputs.
  Array view_first(PyObject* object) const {
    const OperandSpec& spec = specs().front();
    Array array = view_array(spec.name, object);
    const Target& target = kernel_->code.target;
    if (array.location.family != target.family) {
      reject("{} is on {}, but this kernel is for {}", array.name, array.location.name(),
             target.name());
    }
    return array;
  }

  static Array view_operand(const OperandSpec& spec, PyObject* object, const Array& first) {
    Array array = view_array(spec.name, object);
    require_same_location(array, first);
    if (spec.is_output && array.is_read_only) {
      reject("{} is read-only, but it is an output", array.name);
    }
    return array;
  }

  void launch(const Array& first, const TensorLaunch& prepared) const {
    LaunchScope scope(first, kernel_->parameters.threads);
    if (last_device_.exchange(first.location.device) != first.location.device) {
      kernel_->code.executable->prepare();
    }
    const normjit_run_options& resources = scope.resources(prepared.workspace_size());
    KernelParameters parameters = kernel_->parameters;
    parameters.threads = resources.threads;
    prepared.run(resources, parameters);
    scope.finish();
  }

  // Fills the named tuple directly: its constructor would take longer than a small launch.
  Object collect_outputs(const std::vector<Array>& arrays, const Given& given) const {
    auto* type = reinterpret_cast<PyTypeObject*>(static_cast<PyObject*>(result_type_));
    Object result = Object::take(PyType_GenericAlloc(type, output_count_));
    size_t position = 0;
    for (size_t index = 0; index < arrays.size(); ++index) {
      if (specs()[index].is_output) {
        Object output = given[index] != nullptr ? arrays[index].object
                                                : hand_over(arrays[index], arrays.front());
        set_item(result, position++, std::move(output));
      }
    }
    return result;
  }

  std::string requested_target_;
  std::optional<int64_t> threads_;
  std::unique_ptr<normjit_kernel> kernel_;
  std::vector<Object> names_;  // Of the operands, interned.
  Object result_type_;
  Py_ssize_t output_count_ = 0;
  mutable std::atomic<int> last_device_ = -1;  // The code is loaded on each device that it meets.
};

struct KernelObject {
  PyObject base;
  Kernel* kernel;  // Null until __init__ has succeeded, and then never replaced.
};

Kernel*& slot_of(PyObject* self) {
  return reinterpret_cast<KernelObject*>(self)->kernel;
}

const Kernel& kernel_of(PyObject* self) {
  if (slot_of(self) == nullptr) {
    raise_type_error("this Kernel has not been initialized");
  }
  return *slot_of(self);
}

int initialize(PyObject* self, PyObject* positional, PyObject* keywords) {
  PyObject* result = enter([&] {
    PyObject* op = nullptr;
    const char* target = "cpu";
    PyObject* threads = Py_None;
    Arguments{positional, keywords}.parse("O|sO:Kernel", {"op", "target", "threads"}, op, target,
                                          threads);
    auto kernel = std::make_unique<Kernel>(
        op, target, threads == Py_None ? std::nullopt : std::optional(read_integer(threads)));
    if (slot_of(self) != nullptr) {
      raise_type_error("this Kernel has already been initialized");
    }
    slot_of(self) = kernel.release();
    return none();
  });
  Py_XDECREF(result);
  return result != nullptr ? 0 : -1;
}

void destroy(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  delete slot_of(self);
  reinterpret_cast<freefunc>(PyType_GetSlot(type, Py_tp_free))(self);
  Py_DECREF(type);
}

PyObject* call_kernel(PyObject* self, PyObject* positional, PyObject* keywords) {
  return enter([&] {
    if (PyTuple_Size(positional) != 0) {
      raise_type_error("a Kernel takes its operands by name, as in kernel(x=x, weight=weight)");
    }
    return kernel_of(self).run(keywords);
  });
}

PyObject* get_property(PyObject* self, void* key) {
  return enter([&] { return kernel_of(self).describe(static_cast<const char*>(key)); });
}

PyGetSetDef property(const char* key, const char* doc) {
  return {key, get_property, nullptr, doc, const_cast<char*>(key)};
}

PyObject* reduce(PyObject* self, PyObject* /*unused*/) {
  return enter([&] {
    return Object::take(Py_BuildValue("NN", import_from("normjit", "Kernel").release(),
                                      kernel_of(self).arguments().release()));
  });
}

PyObject* represent(PyObject* self) {
  return enter([&] {
    const Kernel& kernel = kernel_of(self);
    return to_python(fmt::format("Kernel({}, target={})", repr(kernel.describe("op")),
                                 repr(kernel.describe("target"))));
  });
}

}  // namespace

void bind_kernel(PyObject* module) {
  static std::array properties = {
      property("op", "The canonical description."),
      property("target", "The target, with its architecture."),
      property("origin", "Where the code came from: compiled, cache, bundle or memory."),
      PyGetSetDef()};
  static std::array methods = {PyMethodDef{"__reduce__", reduce, METH_NOARGS, nullptr},
                               PyMethodDef()};
  auto slots = std::to_array<PyType_Slot>({{Py_tp_doc, const_cast<char*>(kKernelDoc)},
                                           {Py_tp_init, reinterpret_cast<void*>(initialize)},
                                           {Py_tp_dealloc, reinterpret_cast<void*>(destroy)},
                                           {Py_tp_call, reinterpret_cast<void*>(call_kernel)},
                                           {Py_tp_repr, reinterpret_cast<void*>(represent)},
                                           {Py_tp_getset, properties.data()},
                                           {Py_tp_methods, methods.data()},
                                           {0, nullptr}});
  PyType_Spec spec = {"normjit.Kernel", sizeof(KernelObject), 0,
                      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots.data()};
  check_result(PyModule_AddObjectRef(module, "Kernel", Object::take(PyType_FromSpec(&spec))));
}

}  // namespace nj::python
