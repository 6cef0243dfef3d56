// Builds a row program. It infers shapes, shares equal nodes, and drops roundings that change
// nothing, so callers can write formulas as the manual does.
#pragma once

#include "compiler/ir/program.h"

namespace nj::ir {

struct Moments {
  Value mean_high;
  Value mean_low;
  Value variance;
};

// What a store writes of each block of its operand. Without blocks, only `dtype` counts.
struct Field {
  DType dtype;
  int64_t offset = 0;
};

class Builder {
 public:
  Builder(int64_t width, DType arithmetic, std::vector<OperandType> operands);

  // The nearest number of the arithmetic type, which is what constant() takes.
  double rounded(double value) const;

  Value constant(double value);
  Value epsilon(int index) { return intern({.kind = Kind::epsilon, .part = index}); }
  Value load(size_t operand, int part = 0);
  Value lookup(size_t table, Pairing pairing, int part, int plane);
  Value column_number(int64_t period);

  Value add(Value a, Value b) { return emit(Kind::add, {a, b}); }
  Value sub(Value a, Value b) { return emit(Kind::sub, {a, b}); }
  Value mul(Value a, Value b) { return emit(Kind::mul, {a, b}); }
  Value div(Value a, Value b) { return emit(Kind::div, {a, b}); }
  Value quick_div(Value a, Value b) { return emit(Kind::quick_div, {a, b}); }
  Value mul_add(Value a, Value b, Value c) { return emit(Kind::mul_add, {a, b, c}); }
  Value max(Value a, Value b) { return emit(Kind::max, {a, b}); }
  Value min(Value a, Value b) { return emit(Kind::min, {a, b}); }
  Value abs(Value a) { return emit(Kind::abs, {a}); }
  Value sqrt(Value a) { return emit(Kind::sqrt, {a}); }
  Value exp(Value a) { return emit(Kind::exp, {a}); }
  Value negate(Value a) { return mul(a, constant(-1)); }
  Value if_negative(Value a, Value b, Value c) { return emit(Kind::if_negative, {a, b, c}); }

  Value power_of_two(Value a, double threshold);
  Value turn(Value a, Pairing pairing);

  // a + b, as a mul_add if `a` is a product.
  Value add_fused(Value a, Value b);

  Value round(Value a, DType dtype) { return emit_round(a, dtype, false); }
  // See Node::bounded.
  Value round_bounded(Value a, DType dtype) { return emit_round(a, dtype, true); }

  // `columns` may be the whole width, in this and in moments().
  Value keep_first(Value a, int64_t columns);
  Value keep_first(Value a, int64_t columns, Value rest);

  Value sum(Value a) { return reduce(Kind::sum, {a}); }
  Value sum_of_products(Value a, Value b) { return reduce(Kind::sum, {a, b}); }
  Value max_abs(Value a) { return reduce(Kind::max_abs, {a}); }
  Value group_max_abs(Value a, int64_t group);
  Value group_sum(Value a, int64_t group);
  Moments moments(Value a, int64_t columns);

  // A row value divided by a count of columns.
  Value average(Value total, int64_t columns);

  void store(size_t operand, Value value);
  // See Node::bounded.
  void store_field(size_t operand, Field field, Value value, bool bounded = false);
  void store_complex(size_t operand, Value real, Value imaginary);
  void column_sum(size_t operand, Value value);

  // Adds a node as it is, unless an equal one is there.
  Value intern(const Node& node);

  // What has been built so far, with the values that nothing stores.
  const Program& program() const { return program_; }

 private:
  Value emit(Kind kind, std::vector<Value> args);
  Value emit_round(Value a, DType dtype, bool bounded);
  Value reduce(Kind kind, std::vector<Value> args);
  Node operand_node(Kind kind, size_t operand, std::vector<Value> args) const;

  Program program_;
};

}  // namespace nj::ir
