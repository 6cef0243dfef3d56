// How a row program is laid onto a processor.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "compiler/ir/program.h"
#include "runtime/core/settings.h"

namespace nj::cpu {

struct Processor {
  std::string_view arch;
  std::string_view triple;  // LLVM's names.
  std::string_view cpu;
  std::string_view features;
  std::string_view vector_registers;  // As a constraint of inline assembly.
  int64_t vector_bytes;
  bool converts_f16 = false;
  bool converts_bf16 = false;
  bool has_masks = false;  // Any instruction can be limited to some of its lanes.
  bool has_streaming_stores = false;
};

const Processor& processor_for(std::string_view arch);

// A sweep goes over the row in stretches, and each stretch is a few chunks: two vectors of values.
struct Schedule {
  // These fix the order of summation, and follow from the program and the processor alone.
  int64_t chunk_lanes = 0;
  int64_t stretch_columns = 0;
  // A very wide row is summed in slices of this many columns, which threads can share. Else zero.
  int64_t slice_columns = 0;
  // A chunk holds its even columns, then its odd ones. For bf16 that takes one shift or mask each
  // way, where the natural order takes shuffles.
  bool paired = false;
  // Paired lanes are put back in order before they are added up. A row with a weight of another
  // type then has the bits that it has with no pairing.
  bool sums_in_column_order = false;

  // These change the speed and no result.
  int64_t batch_rows = 1;  // Rows that finish one sweep before any starts the next.
  // A batch's last sweep shares its loops with the next batch's first, so that memory is read and
  // written at once, as in a copy.
  bool pipelined = false;
  // Whether operands in the caches get loops of their own, which neither prefetch nor stream.
  bool has_cache_loops = true;
  // Those loops store a row from its end, which its sums have just left in the L1 cache.
  bool stores_backwards = false;
  std::vector<ir::Value> staged = {};  // Kept on the stack between sweeps, not computed again.
  int64_t prefetch_bytes = 0;          // How far ahead operands are fetched; zero for not at all.
  bool can_stream = false;             // Include stores that bypass the caches.
};

inline constexpr auto kScheduleKeys =
    std::to_array<std::string_view>({"batch_rows", "pipeline", "stage", "prefetch", "stream"});

// Whether a node is a rounding that is best done by converting a whole chunk to its form in memory.
// That form is then what gets staged and stored.
bool rounds_by_packing(const Schedule& schedule, const ir::Node& node);

// The stack space that staging a value takes for one row.
int64_t staged_row_bytes(const ir::Program& program, const Schedule& schedule, ir::Value value);

Schedule choose_schedule(const ir::Program& program, const Processor& processor,
                         const Settings& overrides);

}  // namespace nj::cpu
