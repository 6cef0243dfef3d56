#include "runtime/devices/cpu/slices.h"

#include <algorithm>
#include <array>

#include "runtime/core/numeric.h"

namespace nj::cpu {

Slices::Slices(const Artifact& artifact, const Pass& pass)
    : count_(setting_or(artifact.launch_rules, kSlices, 0)) {
  if (count_ > 0) {
    most_threads_ = std::clamp<int64_t>(pass.row_work() / kTaskWork, 1, count_);
    steps_ = artifact.rule(kSliceSteps);
    function_ = pass.image().function_at<SliceFunction>(artifact.rule(kSliceEntry));
  }
}

bool Slices::are_better(Team team, int64_t shares) const {
  const int64_t threads = std::min(team.threads, most_threads_);
  if (threads == 1) {
    return false;
  }
  // Whole rows have their reads and writes overlap, so they may leave some threads idle.
  const int64_t turns = ceil_div(shares, team.threads);
  return 4 * threads * turns > 5 * shares;
}

void Slices::run(const normjit_launch_args& args, const KernelArguments& arguments, Team team,
                 void* partial) const {
  team.threads = std::min(team.threads, most_threads_);
  alignas(kCacheLineBytes) std::array<char, kSliceStateBytes> state;
  for (int64_t row = 0; row < args.outer * args.inner; ++row) {
    for (int64_t step = 0; step < steps_; ++step) {
      run_tasks(args, team, step % 2 == 0 ? count_ : 1, [&](int64_t slice) {
        function_(&arguments, row, step, slice, state.data(), partial);
      });
    }
  }
}

}  // namespace nj::cpu
