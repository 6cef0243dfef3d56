// How the rows of a launch are presented to the kernel, and how many cores share them.
#pragma once

#include <span>

#include "normjit/normjit.h"
#include "runtime/core/operand.h"

namespace nj::ascend {

// A kernel takes several rows at once only along the inner axis, and only if they share their
// weights. This merges or swaps the axes to suit it; each row keeps its operands.
normjit_launch_args arrange_rows(const normjit_launch_args& args,
                                 std::span<const OperandSpec> operands);

// The most cores that may share the rows on a chip that stores whole data blocks only. An output of
// less than a data block a row needs each core to own a data block's worth of neighbouring rows.
int64_t cores_for_block_stores(const normjit_launch_args& args,
                               std::span<const OperandSpec> operands);

}  // namespace nj::ascend
