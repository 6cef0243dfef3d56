// The code for one row: the program's sweeps, laid out as the schedule says.
#pragma once

#include "compiler/targets/cuda/addresses.h"
#include "compiler/targets/cuda/column_sums.h"
#include "compiler/targets/cuda/reductions.h"

namespace nj::cuda {

// What stays the same for all rows of a kernel.
struct KernelState {
  Writer& writer;
  const Schedule& schedule;
  bool is_aligned;
  Position position = {};
  SharedMemory shared = {};
};

// Where one of a thread's chunks lies.
struct Place {
  Term column;
  Term is_in_row;
};

Place place_of_chunk(const KernelState& kernel, int64_t chunk);

// All threads of a block go through a row's code together, for the sake of its shuffles and
// barriers. Those whose row is not `is_active` touch no global memory.
void write_row(KernelState& kernel, const Term& row, const Term& is_active,
               ColumnSums* column_sums);

// Asks for a row's per-element inputs to be brought into the L2 cache.
void prefetch_row(const KernelState& kernel, const Term& row);

}  // namespace nj::cuda
