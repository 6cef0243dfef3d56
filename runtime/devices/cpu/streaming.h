// Which of a launch's outputs bypass the caches. That depends on where its operands lie.
#pragma once

#include <span>

#include "runtime/core/cpu_abi.h"
#include "runtime/core/operand.h"

namespace nj::cpu {

// Whether a launch that moves so many bytes cannot expect its operands in the caches.
bool is_large(double bytes);

// Bypassing the caches pays only when they could not have kept the output for its reader. They are
// shared, so that happens before a launch fills them.
bool pays_to_stream(double bytes);

// Sets `stream_stores` and `stream_alignments`, for a launch that is too large for the caches.
void choose_streams(std::span<const OperandSpec> operands, int64_t lookahead_rows,
                    KernelArguments& arguments);

}  // namespace nj::cpu
