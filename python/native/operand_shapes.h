// The shapes that a Kernel's operands have, given the leading axes of its first.
#pragma once

#include "runtime/core/operand.h"
#include "runtime/operators/tensor.h"

namespace nj::python {

// Whether an operand has a row for each outer index, or for each inner one.
inline bool follows_one_axis(const OperandSpec& spec) {
  return spec.layout == Layout::outer || spec.layout == Layout::inner;
}

// The shape that an operand has, unless it broadcasts.
Dims usual_shape(const OperandSpec& spec, const Dims& rows);

// Checks an operand's shape, and returns how many of its axes are leading ones. Shared and per-row
// inputs may broadcast, and a per-row operand may have a last axis of one.
size_t count_leading_axes(const OperandSpec& spec, const Dims& shape, const Dims& rows);

// The shape of a gradient. That of an outer or inner input is the input's. That of a per-row input
// has all the leading axes, even if the input broadcasts, and a last axis of one if the input has.
Dims gradient_shape(const OperandSpec& gradient, const Dims& input_shape, const Dims& rows);

}  // namespace nj::python
