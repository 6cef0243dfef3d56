// Where a row lies in the operands that have an extent.
#pragma once

#include "compiler/targets/cpu/emission.h"

namespace nj::cpu {

// `row.pointers` has followed each operand's two row strides. This takes them the rest of the way.
// `number` is that of the row among all the launch's.
void follow_extents(Emission& emission, const Val& number, Row& row);

}  // namespace nj::cpu
