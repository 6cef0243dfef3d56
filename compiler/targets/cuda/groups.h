// The values of quantization groups. A group lies in neighbouring threads, each of which could
// compute its scale for every chunk. Instead a few chunks form a bundle, and each of the threads
// computes the scale for just one of them. All must take part in these functions.
#pragma once

#include <span>

#include "compiler/targets/cuda/chunks.h"

namespace nj::cuda {

// For groups of this node's size.
std::vector<std::span<Chunk>> bundles_of(const KernelState& kernel, const ir::Node& node,
                                         std::span<Chunk> stretch);

// From a real for each chunk of a bundle, to the fold over the group of the thread's own chunk.
Term fold_bundle(const KernelState& kernel, const ir::Node& node, Fold fold,
                 std::vector<Term> reals);

// Where the thread's own chunk of a bundle lies, and whether it is to store that group's values.
struct GroupStore {
  Term column;
  int64_t offset;  // To add to that. Bundles of one size differ only in it.
  Term is_due;
};

GroupStore store_for_bundle(const KernelState& kernel, const ir::Node& node,
                            std::span<const Chunk> bundle);

// A chunk's value, in all of the group's threads.
Term spread_over_group(const Dealt& dealt);

}  // namespace nj::cuda
