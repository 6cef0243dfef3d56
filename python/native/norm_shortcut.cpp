// The usual call of a patched norm module: dense tensors, and nothing to record or to trace.
//
// Between two calls a model streams its weights through the caches, so a call's time is mostly that
// of fetching the code and the objects that it touches. This path touches few, and returns None for
// any call that needs more.
#include <memory>
#include <vector>

#include "python/native/helper_type.h"
#include "python/native/launch_scope.h"
#include "python/native/torch_state.h"
#include "runtime/api/kernel.h"
#include "runtime/core/error.h"

namespace nj::python {
namespace {

constexpr size_t kMaxInputs = 4;  // x, gate, weight and bias.

// So few take less time than letting go of the GIL and asking PyTorch for its threads.
constexpr int64_t kFewElements = 8192;

struct Route {
  bool is_training = false;
  Location location;
  std::unique_ptr<normjit_kernel> kernel;
};

// The data of a dense, aligned tensor as rows, or as one row for all; null for any other.
normjit_buffer buffer_of(const OperandSpec& spec, const Array& array, const Array& x) {
  const Tensor& tensor = array.tensor;
  const bool is_shared = spec.is_shared();
  const bool fits = is_shared ? tensor.rank() == 1 : tensor.shape == x.tensor.shape;
  if (!fits || tensor.dtype != spec.dtype || tensor.shape.back() != spec.width ||
      array.location != x.location || !tensor.is_dense_from(0) ||
      reinterpret_cast<uintptr_t>(tensor.data) % size_of(spec.dtype) != 0) {
    return {};
  }
  return {.data = tensor.data, .outer_stride = is_shared ? 0 : spec.width, .inner_stride = 0};
}

void execute(const normjit_kernel& kernel, const Array& x, normjit_launch_args& args) {
  KernelParameters parameters = kernel.parameters;
  if (x.location.family == Family::cpu && x.tensor.shape.product() <= kFewElements) {
    parameters.threads = 1;
    kernel.code.executable->launch(args, parameters);
    return;
  }
  LaunchScope scope(x, 0);
  const normjit_run_options& resources = scope.resources(0);
  args.stream = resources.stream;
  args.parallel_for = resources.parallel_for;
  args.parallel_for_data = resources.parallel_for_data;
  parameters.threads = resources.threads;
  kernel.code.executable->launch(args, parameters);
  scope.finish();
}

class NormShortcut {
 public:
  // Describes the modules: a dict of the attributes that they must still have, a tuple with the
  // names of their weight and bias, and how many arguments they take.
  Object expect(PyObject* attributes, PyObject* parameter_names, PyObject* argument_count) {
    all_items(attributes, [&](PyObject* name, PyObject* value) {
      attributes_.emplace_back(Object::share(name), Object::share(value));
      return true;
    });
    for (Py_ssize_t index = 0; index < PyTuple_Size(parameter_names); ++index) {
      parameter_names_.push_back(item(parameter_names, index));
    }
    argument_count_ = read_integer(argument_count);
    return none();
  }

  // Adds an op for the device of `x`. Its inputs are the arguments and then the parameters.
  Object add_route(PyObject* op, PyObject* is_training, PyObject* x) {
    const Array array = view_array("x", x);
    const std::string text = read_text(op);
    const Json options = Json::Object{{"target", name_of(array.location.family)}};
    normjit_kernel* kernel = nullptr;
    {
      const LaunchScope on_its_device(array, 0);
      check(normjit_kernel_create(nullptr, text.c_str(), options.dump().c_str(), &kernel));
    }
    routes_.push_back(
        std::make_unique<Route>(Route{.is_training = is_training == Py_True,
                                      .location = array.location,
                                      .kernel = std::unique_ptr<normjit_kernel>(kernel)}));
    return none();
  }

  // Stands for the module's forward(). Returns y, or None.
  Object run(PyObject* module, PyObject* arguments) {
    if (routes_.empty() || PyTuple_Size(arguments) != argument_count_) {
      return none();
    }
    const Object members = Object::take(PyObject_GenericGetDict(module, nullptr));
    Inputs inputs;
    if (!is_unchanged(members) || !gather(members, arguments, inputs) || is_autocast_enabled() ||
        is_torch_watched()) {
      return none();
    }
    try {
      return launch(inputs, PyDict_GetItem(members, training_key_) == Py_True);
    } catch (const Error& error) {
      if (error.status() != NORMJIT_INVALID_ARGUMENT) {
        throw;
      }
      return none();  // Such as a sparse tensor.
    }
  }

  // The same in place of the module's __call__(), which would do more if there were hooks.
  Object call(PyObject* module, PyObject* arguments) {
    return has_forward_hooks(module) ? none() : run(module, arguments);
  }

  Object launches() { return to_python(launches_); }  // NOLINT(*-make-member-function-const)

 private:
  using Inputs = std::array<Object, kMaxInputs>;

  size_t input_count() const { return argument_count_ + parameter_names_.size(); }

  bool is_unchanged(PyObject* members) const {
    return std::ranges::all_of(attributes_, [&](const auto& attribute) {
      PyObject* present = PyDict_GetItem(members, attribute.first);
      PyObject* expected = attribute.second;
      return present == expected || (present != nullptr && Py_TYPE(present) == Py_TYPE(expected) &&
                                     are_equal(present, expected));
    });
  }

  // False if the module has other parameters, or an input is not plain or needs a gradient.
  bool gather(PyObject* members, PyObject* arguments, Inputs& inputs) const {
    for (Py_ssize_t index = 0; index < argument_count_; ++index) {
      inputs.at(index) = item(arguments, index);
    }
    PyObject* parameters = PyDict_GetItem(members, parameters_key_);
    const auto place = [&](PyObject* name, PyObject* value) {
      for (size_t index = 0; index < parameter_names_.size(); ++index) {
        if (are_equal(name, parameter_names_[index])) {
          inputs.at(argument_count_ + index) = Object::share(value);
          return true;
        }
      }
      return value == Py_None;
    };
    if (parameters == nullptr || PyDict_Check(parameters) == 0 || !all_items(parameters, place)) {
      return false;
    }
    const bool records = is_grad_enabled();
    return std::all_of(inputs.begin(), inputs.begin() + input_count(), [&](PyObject* input) {
      return input != nullptr && is_plain_tensor(input) && !(records && requires_grad(input));
    });
  }

  Object launch(const Inputs& inputs, bool is_training) {
    const Array x = view_array("x", inputs[0]);
    if (x.tensor.rank() == 0 || x.tensor.shape.product() == 0) {
      return none();
    }
    // Another thread may add a route while this one calls Python.
    for (size_t index = 0; index < routes_.size(); ++index) {  // NOLINT(modernize-loop-convert)
      const Route& route = *routes_[index];
      normjit_launch_args args = {};
      if (route.is_training == is_training && route.location == x.location &&
          bind(*route.kernel, inputs, x, args)) {
        return launch(*route.kernel, x, args);
      }
    }
    return none();
  }

  bool bind(const normjit_kernel& kernel, const Inputs& inputs, const Array& x,
            normjit_launch_args& args) const {
    for (size_t index = 0; index < input_count(); ++index) {
      const OperandSpec& spec = kernel.code.operands[index];
      normjit_buffer& buffer = args.operands[index_of(spec.slot)];
      buffer = index == 0 ? buffer_of(spec, x, x)
                          : buffer_of(spec, view_array(spec.name, inputs[index]), x);
      if (buffer.data == nullptr) {
        return false;
      }
    }
    return true;
  }

  Object launch(const normjit_kernel& kernel, const Array& x, normjit_launch_args& args) {
    const OperandSpec& spec = kernel.code.operands.back();
    const Array y = allocate_array(spec.name, x, spec.dtype, x.tensor.shape);
    args.operands[index_of(spec.slot)] = buffer_of(spec, y, x);
    args.struct_size = sizeof args;
    args.outer = x.tensor.shape.product() / spec.width;
    args.inner = 1;
    if (args.operands[index_of(spec.slot)].data == nullptr ||
        kernel.code.executable->workspace_size(args.outer) > 0) {
      return none();
    }
    execute(kernel, x, args);
    ++launches_;
    return y.object;
  }

  std::vector<std::pair<Object, Object>> attributes_;
  std::vector<Object> parameter_names_;
  Py_ssize_t argument_count_ = 0;
  Object parameters_key_ = intern("_parameters");
  Object training_key_ = intern("training");
  std::vector<std::unique_ptr<Route>> routes_;
  int64_t launches_ = 0;
};

}  // namespace

void bind_norm_shortcut(PyObject* module) {
  using Type = HelperType<NormShortcut>;
  static std::array methods = {Type::method<&NormShortcut::expect>("expect"),
                               Type::method<&NormShortcut::add_route>("add_route"),
                               Type::method<&NormShortcut::run>("run"),
                               Type::method<&NormShortcut::call>("call"),
                               Type::method<&NormShortcut::launches>("launches"),
                               PyMethodDef()};
  Type::add_to(module, "normjit.lib._native.NormShortcut", methods.data());
}

}  // namespace nj::python
