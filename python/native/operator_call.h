// One call of an operator of normjit.ops.
#pragma once

#include <vector>

#include "python/native/array.h"
#include "runtime/operators/plan.h"

namespace nj::python {

// The arrays of the call. The first sets the device and the kind of the outputs.
class OperatorCall {
 public:
  OperatorCall();

  const Tensor& input(std::string_view name, PyObject* object);
  // Null for None.
  const Tensor* optional(std::string_view name, PyObject* object);

  // Returns the outputs, with None for those that the plan lacks.
  Object run(operators::Plan plan);

 private:
  bool try_execute(const operators::Plan& plan, bool may_decline) const;
  void make_inputs_dense(operators::Plan& plan);

  std::vector<Array> arrays_;
};

// A sequence of so many booleans.
std::vector<bool> read_output_mask(PyObject* object, size_t count);

}  // namespace nj::python
