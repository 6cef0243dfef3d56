#include "compiler/targets/cpu/schedule.h"

#include <algorithm>
#include <bit>

#include "compiler/ir/sweeps.h"
#include "runtime/core/error.h"
#include "runtime/core/numeric.h"

namespace nj::cpu {
namespace {

constexpr std::string_view kX86 = "x86_64-unknown-linux-gnu";
constexpr std::string_view kArm = "aarch64-unknown-linux-gnu";

constexpr auto kProcessors = std::to_array<Processor>({
    {.arch = "x86-64",
     .triple = kX86,
     .cpu = "x86-64",
     .features = "",
     .vector_registers = "v",
     .vector_bytes = 16,
     .has_streaming_stores = true},
    {.arch = "x86-64-v3",
     .triple = kX86,
     .cpu = "x86-64-v3",
     .features = "",
     .vector_registers = "v",
     .vector_bytes = 32,
     .converts_f16 = true,
     .has_streaming_stores = true},
    {.arch = "x86-64-v4",
     .triple = kX86,
     .cpu = "x86-64-v4",
     .features = "-prefer-256-bit",  // Or LLVM would split 512-bit vectors.
     .vector_registers = "v",
     .vector_bytes = 64,
     .converts_f16 = true,
     .has_masks = true,
     .has_streaming_stores = true},
    {.arch = "aarch64",
     .triple = kArm,
     .cpu = "generic",
     .features = "+neon",
     .vector_registers = "w",
     .vector_bytes = 16,
     .converts_f16 = true},
    {.arch = "aarch64-bf16",
     .triple = kArm,
     .cpu = "generic",
     .features = "+neon,+bf16",
     .vector_registers = "w",
     .vector_bytes = 16,
     .converts_f16 = true,
     .converts_bf16 = true},
});

// The rows of a batch share their square roots and divisions. Two batches and their outputs must
// fit the L1 cache.
constexpr int64_t kBatchBytes = 8192;
constexpr int64_t kMaxBatchRows = 16;
// The stack is the caller's, and some pools make it small.
constexpr int64_t kMaxStagedBytes = int64_t{64} << 10;
// Staging costs a store and a load, so it must save more operations than that.
constexpr int kMinStagedCost = 4;
// Groups of under half this many columns share the vectors that their scales are computed in.
constexpr int64_t kSmallGroupsStretch = 128;
// Far enough ahead to cover the latency of memory.
constexpr int64_t kPrefetchBytes = 3072;
// With inputs of this size, a row, the next one, their outputs and the weight overflow the L1
// cache.
constexpr int64_t kOverflowingRowBytes = 12288;
// A stretch of so many chunks is slow to compile, and has more arithmetic than memory can hold up.
constexpr int64_t kLongStretchChunks = 16;

// Narrower rows do not repay waking a thread for each sweep.
constexpr int64_t kMinSlicedWidth = 65536;
// A slice is a multiple of this, which every stretch and every run of a sum divides.
constexpr int64_t kLeastSliceColumns = 8192;
constexpr int64_t kMaxSlices = 64;

int64_t input_row_bytes(const ir::Program& program) {
  int64_t bytes = 0;
  for (const OperandType& spec : program.operands) {
    bytes += spec.layout == Layout::element && !spec.is_output ? spec.row_bytes() : 0;
  }
  return bytes;
}

// Whether all the data that `is_asked` picks is bf16.
bool is_all_bf16(const ir::Program& program, bool (OperandType::*is_asked)() const) {
  return std::ranges::all_of(program.operands, [&](const OperandType& spec) {
    return !(spec.*is_asked)() || spec.dtype == DType::bf16 || !is_plain(spec.dtype) ||
           spec.is_column_sum();
  });
}

int64_t choose_stretch_columns(const ir::Program& program, int64_t chunk_lanes) {
  // A column's partner must be in its stretch.
  if (program.has_pairs()) {
    return round_up(program.width, std::max(program.largest_group(), chunk_lanes));
  }
  const int64_t group = program.largest_group();
  const bool has_small_groups = group > 0 && program.groups().front() < kSmallGroupsStretch / 2;
  return std::max({group, 2 * chunk_lanes, has_small_groups ? kSmallGroupsStretch : 0});
}

int64_t choose_slice_columns(int64_t width) {
  return width < kMinSlicedWidth ? 0 : round_up(ceil_div(width, kMaxSlices), kLeastSliceColumns);
}

// Whether the node converts f16 with no instruction for it.
bool emulates_f16(const Processor& processor, const ir::Node& node) {
  return node.dtype == DType::f16 && !is_uniform(node) && !processor.converts_f16;
}

// Then the order of loads and stores gains nothing, and each further loop takes long to compile.
bool is_bound_by_arithmetic(const ir::Program& program, const Processor& processor,
                            const Schedule& schedule) {
  return schedule.stretch_columns >= kLongStretchChunks * schedule.chunk_lanes ||
         std::ranges::any_of(program.nodes,
                             [&](const ir::Node& node) { return emulates_f16(processor, node); });
}

// Roughly, the vector instructions that it takes to compute each value from the inputs.
std::vector<double> costs_of(const ir::Program& program, const Processor& processor) {
  std::vector<double> costs(program.size());
  for (ir::Value value = 0; value < program.size(); ++value) {
    const ir::Node& node = program[value];
    if (is_uniform(node) || has_operand(node)) {
      costs[value] = emulates_f16(processor, node) ? kMinStagedCost : 0;
      continue;
    }
    costs[value] = node.kind == ir::Kind::round || node.kind == ir::Kind::exp ? kMinStagedCost : 1;
    for (const ir::Value arg : node.args) {
      costs[value] += costs[arg];
    }
  }
  return costs;
}

// The crossing values that are costly enough, the costliest first.
std::vector<ir::Value> worth_staging(const ir::Program& program, const std::vector<double>& costs,
                                     const std::vector<ir::Value>& kept_groups, int min_cost) {
  std::vector<ir::Value> values = ir::crossing_values(program, kept_groups);
  std::erase_if(values, [&](ir::Value value) { return costs[value] < min_cost; });
  std::ranges::sort(values, {}, [&](ir::Value value) { return std::pair(-costs[value], value); });
  return values;
}

// As many as fit, from the first on.
std::vector<ir::Value> fitting(const ir::Program& program, const Schedule& schedule,
                               std::vector<ir::Value> values) {
  int64_t bytes = 0;
  const auto first_too_many = std::ranges::find_if(values, [&](ir::Value value) {
    bytes += schedule.batch_rows * staged_row_bytes(program, schedule, value);
    return bytes > kMaxStagedBytes;
  });
  values.erase(first_too_many, values.end());
  return values;
}

// It takes long from a group's elements to its scale, and the processor cannot look far enough past
// all the work that waits for it. So scales get a sweep of their own, if there is room.
std::vector<ir::Value> choose_staged(const ir::Program& program, const Processor& processor,
                                     const Schedule& schedule, int min_cost) {
  const std::vector<double> costs = costs_of(program, processor);
  std::vector<ir::Value> values = ir::group_results(program);
  const std::vector<ir::Value> elements = worth_staging(program, costs, values, min_cost);
  values.insert(values.end(), elements.begin(), elements.end());
  if (fitting(program, schedule, values) == values) {
    return values;
  }
  return fitting(program, schedule, worth_staging(program, costs, {}, min_cost));
}

}  // namespace

const Processor& processor_for(std::string_view arch) {
  const auto* found = std::ranges::find(kProcessors, arch, &Processor::arch);
  if (found == kProcessors.end()) {
    fail(NORMJIT_INTERNAL_ERROR, "there is no description of the processor {}", arch);
  }
  return *found;
}

bool rounds_by_packing(const Schedule& schedule, const ir::Node& node) {
  if (node.kind != ir::Kind::round || node.shape < ir::Shape::column) {
    return false;
  }
  return schedule.paired ? node.dtype == DType::bf16 && !node.bounded : node.dtype == DType::f16;
}

int64_t staged_row_bytes(const ir::Program& program, const Schedule& schedule, ir::Value value) {
  const ir::Node& node = program[value];
  if (node.shape == ir::Shape::group) {
    return bytes_of(program.arithmetic, program.width / node.group);
  }
  return round_up(program.width, schedule.chunk_lanes) *
         size_of(rounds_by_packing(schedule, node) ? node.dtype : program.arithmetic);
}

Schedule choose_schedule(const ir::Program& program, const Processor& processor,
                         const Settings& overrides) {
  Schedule schedule;
  schedule.chunk_lanes = 2 * processor.vector_bytes / size_of(program.arithmetic);
  schedule.stretch_columns = choose_stretch_columns(program, schedule.chunk_lanes);
  schedule.slice_columns = choose_slice_columns(program.width);
  schedule.paired = program.arithmetic == DType::f32 && !processor.converts_bf16 &&
                    is_all_bf16(program, &OperandType::is_per_element) &&
                    std::ranges::none_of(program.operands, is_complex, &OperandType::dtype);
  schedule.sums_in_column_order = schedule.paired && !is_all_bf16(program, &OperandType::is_wide);

  const auto batch_rows = static_cast<int64_t>(std::bit_floor<uint64_t>(
      std::clamp<int64_t>(kBatchBytes / input_row_bytes(program), 1, kMaxBatchRows)));
  schedule.batch_rows = setting_in_range(overrides, "batch_rows", batch_rows, 1, 4 * kMaxBatchRows);
  schedule.prefetch_bytes =
      setting_in_range(overrides, "prefetch", kPrefetchBytes, 0, int64_t{1} << 20);
  const bool has_stores = std::ranges::any_of(program.operands, [](const OperandType& spec) {
    return spec.is_output && spec.has_plain_rows();
  });
  schedule.can_stream = setting_in_range(overrides, "stream", 1, 0, 1) == 1 && has_stores &&
                        processor.has_streaming_stores;
  // 0 stages nothing, 1 what is costly to compute, and 2 all that fits.
  const int64_t stage = setting_in_range(overrides, "stage", 1, 0, 2);
  if (schedule.slice_columns > 0) {
    schedule.batch_rows = 1;  // Threads share what is known of one row, and no staged value.
  } else if (stage > 0) {
    schedule.staged = choose_staged(program, processor, schedule, stage == 1 ? kMinStagedCost : 0);
  }
  const std::vector<ir::Sweep> sweeps = ir::plan_sweeps(program, schedule.staged);
  schedule.has_cache_loops = !is_bound_by_arithmetic(program, processor, schedule);
  schedule.pipelined =
      setting_in_range(overrides, "pipeline", schedule.has_cache_loops ? 1 : 0, 0, 1) == 1 &&
      sweeps.size() > 1 && !sweeps.back().effects.empty();
  // Two rows share the space of their staged values, so they must be at the same column.
  schedule.stores_backwards = schedule.pipelined && schedule.staged.empty() &&
                              input_row_bytes(program) >= kOverflowingRowBytes;
  return schedule;
}

}  // namespace nj::cpu
