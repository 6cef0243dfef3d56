// Completes a row's reductions: over the warps of a block, and then over the blocks of a cluster.
#pragma once

#include "compiler/targets/cuda/reductions.h"

namespace nj::cuda {

// For one row.
class Exchange {
 public:
  // It must come early in the row's code, where all threads pass.
  explicit Exchange(KernelState& kernel);

  // Takes one barrier of the block at most, and one of the cluster. Returns each one's results.
  std::vector<std::vector<Term>> finish(const std::vector<std::unique_ptr<Reduction>>& reductions);

 private:
  // Each returns the partial results of one warp or block in each lane, from all that are given.
  std::vector<Term> among_warps(const std::vector<Term>& fields);
  std::vector<Term> among_blocks(const std::vector<Term>& fields);
  Term allocate_slots(int64_t row_reals);
  std::vector<Term> read_slots(const Term& slots, int64_t sources, int64_t fields);

  KernelState& kernel_;
  Writer& writer_;
  bool is_arriving_ = false;
};

// No block may write to another that has not started. A persistent kernel sees to that once, here.
void await_cluster(KernelState& kernel);

}  // namespace nj::cuda
