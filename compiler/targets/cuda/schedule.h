// How a row program is laid out on a GPU. It follows from the program and the architecture alone,
// so a row's bits never depend on the launch.
//
// A row is cut into chunks of neighbouring elements, which are dealt out to its threads in turn. A
// stretch is a few of one thread's chunks whose loads are all issued at once.
#pragma once

#include <span>
#include <vector>

#include "compiler/ir/sweeps.h"
#include "runtime/core/settings.h"

namespace nj::cuda {

inline constexpr int64_t kWarpThreads = 32;

// Where values wait between sweeps. Numbered as the schedule key "staging" is.
enum class Staging : uint8_t {
  registers,
  shared,
  none,  // Each sweep reads the row again.
};

struct Schedule {
  int capability = 0;
  int64_t chunk_columns = 0;  // It divides the width, so only whole chunks are ever masked.
  int64_t row_threads = 0;    // A power of two up to a warp, or whole warps.
  int64_t block_rows = 0;
  int64_t thread_chunks = 0;
  int64_t stretch_chunks = 0;  // The schedule key "batch".
  Staging staging = Staging::registers;
  bool is_unrolled = false;  // No loop runs over the chunks.
  bool loads_early = false;  // Every sweep's loads are issued before the first reduction.
  std::vector<ir::Value> kept;
  std::vector<ir::Sweep> sweeps;

  // With column sums, the rows are dealt out to at most this many workers, each a row of a block.
  int64_t max_workers = 0;
  int64_t resident_blocks = 0;       // On each multiprocessor.
  bool fills_register_file = false;  // One block needs nearly all of it.
  bool sums_in_registers = false;    // Otherwise each row is added straight to the workspace.

  int64_t block_threads() const { return row_threads * block_rows; }
  bool is_persistent() const { return max_workers > 0; }
};

std::span<const std::string_view> schedule_keys();

// Rejects overrides that cannot work.
Schedule choose_schedule(const ir::Program& program, int capability, const Settings& overrides);

// For programs that share a kernel, and so the size of its blocks.
std::vector<Schedule> choose_joined_schedules(std::span<const ir::Program* const> programs,
                                              int capability);

// One line, for the head of the source.
std::string describe(const Schedule& schedule);

// The narrowest type that holds a kept value exactly.
DType staged_dtype(const ir::Program& program, ir::Value value);

// The workspace of one worker: for each column sum, a row of totals and a row of their errors.
int64_t partial_bytes(const ir::Program& program);

}  // namespace nj::cuda
