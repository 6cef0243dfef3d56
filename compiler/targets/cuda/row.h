// The code for one row: the program's sweeps, laid out as the schedule says.
#pragma once

#include "compiler/targets/cuda/chunks.h"
#include "compiler/targets/cuda/column_sums.h"

namespace nj::cuda {

// All threads of a block go through a row's code together, for the sake of its shuffles and
// barriers. Those whose row is not `is_active` touch no global memory.
void write_row(KernelState& kernel, const Term& row, const Term& is_active,
               ColumnSums* column_sums);

}  // namespace nj::cuda
