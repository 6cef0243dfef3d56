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

struct Tiling {
  Residence residence;
  Plan plan;
  Scratch scratch;
  int64_t rows = 1;   // The most in one batch.
  int64_t chunk = 0;  // The columns in hand: the whole width, or a power of two.
  int64_t pitch = 0;  // The chunk, padded so that each row starts on a data block in every type.
};

// The largest batches that fit in `budget` bytes, with as much of the row resident as can be.
Tiling choose_tiling(const ir::Program& program, const Chip& chip, int64_t budget);

TileLayout layout_of(Storage storage, const ir::Program& program, const Tiling& tiling);
std::vector<Queue> queues_of(const ir::Program& program, const Chip& chip, const Tiling& tiling);

// The outputs that are smaller than a data block, on a chip that cannot copy such.
std::vector<size_t> block_written_outputs(const ir::Program& program, const Chip& chip);

// All that the kernel takes of the Unified Buffer.
int64_t bytes_of(const ir::Program& program, const Chip& chip, const Tiling& tiling);

}  // namespace nj::ascend
