// How a row program is laid out on a GPU. It follows from the program and the architecture alone,
// so a row's bits never depend on the launch.
//
// Each block of a cluster takes one slice of a row; without a cluster, the slice is the row. It is
// cut into chunks of neighbouring elements, which are dealt out to the threads in turn. A stretch
// is a few of one thread's chunks whose loads are all issued at once.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "compiler/ir/sweeps.h"
#include "runtime/core/settings.h"

namespace nj::cuda {

inline constexpr int64_t kWarpThreads = 32;
inline constexpr int64_t kWordBytes = 4;  // Of a register.

// Where values wait between sweeps. Numbered as the schedule key "staging" is.
enum class Staging : uint8_t {
  registers,
  shared,
  none,  // Each sweep reads the row again.
};

struct Schedule {
  int capability = 0;
  bool has_fp8_instruction = false;  // That depends on the toolchain too.

  int64_t wide_columns = 0;   // Those that make the widest access.
  int64_t chunk_columns = 0;  // As many of them as divide the width: no chunk is ever cut short.
  int64_t cluster_blocks = 1;
  int64_t slice_columns = 0;
  int64_t last_slice_columns = 0;
  int64_t row_threads = 0;  // In each block: a power of two up to a warp, or whole warps.
  int64_t block_rows = 0;
  int64_t thread_chunks = 0;
  int64_t stretch_chunks = 0;  // The schedule key "batch".

  Staging staging = Staging::registers;
  int64_t resident_chunks = 0;  // A thread's last so many wait in registers.
  int64_t looped_chunks = 0;    // Its first so many are in a loop, and the others unrolled.
  bool loads_early = false;     // Every sweep's loads are issued before the first reduction.
  std::vector<ir::Value> kept = {};
  std::vector<ir::Sweep> sweeps = {};

  // With column sums, the rows are dealt out to at most this many workers, each a row of a block.
  int64_t max_workers = 0;
  bool sums_in_registers = false;  // Otherwise each row is added straight to the workspace.

  int64_t block_threads() const { return row_threads * block_rows; }
  // The columns from one of a thread's chunks to its next.
  int64_t span() const { return row_threads * chunk_columns; }
  // The columns of a slice that wait in shared memory, if any do.
  int64_t staged_columns() const {
    return std::min(slice_columns, (thread_chunks - resident_chunks) * span());
  }
  bool is_persistent() const { return max_workers > 0; }
  bool has_fp4_instruction() const { return capability >= 100; }
};

std::span<const std::string_view> schedule_keys();

// Rejects overrides that cannot work.
Schedule choose_schedule(const ir::Program& program, int capability, const Settings& overrides);

// For programs that share a kernel, and so the size of its blocks.
std::vector<Schedule> choose_joined_schedules(std::span<const ir::Program* const> programs,
                                              int capability);

// One line, for the head of the source. tools/machine_code reads its turns and its registers.
std::string describe(const ir::Program& program, const Schedule& schedule);

}  // namespace nj::cuda
