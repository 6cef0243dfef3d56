// The gradient rule of each step.
#pragma once

#include "compiler/ir/builder.h"
#include "compiler/ops/chain.h"

namespace nj::ops {

// Stores the gradients of the inputs that are named.
void build_backward(const Chain& chain, const std::vector<std::string>& wanted, ir::Builder& b);

}  // namespace nj::ops
