#include "compiler/ir/builder.h"

#include <algorithm>
#include <utility>

namespace nj::ir {
namespace {

Shape shape_of(Layout layout) {
  switch (layout) {
    case Layout::column:
      return Shape::column;
    case Layout::row:
      return Shape::row;
    case Layout::group:
      return Shape::group;
    default:
      return Shape::element;
  }
}

Shape broadcast(Shape a, Shape b) {
  const auto [smaller, larger] = std::minmax(a, b);
  const bool differs_by_row = smaller == Shape::row || smaller == Shape::group;
  return larger == Shape::column && differs_by_row ? Shape::element : larger;
}

// Whether every value of `narrow` is also a value of `wide`.
bool holds(DType wide, DType narrow) {
  return wide == narrow || size_of(wide) > size_of(narrow);
}

}  // namespace

Builder::Builder(int64_t width, DType arithmetic, std::vector<OperandSpec> operands) {
  program_.width = width;
  program_.arithmetic = arithmetic;
  program_.operands = std::move(operands);
}

double Builder::rounded(double value) const {
  return program_.arithmetic == DType::f32 ? static_cast<float>(value) : value;
}

Value Builder::constant(double value) {
  return intern({.kind = Kind::constant, .constant = rounded(value)});
}

Value Builder::load(Operand operand, int part) {
  Node node = operand_node(Kind::load, operand, {});
  node.part = part;
  return intern(node);
}

Value Builder::group_max_abs(Value a, int64_t group) {
  program_.group = group;
  return intern({.kind = Kind::max_abs, .shape = Shape::group, .args = {a}});
}

Moments Builder::moments(Value a) {
  const Value all = reduce(Kind::moments, {a});
  return {.mean_high = emit(Kind::mean_high, {all}),
          .mean_low = emit(Kind::mean_low, {all}),
          .variance = emit(Kind::variance, {all})};
}

Value Builder::per_element(Value total) {
  return mul(total, constant(1.0 / static_cast<double>(program_.width)));
}

void Builder::store(Operand operand, Value value) {
  intern(operand_node(Kind::store, operand, {value}));
}

void Builder::store_complex(Operand operand, Value real, Value imaginary) {
  intern(operand_node(Kind::store, operand, {real, imaginary}));
}

void Builder::column_sum(Operand operand, Value value) {
  intern(operand_node(Kind::column_sum, operand, {value}));
}

Program Builder::finish() const {
  std::vector<bool> live(program_.size());
  for (Value value = program_.size(); value-- > 0;) {
    if (live[value] || is_effect(program_[value])) {
      live[value] = true;
      for (const Value arg : program_[value].args) {
        live[arg] = true;
      }
    }
  }

  Program result = program_;
  result.nodes.clear();
  std::vector<Value> renumbered(program_.size());
  for (Value value = 0; value < program_.size(); ++value) {
    if (live[value]) {
      renumbered[value] = result.size();
      for (Value& arg : result.nodes.emplace_back(program_[value]).args) {
        arg = renumbered[arg];
      }
    }
  }
  return result;
}

Value Builder::emit(Kind kind, std::vector<Value> args) {
  Shape shape = Shape::scalar;
  for (const Value arg : args) {
    shape = broadcast(shape, program_[arg].shape);
  }
  return intern({.kind = kind, .shape = shape, .args = std::move(args)});
}

Value Builder::emit_round(Value a, DType dtype, bool bounded) {
  const Node& source = program_[a];
  const bool has_narrow_type = source.kind == Kind::load || source.kind == Kind::round;
  if (holds(dtype, program_.arithmetic) || (has_narrow_type && holds(dtype, source.dtype))) {
    return a;
  }
  return intern({.kind = Kind::round,
                 .shape = source.shape,
                 .args = {a},
                 .dtype = dtype,
                 .bounded = bounded});
}

Value Builder::reduce(Kind kind, std::vector<Value> args) {
  return intern({.kind = kind, .shape = Shape::row, .args = std::move(args)});
}

Node Builder::operand_node(Kind kind, Operand operand, std::vector<Value> args) const {
  const OperandSpec& spec = program_.spec_of(operand);
  return {.kind = kind,
          .shape = shape_of(spec.layout),
          .args = std::move(args),
          .operand = operand,
          .dtype = spec.dtype};
}

Value Builder::intern(const Node& node) {
  const auto found = std::ranges::find(program_.nodes, node);
  const auto value = static_cast<Value>(found - program_.nodes.begin());
  if (found == program_.nodes.end()) {
    program_.nodes.push_back(node);
  }
  return value;
}

}  // namespace nj::ir
