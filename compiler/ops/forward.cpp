// The forward formulas of docs/ops.md, one function a line.
#include "compiler/ops/lower.h"

namespace nj::ops {
namespace {

using ir::Builder;
using ir::Value;

// Keeps a row of zeros from giving a scale of zero.
constexpr double kSmallestQuantRange = 1e-10;

Value silu_of_gate(Builder& b) {
  const Value gate = b.load(Operand::gate);
  return b.div(gate, b.add(b.constant(1), b.exp(b.negate(gate))));
}

// s = x_scale * x + pre_bias + residual. Stores the sum, and returns it as it is to be normalized.
Value build_sum(const Op& op, Builder& b) {
  const bool rounds = op.sum_rounding != SumRounding::exact;
  const DType x_type = dtype_of(op, Operand::x);
  Value s = b.load(Operand::x);
  if (op.x_scale != 1) {
    s = b.mul(s, b.constant(op.x_scale));
    s = rounds ? b.round(s, x_type) : s;
  }
  if (op.pre_bias) {
    s = b.add(s, b.load(Operand::pre_bias));
  }
  if (op.residual) {
    s = b.add(s, b.load(Operand::residual));
  }
  if (rounds && (op.pre_bias || op.residual)) {
    s = b.round(s, dtype_of(op, Operand::sum));
  }
  if (op.residual && op.stats != Stats::partial) {
    b.store(Operand::sum, s);
  }
  return op.sum_rounding == SumRounding::input ? b.round(s, x_type) : s;
}

// What goes under the root, before eps is added.
Value build_second_moment(const Op& op, Builder& b, Value s) {
  if (op.norm == Norm::layer) {
    return b.moments(s).variance;
  }
  const Value squares = b.sum_of_products(s, s);
  return op.norm == Norm::rms ? b.per_element(squares) : squares;
}

void store_statistics(const Op& op, Builder& b, Value s, Value rstd) {
  if (op.norm == Norm::layer) {
    const ir::Moments moments = b.moments(s);
    b.store(Operand::mean, b.add(moments.mean_high, moments.mean_low));
  }
  b.store(Operand::rstd, rstd);
}

Value build_normalized(const Op& op, Builder& b, Value s) {
  if (op.stats == Stats::input) {
    const Value centered = op.norm == Norm::layer ? b.sub(s, b.load(Operand::mean)) : s;
    return b.mul(centered, b.load(Operand::rstd));
  }
  const Value rstd =
      b.div(b.constant(1), b.sqrt(b.add(build_second_moment(op, b, s), b.epsilon())));
  if (op.stats == Stats::output) {
    store_statistics(op, b, s, rstd);
  }
  if (op.norm != Norm::layer) {
    return b.mul(s, rstd);
  }
  const ir::Moments moments = b.moments(s);
  return b.mul_add(b.sub(s, moments.mean_high), rstd, b.negate(b.mul(moments.mean_low, rstd)));
}

// y = n * (weight_offset + weight) + bias.
Value build_affine(const Op& op, Builder& b, Value n) {
  if (op.rounding == Rounding::once && op.weight && op.bias) {
    return b.mul_add(n, effective_weight(op, b), b.load(Operand::bias));
  }
  const bool rounds = op.rounding == Rounding::before_weight;
  Value y = n;
  if (rounds) {
    // A row's own statistics keep |n| within the root of the width; supplied ones need not.
    const DType n_type = normalized_dtype(op);
    y = op.stats == Stats::input ? b.round(y, n_type) : b.round_bounded(y, n_type);
  }
  if (op.weight) {
    y = b.mul(y, effective_weight(op, b));
  }
  if (rounds && (op.bias || op.gate == Gate::after)) {
    y = b.round(y, dtype_of(op, Operand::y));
  }
  return op.bias ? b.add(y, b.load(Operand::bias)) : y;
}

Value build_quant_scale(const Op& op, const Quant& quant, Builder& b, Value y) {
  if (quant.scale == QuantScale::fixed) {
    return b.load(Operand::q_scale);
  }
  const Value largest =
      quant.scale == QuantScale::group ? b.group_max_abs(y, quant.group) : b.max_abs(y);
  const Value scale = b.round(b.div(b.max(largest, b.constant(kSmallestQuantRange)),
                                    b.constant(largest_quantized(quant.dtype))),
                              dtype_of(op, Operand::q_scale));
  b.store(Operand::q_scale, scale);
  return scale;
}

void store_quantized(const Op& op, const Quant& quant, Builder& b, Value y) {
  const Value rounded = b.round(y, dtype_of(op, Operand::y));
  if (quant.keep_y) {
    b.store(Operand::y, rounded);
  }
  b.store(Operand::q, b.div(rounded, build_quant_scale(op, quant, b, rounded)));
}

}  // namespace

void build_forward(const Op& op, Builder& b) {
  Value s = build_sum(op, b);
  if (op.gate == Gate::before) {
    s = b.mul(s, silu_of_gate(b));
  }
  if (op.stats == Stats::partial) {
    store_statistics(op, b, s, build_second_moment(op, b, s));
    return;
  }
  Value y = build_affine(op, b, build_normalized(op, b, s));
  if (op.gate == Gate::after) {
    y = b.mul(y, silu_of_gate(b));
  }
  if (op.quant) {
    store_quantized(op, *op.quant, b, y);
  } else {
    b.store(Operand::y, y);
  }
}

}  // namespace nj::ops
