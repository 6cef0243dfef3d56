// Writes the steps in which threads share one very wide row: see SliceFunction in cpu_abi.h. They
// add in the order that one thread does.
#pragma once

#include "compiler/targets/cpu/column_sums.h"

namespace nj::cpu {

// The code uses the values that templates/cpu/kernel.mlir names. Returns the count of steps.
int64_t write_slice_steps(Emission& emission, ColumnSums& column_sums);

}  // namespace nj::cpu
