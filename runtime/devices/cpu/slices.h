// Shares each of a few very wide rows among threads, a slice of columns at a time.
#pragma once

#include "runtime/devices/cpu/pass.h"
#include "runtime/devices/cpu/team.h"

namespace nj::cpu {

class Slices {
 public:
  Slices(const Artifact& artifact, const Pass& pass);

  // Whether slices keep more of the team busy than `shares` sets of whole rows would.
  bool are_better(Team team, int64_t shares) const;

  // Computes all rows, one after another. `partial` is as for SliceFunction.
  void run(const normjit_launch_args& args, const KernelArguments& arguments, Team team,
           void* partial) const;

 private:
  int64_t count_;  // Zero if the kernel has no slices.
  int64_t most_threads_ = 1;
  int64_t steps_ = 0;
  SliceFunction function_ = nullptr;
};

}  // namespace nj::cpu
