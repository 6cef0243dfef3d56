#include "compiler/ops/lower.h"

namespace nj::ops {

ir::Program lower(const Op& op) {
  ir::Builder b(op.hidden, arithmetic_dtype(op), operands_of(op));
  if (is_complex(op.dtype)) {
    build_complex_rms(op, b);
  } else if (op.backward.any()) {
    build_backward(op, b);
  } else {
    build_forward(op, b);
  }
  return b.finish();
}

ir::Value effective_weight(const Op& op, ir::Builder& b) {
  const ir::Value weight = b.load(Operand::weight);
  if (op.weight_offset == 0) {
    return weight;
  }
  const ir::Value shifted = b.add(weight, b.constant(op.weight_offset));
  if (op.offset_rounding == OffsetRounding::stored) {
    return b.round(shifted, dtype_of(op, Operand::weight));
  }
  // Where the weight all but cancels the offset, the digits that the constant lost are what is
  // left.
  const double lost = op.weight_offset - b.rounded(op.weight_offset);
  return b.rounded(lost) == 0 ? shifted : b.add(shifted, b.constant(lost));
}

}  // namespace nj::ops
