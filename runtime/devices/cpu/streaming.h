// Which of a launch's outputs bypass the caches. That depends on where its operands lie.
#pragma once

#include <span>

#include "runtime/core/cpu_abi.h"
#include "runtime/core/operand.h"

namespace nj::cpu {

// Sets `stream_stores` and `stream_alignments`, for a launch that is too large for the caches.
void choose_streams(std::span<const OperandSpec> operands, int64_t lookahead_rows,
                    KernelArguments& arguments);

}  // namespace nj::cpu
