#include "compiler/ir/program.h"

#include <algorithm>
#include <array>

#include "runtime/core/error.h"
#include "runtime/core/text.h"

namespace nj::ir {
namespace {

constexpr auto kKindNames = std::to_array<std::string_view>(
    {"constant",     "epsilon",    "load",     "lookup",    "column_number", "add",
     "sub",          "mul",        "div",      "quick_div", "mul_add",       "max",
     "min",          "abs",        "sqrt",     "exp",       "if_negative",   "round",
     "power_of_two", "keep_first", "turn",     "sum",       "max_abs",       "moments",
     "mean_high",    "mean_low",   "variance", "store",     "column_sum"});
static_assert(kKindNames.size() == static_cast<size_t>(Kind::column_sum) + 1);

constexpr auto kShapeNames =
    std::to_array<std::string_view>({"scalar", "row", "group", "column", "element"});

std::string print_access(const Program& program, const Node& node) {
  std::string name = program.operand_name(node.operand);
  if (node.kind == Kind::lookup) {
    return fmt::format("{}.{} by plane {}", name, node.part == 0 ? "cos" : "sin", node.plane);
  }
  if (program.operands[node.operand].block.columns > 0) {
    return fmt::format("{} at byte {} of {}", name_of(node.dtype), node.offset, name);
  }
  if (node.kind == Kind::load && is_complex(node.dtype)) {
    return name + (node.part == 0 ? ".re" : ".im");
  }
  return name;
}

std::string print_addressing(const Program& program, const OperandType& type) {
  if (type.addressing == Addressing::indexed) {
    return ", indexed by " + program.operand_name(type.index);
  }
  return type.has_extent()
             ? fmt::format(", in {}", kAddressingNames.at(static_cast<size_t>(type.addressing)))
             : "";
}

std::string print_operation(const Program& program, const Node& node) {
  std::vector<std::string> details;
  if (node.kind == Kind::constant || node.kind == Kind::power_of_two) {
    details.push_back(fmt::format("{}", node.constant));
  } else if (node.kind == Kind::epsilon) {
    details.push_back(std::to_string(node.part));
  } else if (has_operand(node)) {
    details.push_back(print_access(program, node));
  } else if (node.kind == Kind::round) {
    details.emplace_back(name_of(node.dtype));
  } else if (node.kind == Kind::keep_first || node.kind == Kind::column_number) {
    details.push_back(std::to_string(node.columns));
  } else if (node.kind == Kind::turn) {
    details.push_back(fmt::format("{} apart in {}", node.pairing.distance, node.pairing.width));
  } else if ((node.kind == Kind::max_abs || node.kind == Kind::sum) && node.group > 0) {
    details.push_back(fmt::format("groups of {}", node.group));
  }
  for (const Value arg : node.args) {
    details.push_back(fmt::format("%{}", arg));
  }
  return fmt::format("{}({})", name_of(node.kind), join(details));
}

}  // namespace

std::string Program::operand_name(size_t operand) const {
  return fmt::format("{}{}", operands[operand].is_output ? "out" : "in", operand);
}

std::vector<Value> Program::all(Kind kind) const {
  std::vector<Value> values;
  for (Value value = 0; value < size(); ++value) {
    if (nodes[value].kind == kind) {
      values.push_back(value);
    }
  }
  return values;
}

std::vector<int64_t> Program::groups() const {
  std::vector<int64_t> sizes;
  for (const Node& node : nodes) {
    if (node.group > 0 && std::ranges::count(sizes, node.group) == 0) {
      sizes.push_back(node.group);
    }
  }
  std::ranges::sort(sizes);
  return sizes;
}

int64_t Program::largest_group() const {
  return std::ranges::max_element(nodes, {}, &Node::group)->group;
}

bool Program::has_pairs() const {
  return std::ranges::any_of(nodes, [](const Node& node) { return node.pairing.width > 0; });
}

int Program::eps_count() const {
  int count = 0;
  for (const Value value : all(Kind::epsilon)) {
    count = std::max(count, nodes[value].part + 1);
  }
  return count;
}

bool Program::sums_one_axis() const {
  return std::ranges::any_of(operands, [](const OperandType& type) {
    return type.is_column_sum() && type.layout != Layout::column;
  });
}

Shape shape_of(Layout layout) {
  if (layout == Layout::row || layout == Layout::group) {
    return layout == Layout::row ? Shape::row : Shape::group;
  }
  return layout == Layout::element ? Shape::element : Shape::column;
}

Shape broadcast(Shape a, Shape b) {
  const auto [smaller, larger] = std::minmax(a, b);
  const bool differs_by_row = smaller == Shape::row || smaller == Shape::group;
  return larger == Shape::column && differs_by_row ? Shape::element : larger;
}

std::vector<size_t> drop_unused(Program& program) {
  std::vector<bool> is_live(program.size());
  std::vector<bool> is_used(program.operands.size());
  for (Value value = program.size(); value-- > 0;) {
    const Node& node = program[value];
    is_live[value] = is_live[value] || is_effect(node);
    if (!is_live[value]) {
      continue;
    }
    for (const Value arg : node.args) {
      is_live[arg] = true;
    }
    if (has_operand(node)) {
      const OperandType& type = program.operands[node.operand];
      is_used[node.operand] = true;
      is_used[type.addressing == Addressing::indexed ? type.index : node.operand] = true;
    }
  }

  Program result{
      .width = program.width, .arithmetic = program.arithmetic, .operands = {}, .nodes = {}};
  std::vector<size_t> origins;
  for (size_t operand = 0; operand < is_used.size(); ++operand) {
    if (is_used[operand]) {
      origins.push_back(operand);
      result.operands.push_back(program.operands[operand]);
    }
  }
  const auto new_position = [&](size_t operand) {
    return static_cast<size_t>(std::ranges::find(origins, operand) - origins.begin());
  };
  for (OperandType& type : result.operands) {
    type.index = type.addressing == Addressing::indexed ? new_position(type.index) : 0;
  }
  std::vector<Value> renumbered(program.size());
  for (Value value = 0; value < program.size(); ++value) {
    if (!is_live[value]) {
      continue;
    }
    renumbered[value] = result.size();
    Node& node = result.nodes.emplace_back(program[value]);
    for (Value& arg : node.args) {
      arg = renumbered[arg];
    }
    if (has_operand(node)) {
      node.operand = new_position(node.operand);
    }
  }
  program = std::move(result);
  return origins;
}

std::string_view name_of(Kind kind) {
  return kKindNames.at(static_cast<size_t>(kind));
}

std::string print(const Program& program) {
  std::string text = fmt::format("row program: width {}, {} arithmetic\n", program.width,
                                 name_of(program.arithmetic));
  for (size_t operand = 0; operand < program.operands.size(); ++operand) {
    const OperandType& type = program.operands[operand];
    text += fmt::format(
        "  {}: {}[{}], per {}{}\n", program.operand_name(operand), name_of(type.dtype), type.width,
        kLayoutNames.at(static_cast<size_t>(type.layout)), print_addressing(program, type));
  }
  for (Value value = 0; value < program.size(); ++value) {
    const Node& node = program[value];
    const std::string result = is_effect(node) ? "" : fmt::format("%{} =", value);
    text += fmt::format("  {:<7} {:>5} {}\n", kShapeNames.at(static_cast<size_t>(node.shape)),
                        result, print_operation(program, node));
  }
  return text;
}

}  // namespace nj::ir
