// The rules that a quant must keep, in the short form and as a step.
#pragma once

#include "runtime/core/op.h"

namespace nj {

// What must hold before its operands can be listed.
void check_quant(const Quant& quant, int64_t hidden);

// What depends on their types.
void check_quant_types(const Op& op, const step::Quant& step);

}  // namespace nj
