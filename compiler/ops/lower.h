// From an op's steps to its row programs.
#pragma once

#include "compiler/ir/program.h"
#include "runtime/core/op.h"

namespace nj::ops {

struct Pass {
  ir::Program program;
  std::vector<OperandSpec> operands;  // What the program's operands are to the user.
  size_t part = 0;
};

// One pass for each chain, unless its gradients are sums over different sets of rows. Then each set
// has a pass, and only the last writes anything else: so an output may still take an input's place.
std::vector<Pass> lower(const Op& op);

}  // namespace nj::ops
