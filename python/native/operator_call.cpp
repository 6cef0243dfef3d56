#include "python/native/operator_call.h"

#include <algorithm>

#include "python/native/launch_scope.h"
#include "runtime/core/error.h"

namespace nj::python {
namespace {

// Of any operator, with its outputs.
constexpr size_t kMostArrays = 12;

}  // namespace

OperatorCall::OperatorCall() {
  arrays_.reserve(kMostArrays);  // References stay valid.
}

const Tensor& OperatorCall::input(std::string_view name, PyObject* object) {
  const Array& array = arrays_.emplace_back(view_array(name, object));
  require_same_location(array, arrays_.front());
  return array.tensor;
}

const Tensor* OperatorCall::optional(std::string_view name, PyObject* object) {
  return object == Py_None ? nullptr : &input(name, object);
}

Object OperatorCall::run(operators::Plan plan) {
  const Array& first = arrays_.front();
  size_t next = arrays_.size();
  for (std::optional<operators::Argument>& output : plan.outputs) {
    if (output) {
      arrays_.push_back(
          allocate_array(output->name, first, output->tensor.dtype, output->tensor.shape));
      output->tensor = arrays_.back().tensor;
    }
  }
  if (!try_execute(plan, first.location.family == Family::ascend)) {
    make_inputs_dense(plan);
    try_execute(plan, false);
  }
  Object outputs = Object::take(PyTuple_New(static_cast<Py_ssize_t>(plan.outputs.size())));
  for (size_t index = 0; index < plan.outputs.size(); ++index) {
    set_item(outputs, index, plan.outputs[index] ? hand_over(arrays_[next++], first) : none());
  }
  return outputs;
}

// It may decline a plan that needs copies.
bool OperatorCall::try_execute(const operators::Plan& plan, bool may_decline) const {
  const Array& first = arrays_.front();
  LaunchScope scope(first, 0);
  const operators::Execution execution(plan, {.family = first.location.family});
  if (may_decline && execution.needs_copies()) {
    return false;
  }
  execution.run(scope.resources(execution.workspace_size()));
  scope.finish();
  return true;
}

void OperatorCall::make_inputs_dense(operators::Plan& plan) {
  for (operators::Argument& input : plan.inputs) {
    Array& array = *std::ranges::find(arrays_, input.name, &Array::name);
    array = view_array(input.name, dense_copy(array));
    input.tensor = array.tensor;
  }
}

std::vector<bool> read_output_mask(PyObject* object, size_t count) {
  const auto size = static_cast<Py_ssize_t>(count);
  if (PySequence_Check(object) == 0 || PySequence_Size(object) != size) {
    PyErr_Clear();
    reject("output_mask is {}, but must be {} booleans", repr(object),
           count == 2 ? "two" : "three");
  }
  std::vector<bool> mask(count);
  for (Py_ssize_t index = 0; index < size; ++index) {
    mask[static_cast<size_t>(index)] =
        check_result(PyObject_IsTrue(Object::take(PySequence_GetItem(object, index)))) != 0;
  }
  return mask;
}

}  // namespace nj::python
