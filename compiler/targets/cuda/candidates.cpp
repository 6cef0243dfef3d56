#include "compiler/targets/cuda/candidates.h"

#include "compiler/targets/combinations.h"
#include "runtime/core/error.h"
#include "runtime/core/numeric.h"

namespace nj::cuda {
namespace {

int64_t legal_threads(int64_t threads) {
  return threads > kWarpThreads ? round_up(threads, kWarpThreads) : threads;
}

}  // namespace

std::vector<Settings> list_candidates(const ir::Program& program, int capability) {
  const Schedule usual = choose_schedule(program, capability, {});
  const int64_t rows = usual.block_rows;
  // The defaults of batch and workers follow other keys, so holding them is a choice of its own.
  std::vector<Axis> axes = {
      {"staging", {0, 1, 2}},
      {"rows", {rows / 2, 2 * rows, 4 * rows}},
      {"threads", {legal_threads(usual.row_threads / 2), legal_threads(2 * usual.row_threads)}},
      {"batch", {usual.stretch_chunks, 2}}};
  if (usual.cluster_blocks > 1) {
    axes.push_back({"cluster", {usual.cluster_blocks / 2, 2 * usual.cluster_blocks}});
  }
  if (usual.is_persistent()) {
    axes.push_back({"workers", {usual.max_workers, 2 * usual.max_workers}});
  }
  return distinct_combinations(axes, [&](const Settings& overrides) {
    const Schedule schedule = choose_schedule(program, capability, overrides);
    return fmt::format("{}, workers {}", describe(program, schedule), schedule.max_workers);
  });
}

bool keeps_default_order(const ir::Program& program, int capability, const Settings& overrides) {
  const Schedule usual = choose_schedule(program, capability, {});
  const Schedule schedule = choose_schedule(program, capability, overrides);
  const bool keeps_row_sums = schedule.cluster_blocks == usual.cluster_blocks &&
                              schedule.row_threads == usual.row_threads &&
                              schedule.stretch_chunks == usual.stretch_chunks;
  const bool keeps_column_sums = schedule.max_workers == usual.max_workers &&
                                 schedule.sums_in_registers == usual.sums_in_registers;
  return keeps_row_sums && keeps_column_sums;
}

}  // namespace nj::cuda
