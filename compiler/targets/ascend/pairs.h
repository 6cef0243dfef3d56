// The calls of a rotation: see templates/ascend/pairs.asc.
#pragma once

#include "compiler/targets/ascend/transfers.h"

namespace nj::ascend {

Temporary look_up(PlanBuilder& b, const Transfers& transfers, const ir::Node& node);
Temporary turn(PlanBuilder& b, const ir::Node& node, Temporary a);

}  // namespace nj::ascend
