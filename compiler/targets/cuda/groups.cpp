#include "compiler/targets/cuda/groups.h"

#include <bit>

namespace nj::cuda {
namespace {

int64_t group_threads(const KernelState& kernel, const ir::Node& node) {
  return node.group / kernel.schedule.chunk_columns;
}

}  // namespace

std::vector<std::span<Chunk>> bundles_of(const KernelState& kernel, const ir::Node& node,
                                         std::span<Chunk> stretch) {
  std::vector<std::span<Chunk>> bundles;
  while (!stretch.empty()) {
    const size_t size =
        std::min(std::bit_floor(stretch.size()), static_cast<size_t>(group_threads(kernel, node)));
    bundles.push_back(stretch.first(size));
    stretch = stretch.subspan(size);
  }
  return bundles;
}

// In each round, two threads swap halves of what they have, and each goes on with one half.
Term fold_bundle(const KernelState& kernel, const ir::Node& node, Fold fold,
                 std::vector<Term> reals) {
  Writer& writer = kernel.writer;
  const auto fold_with = [&](const Term& kept, const Term& sent, int64_t bit) {
    return writer.let("folded",
                      writer.arithmetic(fold == Fold::sum ? ir::Kind::add : ir::Kind::max,
                                        {kept, writer.other_lane(sent, writer.index(bit))}));
  };
  for (int64_t bit = 1; bit < group_threads(kernel, node); bit *= 2) {
    if (reals.size() == 1) {
      reals[0] = fold_with(reals[0], reals[0], bit);
      continue;
    }
    const Term is_lower = writer.let("is_lower", kernel.position.lane % (2 * bit) < bit);
    for (size_t pair = 0; 2 * pair < reals.size(); ++pair) {
      const Term lower = reals[2 * pair];
      const Term upper = reals[(2 * pair) + 1];
      reals[pair] = fold_with(writer.select(is_lower, lower, upper),
                              writer.select(is_lower, upper, lower), bit);
    }
    reals.resize(reals.size() / 2);
  }
  return reals[0];
}

GroupStore store_for_bundle(const KernelState& kernel, const ir::Node& node,
                            std::span<const Chunk> bundle) {
  Writer& writer = kernel.writer;
  const Term& lane = kernel.position.lane;
  const int64_t size = std::ssize(bundle);
  const int64_t threads = group_threads(kernel, node);
  const Place& first = bundle.front().place;
  const Term column = writer.let("group_column", kernel.position.own_column + first.turn +
                                                     (lane % size * kernel.schedule.span()));
  const Term is_in_row = bundle.back().place.is_in_row.known == 1
                             ? writer.always()
                             : column + first.offset < kernel.position.end_column;
  return {.column = column,
          .offset = *first.offset.known,
          .is_due = both(size == threads ? writer.always() : lane % threads < size, is_in_row)};
}

Term spread_over_group(const Dealt& dealt) {
  Writer& writer = *dealt.value.writer;
  return writer.let("of_group", writer.from_lane(dealt.value, dealt.lane, dealt.lanes));
}

}  // namespace nj::cuda
