#include "compiler/targets/ascend/moments.h"

#include <algorithm>
#include <map>
#include <utility>

namespace nj::ascend {
namespace {

using ir::Kind;
using ir::Shape;
using ir::Value;

// Leaves room for the roundings of a sum of the largest numbers.
constexpr double kJustUnderOne = 1 - 0x1p-20;

Value append(ir::Program& program, ir::Node node) {
  program.nodes.push_back(std::move(node));
  return program.size() - 1;
}

// The value of each node that reads the moments of `row`.
std::map<Kind, Value> append_moments(ir::Program& program, Value row) {
  const auto per_row = [&](Kind kind, std::vector<Value> args) {
    return append(program, {.kind = kind, .shape = Shape::row, .args = std::move(args)});
  };
  const auto per_element = [&](Kind kind, std::vector<Value> args) {
    return append(program, {.kind = kind, .shape = Shape::element, .args = std::move(args)});
  };
  const auto constant = [&](double value) { return append(program, {.constant = value}); };
  const Value width = constant(static_cast<double>(program.width));
  const Value zero = constant(0);
  const auto mean_of = [&](std::vector<Value> factors) {
    return per_row(Kind::div, {per_row(Kind::sum, std::move(factors)), width});
  };

  // The first sum is of shares, which cannot overflow. Its own roundings may outweigh the spread of
  // a nearly constant row, so a second one finds the number that is nearest to the mean.
  const auto share = static_cast<float>(kJustUnderOne / static_cast<double>(program.width));
  const Value rough = per_row(Kind::sum, {per_element(Kind::mul, {row, constant(share)})});
  const Value high = per_row(Kind::add, {rough, mean_of({per_element(Kind::sub, {row, rough})})});
  const Value deviation = per_element(Kind::sub, {row, high});
  const Value low = mean_of({deviation});
  const Value spread =
      per_row(Kind::sub, {mean_of({deviation, deviation}), per_row(Kind::mul, {low, low})});
  return {{Kind::mean_high, high},
          {Kind::mean_low, low},
          {Kind::variance, per_row(Kind::max, {spread, zero})}};
}

}  // namespace

ir::Program expand_moments(const ir::Program& program) {
  ir::Program result = program;
  result.nodes.clear();
  std::vector<Value> renumbered(program.size());
  std::map<Value, std::map<Kind, Value>> moments;
  for (Value value = 0; value < program.size(); ++value) {
    ir::Node node = program[value];
    if (node.kind == Kind::moments) {
      moments[value] = append_moments(result, renumbered[node.args[0]]);
    } else if (!node.args.empty() && moments.contains(node.args[0])) {
      renumbered[value] = moments[node.args[0]].at(node.kind);
    } else {
      std::ranges::transform(node.args, node.args.begin(),
                             [&](Value arg) { return renumbered[arg]; });
      renumbered[value] = append(result, std::move(node));
    }
  }
  return result;
}

}  // namespace nj::ascend
