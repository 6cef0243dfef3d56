// The operands that an op's steps name, before they have their types and slots.
#pragma once

#include <vector>

#include "runtime/core/op.h"

namespace nj {

// Those of the forward launch, in the order that the steps name them, x first. Rejects a name that
// is used in two ways, and more than a launch has slots for.
std::vector<OperandSpec> forward_operands(const Op& op);

}  // namespace nj
