// The zeros around arranged scales. Kernels write only the scales themselves.
#pragma once

#include "runtime/core/operand.h"

namespace nj::cpu {

// Must come before the kernel, since it also clears scales that lie between the padding.
void clear_padding(const OperandSpec& spec, const normjit_launch_args& args);

}  // namespace nj::cpu
