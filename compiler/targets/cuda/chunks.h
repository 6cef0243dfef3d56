// Where a thread is, and what it has of a row.
#pragma once

#include <map>

#include "compiler/targets/cuda/footprint.h"
#include "compiler/targets/cuda/writer.h"

namespace nj::cuda {

struct Position {
  Term lane;       // Among its row's threads in the block.
  Term block_row;  // Its row, among the block's.
  Term rank;       // Its block, among the cluster's.
  // Of its block's slice.
  Term first_column;
  Term end_column;
  Term own_column;  // That of its first chunk.
  // In a persistent kernel, 0 and 1 in turn. A warp may then write its next row's partial result
  // while another still reads this row's.
  Term turn;
};

// `block` counts from the first of those that work on the writer's part.
Position position_in(Writer& writer, const Term& block);

// What stays the same for all rows of a kernel.
struct KernelState {
  Writer& writer;
  const Schedule& schedule;
  bool is_aligned;
  Footprint footprint;
  Position position = {};
  SharedMemory shared = {};
};

// Whether a column lies in the block's slice. In every thread it is less than `reach` into it.
Term is_in_slice(const KernelState& kernel, const Term& column, int64_t reach);

// Where one of a thread's chunks lies.
struct Place {
  // The columns from the thread's first chunk: those of a loop's earlier turns, and a constant.
  Term turn;
  Term offset;
  Term column;
  Term is_in_row;
};

Place place_of_chunk(const KernelState& kernel, int64_t chunk);

// The value of a group, which is computed for several chunks at once. See groups.h.
struct Dealt {
  Term value;
  int64_t lane;  // Of each `lanes` neighbouring threads, this one has the value for the chunk.
  int64_t lanes;
};

struct Chunk {
  int64_t number;  // Inside a loop, that of its first turn.
  Place place;
  Term is_wanted;                          // It is in a row that exists.
  std::map<size_t, Term> loaded = {};      // Of each operand, packed.
  std::map<ir::Value, Term> entries = {};  // Of each lookup, packed.
  std::map<ir::Value, Term> values = {};   // As reals; a group's is one real.
  std::map<ir::Value, Term> packed = {};  // Those values of this sweep that are at hand packed too.
  std::map<ir::Value, Dealt> dealt = {};
};

}  // namespace nj::cuda
