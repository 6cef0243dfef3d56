// What a kernel takes of a multiprocessor. Schedules are chosen by it, and ptxas is held to it.
#pragma once

#include "compiler/targets/cuda/schedule.h"

namespace nj::cuda {

// On each multiprocessor, to saturate an H200's memory.
inline constexpr int64_t kWantedBytesInFlight = int64_t{48} << 10;

struct Footprint {
  int64_t registers = 0;     // Of a thread: an estimate of the fewest with which nothing spills.
  int64_t shared_bytes = 0;  // Of a block, at most.
  int64_t window_bytes = 0;  // The part of those that each row has for windows; zero if none fit.
  int64_t resident_blocks = 0;  // Zero if not even one fits.
  int64_t loaded_bytes = 0;     // Of per-element inputs, that one block has in flight.

  int64_t bytes_in_flight() const { return resident_blocks * loaded_bytes; }
};

// Of the kernel for aligned operands, or of the other.
Footprint footprint_of(const ir::Program& program, const Schedule& schedule, bool is_aligned);

// The blocks that fit on a multiprocessor.
int64_t resident_blocks(const Schedule& schedule, int64_t registers, int64_t shared_bytes);

// The shared memory through which a stretch of one row of the operand passes, if its chunks cannot
// move as wide accesses; otherwise zero. See windows.h.
int64_t window_bytes(const OperandType& type, const Schedule& schedule, bool is_aligned);

// The chunks whose loads a sweep after the first has in registers at once. Where the row leaves
// little room, those are fewer than a stretch: ptxas puts off loads by itself, though never past a
// store.
int64_t late_chunks(const ir::Program& program, const Schedule& schedule);

// The narrowest type that holds a kept value exactly.
DType staged_dtype(const ir::Program& program, ir::Value value);

// The workspace of one worker: for each column sum, a row of totals and a row of their errors.
int64_t partial_bytes(const ir::Program& program);

}  // namespace nj::cuda
