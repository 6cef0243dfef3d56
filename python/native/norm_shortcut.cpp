// The usual call of a patched norm module: dense tensors, and nothing that traces them.
//
// Between two calls a model streams its weights through the caches, so a call's time is mostly that
// of fetching the code and the objects that it touches. This path touches few, and returns None for
// any call that needs more.
#include <memory>
#include <vector>

#include "python/native/dense_kernel.h"
#include "python/native/helper_type.h"
#include "python/native/torch_state.h"

namespace nj::python {
namespace {

struct Route {
  bool is_training = false;
  Object op;
  DenseKernel kernel;
};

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
    routes_.push_back(
        std::make_unique<Route>(Route{.is_training = is_training == Py_True,
                                      .op = Object::share(op),
                                      .kernel = {read_text(op), view_array("x", x)}}));
    return none();
  }

  // Stands for the module's forward(). Returns y or None; or if autograd must record the call, a
  // tuple of the op, the inputs and y.
  Object run(PyObject* module, PyObject* arguments) {
    if (routes_.empty() || PyTuple_Size(arguments) != argument_count_) {
      return none();
    }
    const Object members = Object::take(PyObject_GenericGetDict(module, nullptr));
    Operands inputs;
    if (!is_unchanged(members) || !gather(members, arguments, inputs) || is_autocast_enabled() ||
        is_torch_watched()) {
      return none();
    }
    const bool is_training = PyDict_GetItem(members, training_key_) == Py_True;
    return none_if_refused([&] { return launch(inputs, is_training); });
  }

  // The same in place of the module's __call__(), which would do more if there were hooks.
  Object call(PyObject* module, PyObject* arguments) {
    return has_hooks(module) ? none() : run(module, arguments);
  }

  Object launches() { return to_python(launches_); }  // NOLINT(*-make-member-function-const)

 private:
  using Operands = std::array<Object, 5>;  // x, any gate, weight and bias, and y.

  size_t input_count() const { return argument_count_ + parameter_names_.size(); }

  bool is_unchanged(PyObject* members) const {
    return std::ranges::all_of(attributes_, [&](const auto& attribute) {
      PyObject* present = PyDict_GetItem(members, attribute.first);
      PyObject* expected = attribute.second;
      return present == expected || (present != nullptr && Py_TYPE(present) == Py_TYPE(expected) &&
                                     are_equal(present, expected));
    });
  }

  // False if the module has other parameters, or an input is no plain tensor.
  bool gather(PyObject* members, PyObject* arguments, Operands& inputs) const {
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
    return std::all_of(inputs.begin(), inputs.begin() + input_count(),
                       [&](PyObject* input) { return input != nullptr && is_plain_tensor(input); });
  }

  Object launch(Operands& operands, bool is_training) {
    const Array x = view_array("x", operands[0]);
    // Another thread may add a route while this one calls Python.
    for (size_t index = 0; index < routes_.size(); ++index) {  // NOLINT(modernize-loop-convert)
      const Route& route = *routes_[index];
      Object& y = operands.at(input_count());
      y = {};
      if (route.is_training == is_training &&
          route.kernel.try_run(x, std::span(operands).first(input_count() + 1))) {
        ++launches_;
        const auto inputs = std::span(operands).first(input_count());
        const bool records = is_grad_enabled() && std::ranges::any_of(inputs, requires_grad);
        return records ? to_record(route, operands) : y;
      }
    }
    return none();
  }

  Object to_record(const Route& route, const Operands& operands) const {
    Object call = Object::take(PyTuple_New(static_cast<Py_ssize_t>(input_count()) + 2));
    set_item(call, 0, route.op);
    for (size_t index = 0; index <= input_count(); ++index) {
      set_item(call, index + 1, operands.at(index));
    }
    return call;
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
