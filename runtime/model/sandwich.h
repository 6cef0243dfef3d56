// A norm on a branch's output, the residual add and the norm that follows, as one chain of steps.
#pragma once

#include "runtime/core/op.h"

namespace nj::model {

// Goes before the name of each input of the branch's norm, except x.
inline constexpr const char* kPostPrefix = "post_";
// The input that multiplies the sum.
inline constexpr const char* kSumScale = "scale";

struct SandwichOps {
  Op post = {};   // The branch's norm.
  Op fused = {};  // The add and the next norm.
  bool scales_sum = false;
  bool ends_at_sum = false;  // No norm follows, so only the add of `fused` counts.
};

// The chain that rounds as the two launches do. Rejects ops that cannot be joined.
Op chain_of(const SandwichOps& ops);

}  // namespace nj::model
