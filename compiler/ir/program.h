// The row program: what a kernel computes for one row, with no loops, indices or target details.
// It is all that targets and templates know about an op.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/core/operand.h"

namespace nj::ir {

// A node's position in its program. Arguments come before their users.
using Value = uint32_t;

// How many of a value there are. Each shape broadcasts to those after it.
enum class Shape : uint8_t {
  scalar,   // One for the launch.
  row,      // One for each row.
  group,    // One for each `Program::group` neighbouring columns of a row.
  column,   // One for each column; made of `column` operands alone, so rows usually share it.
  element,  // One for each column of each row.
};

// Every value has the program's arithmetic type. Each operation rounds to nearest even by itself:
// a target fuses nothing but `mul_add` and the product that a `sum` or a `column_sum` adds.
enum class Kind : uint8_t {
  constant,  // `Node::constant`, which the arithmetic type holds exactly.
  epsilon,   // The kernel's eps argument.
  load,      // From `Node::operand`; of a complex one, the real (0) or imaginary (1) `Node::part`.

  add,
  sub,
  mul,
  div,
  mul_add,  // a * b + c, rounded once or twice.
  max,      // A NaN in the first argument must give NaN.
  abs,
  sqrt,
  exp,
  if_negative,  // b if the sign bit of a is set, else c.
  round,        // To the nearest value of `Node::dtype`: f16, bf16 or f32.

  sum,        // Over the row: of a, or of a * b if there are two arguments.
  max_abs,    // The largest |a| of the row or, if the shape is `group`, of the group; NaN if any.
  moments,    // The mean and variance of the row. Only the next three nodes use it.
  mean_high,  // The mean is high + low, and |low| is at most about the standard deviation. So
  mean_low,   // a - high keeps its digits when the mean is far larger than the spread.
  variance,   // Divided by the width.

  store,       // Rounds to the operand's type, saturating if that is quantized (NaN gives int8 0).
               // A complex operand takes two arguments.
  column_sum,  // Stores the sum over all rows, in an order that depends only on their count.
};

struct Node {
  Kind kind = Kind::constant;
  Shape shape = Shape::scalar;
  std::vector<Value> args = {};
  double constant = 0;
  Operand operand = Operand::x;  // Of a load, a store or a column sum.
  DType dtype = DType::f32;      // That operand's, or the one that `round` rounds to.
  int part = 0;
  // For `round`: the argument is NaN or of modest size, so a method that mishandles values near
  // overflow will do.
  bool bounded = false;

  bool operator==(const Node&) const = default;
};

struct Program {
  int64_t width = 0;
  int64_t group = 0;  // 64 or 128, and a divisor of the width, if any value has that shape.
  DType arithmetic = DType::f32;
  std::vector<OperandSpec> operands;
  std::vector<Node> nodes;  // Each one leads to a store or a column sum.

  const Node& operator[](Value value) const { return nodes[value]; }
  Value size() const { return static_cast<Value>(nodes.size()); }

  // An operand's position in `operands`.
  size_t slot_of(Operand operand) const;
  const OperandSpec& spec_of(Operand operand) const { return operands[slot_of(operand)]; }

  // The nodes of one kind, in order.
  std::vector<Value> all(Kind kind) const;
};

// Whether the node has one value for a whole row.
inline bool is_uniform(const Node& node) {
  return node.shape == Shape::scalar || node.shape == Shape::row;
}

// Whether the node needs the whole row before it has a value. A group's maximum does not.
inline bool is_row_reduction(const Node& node) {
  return node.shape == Shape::row &&
         (node.kind == Kind::sum || node.kind == Kind::max_abs || node.kind == Kind::moments);
}

inline bool is_effect(const Node& node) {
  return node.kind == Kind::store || node.kind == Kind::column_sum;
}

std::string_view name_of(Kind kind);

// The text that `normjit emit --stage ir` shows.
std::string print(const Program& program);

}  // namespace nj::ir
