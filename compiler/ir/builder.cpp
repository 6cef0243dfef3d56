#include "compiler/ir/builder.h"

#include <algorithm>
#include <utility>

namespace nj::ir {
namespace {

// Whether every value of `narrow` is also a value of `wide`.
bool holds(DType wide, DType narrow) {
  return wide == narrow || size_of(wide) > size_of(narrow);
}

}  // namespace

Builder::Builder(int64_t width, DType arithmetic, std::vector<OperandType> operands) {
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

Value Builder::load(size_t operand, int part) {
  Node node = operand_node(Kind::load, operand, {});
  node.part = part;
  return intern(node);
}

Value Builder::lookup(size_t table, Pairing pairing, int part, int plane) {
  Node node = operand_node(Kind::lookup, table, {});
  node.shape = Shape::element;
  node.part = part;
  node.plane = plane;
  node.pairing = pairing;
  return intern(node);
}

Value Builder::column_number(int64_t period) {
  return intern({.kind = Kind::column_number, .shape = Shape::column, .columns = period});
}

Value Builder::power_of_two(Value a, double threshold) {
  return intern({.kind = Kind::power_of_two,
                 .shape = program_[a].shape,
                 .args = {a},
                 .constant = threshold,
                 .group = program_[a].group});
}

Value Builder::turn(Value a, Pairing pairing) {
  return intern({.kind = Kind::turn, .shape = Shape::element, .args = {a}, .pairing = pairing});
}

Value Builder::add_fused(Value a, Value b) {
  const Node& node = program_[a];
  return node.kind == Kind::mul ? mul_add(node.args[0], node.args[1], b) : add(a, b);
}

Value Builder::keep_first(Value a, int64_t columns) {
  if (columns == program_.width) {
    return a;
  }
  return intern(
      {.kind = Kind::keep_first, .shape = Shape::element, .args = {a}, .columns = columns});
}

Value Builder::keep_first(Value a, int64_t columns, Value rest) {
  if (columns == program_.width) {
    return a;
  }
  return intern(
      {.kind = Kind::keep_first, .shape = Shape::element, .args = {a, rest}, .columns = columns});
}

Value Builder::group_sum(Value a, int64_t group) {
  return intern({.kind = Kind::sum, .shape = Shape::group, .args = {a}, .group = group});
}

Value Builder::group_max_abs(Value a, int64_t group) {
  return intern({.kind = Kind::max_abs, .shape = Shape::group, .args = {a}, .group = group});
}

Moments Builder::moments(Value a, int64_t columns) {
  const Value all = intern({.kind = Kind::moments,
                            .shape = Shape::row,
                            .args = {a},
                            .columns = columns == program_.width ? 0 : columns});
  return {.mean_high = emit(Kind::mean_high, {all}),
          .mean_low = emit(Kind::mean_low, {all}),
          .variance = emit(Kind::variance, {all})};
}

Value Builder::average(Value total, int64_t columns) {
  return mul(total, constant(1.0 / static_cast<double>(columns)));
}

void Builder::store(size_t operand, Value value) {
  intern(operand_node(Kind::store, operand, {value}));
}

void Builder::store_field(size_t operand, Field field, Value value, bool bounded) {
  intern({.kind = Kind::store,
          .shape = program_[value].shape,
          .args = {value},
          .operand = operand,
          .dtype = field.dtype,
          .offset = field.offset,
          .group = program_[value].group,
          .bounded = bounded});
}

void Builder::store_complex(size_t operand, Value real, Value imaginary) {
  intern(operand_node(Kind::store, operand, {real, imaginary}));
}

void Builder::column_sum(size_t operand, Value value) {
  intern(operand_node(Kind::column_sum, operand, {value}));
}

Value Builder::emit(Kind kind, std::vector<Value> args) {
  Node node{.kind = kind, .args = std::move(args)};
  for (const Value arg : node.args) {
    node.shape = broadcast(node.shape, program_[arg].shape);
    node.group = std::max(node.group, program_[arg].group);
  }
  node.group = node.shape == Shape::group ? node.group : 0;
  return intern(node);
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
                 .group = source.group,
                 .bounded = bounded});
}

Value Builder::reduce(Kind kind, std::vector<Value> args) {
  return intern({.kind = kind, .shape = Shape::row, .args = std::move(args)});
}

Node Builder::operand_node(Kind kind, size_t operand, std::vector<Value> args) const {
  const OperandType& type = program_.operands.at(operand);
  return {.kind = kind,
          .shape = shape_of(type.layout),
          .args = std::move(args),
          .operand = operand,
          .dtype = type.dtype,
          .group = type.layout == Layout::group ? program_.width / type.width : 0};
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
