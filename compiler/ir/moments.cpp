#include "compiler/ir/moments.h"

#include <map>

#include "compiler/ir/builder.h"

namespace nj::ir {
namespace {

// Leaves room for the roundings of a sum of the largest numbers.
constexpr double kJustUnderOne = 1 - 0x1p-20;

// The value of each kind of node that reads the moments of `row`.
std::map<Kind, Value> moments_by_sums(Builder& b, Value row, int64_t columns) {
  const auto count = static_cast<double>(columns);
  const auto mean = [&](Value total) { return b.div(total, b.constant(count)); };
  const auto deviations_from = [&](Value center) {
    return b.keep_first(b.sub(row, center), columns);
  };

  // The first sum is of shares, which cannot overflow. Its own roundings may outweigh the spread of
  // a nearly constant row, so a second one finds the number that is nearest to the mean.
  const Value rough = b.sum(b.keep_first(b.mul(row, b.constant(kJustUnderOne / count)), columns));
  const Value high = b.add(rough, mean(b.sum(deviations_from(rough))));
  const Value deviations = deviations_from(high);
  const Value low = mean(b.sum(deviations));
  const Value mean_square = mean(b.sum_of_products(deviations, deviations));
  const Value spread = b.sub(mean_square, b.mul(low, low));
  return {{Kind::mean_high, high},
          {Kind::mean_low, low},
          {Kind::variance, b.max(spread, b.constant(0))}};
}

}  // namespace

Program expand_moments(const Program& program, WhichMoments which) {
  Builder b(program.width, program.arithmetic, program.operands);
  std::vector<Value> renumbered(program.size());
  std::map<Value, std::map<Kind, Value>> expanded;
  for (Value value = 0; value < program.size(); ++value) {
    Node node = program[value];
    if (node.kind == Kind::moments && (node.columns > 0 || which == WhichMoments::all)) {
      const int64_t columns = node.columns > 0 ? node.columns : program.width;
      expanded[value] = moments_by_sums(b, renumbered[node.args[0]], columns);
    } else if (!node.args.empty() && expanded.contains(node.args[0])) {
      renumbered[value] = expanded[node.args[0]].at(node.kind);
    } else {
      for (Value& arg : node.args) {
        arg = renumbered[arg];
      }
      renumbered[value] = b.intern(node);
    }
  }
  return b.program();
}

}  // namespace nj::ir
