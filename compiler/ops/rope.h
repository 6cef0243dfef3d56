// The rules of the rope step.
#pragma once

#include "compiler/ir/builder.h"
#include "compiler/ops/chain.h"

namespace nj::ops {

ir::Value rotate(const Chain& chain, ir::Builder& b, const step::Rope& rope, ir::Value v);

// The gradient before a rotation, from that after it: the rotation by the opposite angle.
ir::Value rotate_back(const Chain& chain, ir::Builder& b, const step::Rope& rope, ir::Value g);

}  // namespace nj::ops
