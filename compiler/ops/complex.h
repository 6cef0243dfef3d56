// The few steps that complex rows have, on pairs of reals.
#pragma once

#include "compiler/ir/builder.h"
#include "compiler/ops/chain.h"

namespace nj::ops {

void build_complex(const Chain& chain, ir::Builder& b);

}  // namespace nj::ops
