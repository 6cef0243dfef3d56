// The row program: what a kernel computes for one row, with no loops, indices or target details.
// It is all that targets and templates know about an op.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/core/layout.h"

namespace nj::ir {

// A node's position in its program. Arguments come before their users.
using Value = uint32_t;

// How many of a value there are. Each shape broadcasts to those after it.
enum class Shape : uint8_t {
  scalar,   // One for the launch.
  row,      // One for each row.
  group,    // One for each `Node::group` neighbouring columns of a row.
  column,   // One for each column; made of shared operands alone, so rows usually share it.
  element,  // One for each column of each row.
};

// Every value has the program's arithmetic type. Each operation rounds to nearest even by itself:
// a target fuses nothing but `mul_add` and the product that a `sum` or a `column_sum` adds.
enum class Kind : uint8_t {
  constant,  // `Node::constant`, which the arithmetic type holds exactly.
  epsilon,   // The kernel's eps argument number `Node::part`.
  load,      // From `Node::operand`; of a complex one, the real (0) or imaginary (1) `Node::part`.
  // From a table: the cosine (0) or sine (1) `Node::part` of each column's pair, in the row that
  // number `Node::plane` of its index names. NaN if the table has no such row.
  lookup,
  column_number,  // Modulo `Node::columns`.

  add,
  sub,
  mul,
  div,
  quick_div,  // A division that may be off by two units in the last place.
  mul_add,    // a * b + c, rounded once or twice.
  max,        // A NaN in the first argument must give NaN.
  min,        // Likewise.
  abs,
  sqrt,
  exp,
  if_negative,  // b if the sign bit of a is set, else c.
  round,        // To the nearest value of `Node::dtype`: f16, bf16 or f32.
  // Of a normal, positive f32: the power of two at or under it, or twice that if its significand is
  // `Node::constant` or more. Infinity and NaN stay.
  power_of_two,
  keep_first,  // a in the first `Node::columns` columns; in the rest b, or zero without one.
  turn,        // Makes each pair (a, b) of `Node::pairing` into (-b, a).

  sum,        // Over the row or the group: of a, or of a * b if there are two arguments.
  max_abs,    // The largest |a| of the row or, if the shape is `group`, of the group; NaN if any.
  moments,    // The mean and variance of the row. Only the next three nodes use it.
  mean_high,  // The mean is high + low, and |low| is at most about the standard deviation. So
  mean_low,   // a - high keeps its digits when the mean is far larger than the spread.
  variance,   // Divided by the width.

  store,       // Rounds to `Node::dtype`, saturating if that is quantized. NaN gives an integer 0,
               // and fp4 6 of either sign. A complex operand takes two arguments.
  column_sum,  // Stores the sums over the rows that share a row of the operand, in an order that
               // depends only on the two row counts.
};

// Pairs each of the first `width` columns with the one `distance` away: half the width, or 1.
// `turn` and `lookup` have no particular value in the other columns.
struct Pairing {
  int64_t width = 0;
  int64_t distance = 0;

  bool is_first(int64_t column) const { return column / distance % 2 == 0; }
  int64_t partner(int64_t column) const {
    return column + (is_first(column) ? distance : -distance);
  }
  // The number of a column's pair.
  int64_t pair(int64_t column) const { return distance == 1 ? column / 2 : column % distance; }

  bool operator==(const Pairing&) const = default;
};

struct Node {
  Kind kind = Kind::constant;
  Shape shape = Shape::scalar;
  std::vector<Value> args = {};
  double constant = 0;
  size_t operand = 0;        // Of a load, a store or a column sum: its position in the program.
  DType dtype = DType::f32;  // That operand's or its field's, or the one that `round` rounds to.
  int part = 0;
  int plane = 0;
  int64_t offset = 0;  // Of a store into blocks: the bytes before its field, in each.
  Pairing pairing = {};
  int64_t group = 0;  // For that shape: a power of two from 16 to 256 that divides the width.
  // For `keep_first`. For `moments`, zero for all: only expand_moments() takes any other count.
  int64_t columns = 0;
  // For `round`: the argument is NaN or of modest size, so a method that mishandles values near
  // overflow will do. For a quantized store: it is NaN or needs no saturation.
  bool bounded = false;

  bool operator==(const Node&) const = default;
};

struct Program {
  int64_t width = 0;
  DType arithmetic = DType::f32;
  // The inputs, then the outputs. Each is used, and all column sums have one layout.
  std::vector<OperandType> operands;
  std::vector<Node> nodes;  // Each one leads to a store or a column sum.

  const Node& operator[](Value value) const { return nodes[value]; }
  Value size() const { return static_cast<Value>(nodes.size()); }

  // What generated code calls an operand, such as "in0" or "out2".
  std::string operand_name(size_t operand) const;

  // The nodes of one kind, in order.
  std::vector<Value> all(Kind kind) const;

  // The sizes of its groups, each once and the smallest first.
  std::vector<int64_t> groups() const;
  // Zero if it has none.
  int64_t largest_group() const;

  // Whether any node needs another column's value, or depends on the pairs.
  bool has_pairs() const;

  // How many eps arguments it has.
  int eps_count() const;

  // Whether its column sums keep a row for each index of one row axis.
  bool sums_one_axis() const;
};

// Whether the node has one value for a whole row.
inline bool is_uniform(const Node& node) {
  return node.shape == Shape::scalar || node.shape == Shape::row;
}

// Whether the node needs the whole row before it has a value. A group's sum or maximum does not.
inline bool is_row_reduction(const Node& node) {
  return node.shape == Shape::row &&
         (node.kind == Kind::sum || node.kind == Kind::max_abs || node.kind == Kind::moments);
}

inline bool is_effect(const Node& node) {
  return node.kind == Kind::store || node.kind == Kind::column_sum;
}

inline bool has_operand(const Node& node) {
  return node.kind == Kind::load || node.kind == Kind::lookup || is_effect(node);
}

// The shape of an operand's values, and that of an operation on values of two shapes.
Shape shape_of(Layout layout);
Shape broadcast(Shape a, Shape b);

// Removes the nodes that lead to no effect, and the operands that no node needs any longer. Returns
// the position that each remaining operand had.
std::vector<size_t> drop_unused(Program& program);

std::string_view name_of(Kind kind);

// The text that `normjit emit --stage ir` shows.
std::string print(const Program& program);

}  // namespace nj::ir
