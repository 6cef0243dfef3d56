// How many rows and columns a core takes at a time, and what that needs of the Unified Buffer.
#pragma once

#include <string_view>
#include <vector>

#include "compiler/targets/ascend/scratch.h"

namespace nj::ascend {

// A scratch buffer, as `Tile` in templates/ascend/tiles.asc sees it.
struct TileLayout {
  int64_t floats;
  int64_t pitch;
  int64_t advance;
};

struct Queue {
  std::string_view type;
  std::string_view name;
  int64_t buffers;
  int64_t bytes;  // Of each.
};

// How an output with a few values for each row gets to global memory.
struct Sink {
  enum class Kind : uint8_t { queue, gatherer, block_writer };
  size_t operand;
  Kind kind;
  int64_t batches = 0;  // That a gatherer holds.
  int64_t pitch = 0;    // The elements that it has for each.
};

struct Tiling {
  Memory memory;
  Residence residence;
  Plan plan;
  Scratch scratch;
  int64_t rows = 1;   // The most in one batch.
  int64_t chunk = 0;  // The columns in hand: the whole width, or a power of two.
  int64_t pitch = 0;  // The chunk, padded so that each row starts on a data block in every type.
  int64_t queue_buffers = 0;  // The most that a queue gets, unless the plan needs more.
  bool gathers = false;       // Whether there is room for gatherers.
};

// The largest batches that fit in `budget` bytes, with as much of the row resident as can be.
Tiling choose_tiling(const ir::Program& program, const Chip& chip, Memory memory, int64_t budget);

TileLayout layout_of(Storage storage, const ir::Program& program, const Tiling& tiling);
std::vector<Queue> queues_of(const ir::Program& program, const Chip& chip, const Tiling& tiling);
std::vector<Sink> sinks_of(const ir::Program& program, const Chip& chip, const Tiling& tiling);

int64_t scratch_bytes_of(const ir::Program& program, const Tiling& tiling);
// All that the code takes of the Unified Buffer.
int64_t bytes_of(const ir::Program& program, const Chip& chip, const Tiling& tiling);

}  // namespace nj::ascend
