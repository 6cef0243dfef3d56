#include "compiler/targets/cuda/schedule.h"

#include <algorithm>
#include <array>
#include <bit>

#include "compiler/targets/cuda/gpus.h"
#include "runtime/core/cuda_abi.h"
#include "runtime/core/error.h"
#include "runtime/core/numeric.h"

namespace nj::cuda {
namespace {

constexpr int64_t kMaxBlockThreads = 1024;
// The widest block that still leaves each thread 128 registers.
constexpr int64_t kWideBlockThreads = 512;
constexpr int64_t kSmallBlockThreads = 128;
constexpr int64_t kMaxUnrolledChunks = 8;
constexpr int64_t kMaxColumnSumChunks = 16;
constexpr int64_t kMaxForcedChunks = 32;
constexpr int64_t kMaxStretch = 4;

// How many of a thread's registers go to each purpose.
constexpr int64_t kRowRegisters = 32;
constexpr int64_t kStretchRegisters = 32;
constexpr int64_t kEarlyLoadRegisters = 48;
constexpr int64_t kRegisterBytes = 4;
// What a kernel with column sums needs beside them, as ptxas reports it for LayerNorm's backward.
// That includes the row, of which it keeps three values for each column.
constexpr int64_t kBackwardRegisters = 92;
constexpr int64_t kBackwardRowRegisters = 48;
constexpr int64_t kBackwardValues = 3;
constexpr int64_t kMultiprocessorRegisters = 65536;
constexpr int64_t kMaxThreadRegisters = 255;

// A block that takes more than this share of the registers has no room for a second beside it.
constexpr double kNearlyAllRegisters = 0.875;

constexpr int64_t kMaxWorkspaceBytes = int64_t{64} << 20;

int64_t power_of_two_above(int64_t value) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(value)));
}

// Enough elements for the widest access to every per-element operand but a quantized one, and for a
// quantization group to fit in one warp. A chunk holds whole pairs, or one side of several.
int64_t choose_chunk_columns(const ir::Program& program) {
  int64_t columns = std::max<int64_t>(1, program.largest_group() / kWarpThreads);
  for (const OperandType& spec : program.operands) {
    if (spec.layout == Layout::element && is_plain(spec.dtype)) {
      columns = std::max(columns, kWidestAccess / size_of(spec.dtype));
    }
  }
  int64_t edges = program.width;
  for (const ir::Node& node : program.nodes) {
    edges |= node.pairing.distance == 1 ? node.pairing.width : node.pairing.distance;
  }
  return std::min(columns, edges & -edges);
}

int64_t staged_bytes(const ir::Program& program, const std::vector<ir::Value>& values) {
  int64_t bytes = 0;
  for (const ir::Value value : values) {
    bytes += round_up(program.width * size_of(staged_dtype(program, value)), kWidestAccess);
  }
  return bytes;
}

// The most shared memory that warps use to combine their reductions: four reals each for moments
// and one for any other, in two turns. Stored tuning results count on 3 KB being set aside.
int64_t exchange_bytes(const ir::Program& program) {
  int64_t reals = 0;
  for (const ir::Node& node : program.nodes) {
    reals += is_row_reduction(node) ? 1 : 0;
    reals += node.kind == ir::Kind::moments ? 3 : 0;
  }
  const int64_t warps = kMaxBlockThreads / kWarpThreads;
  return std::max<int64_t>(3 << 10, 2 * warps * reals * size_of(program.arithmetic));
}

// Either what crosses the sweeps or the inputs that it is made from, whichever is smaller.
std::vector<ir::Value> choose_staged(const ir::Program& program) {
  const std::vector<ir::Value> crossing = ir::crossing_values(program);
  std::vector<ir::Value> loads = program.all(ir::Kind::load);
  std::erase_if(loads, [&](ir::Value value) { return program[value].shape != ir::Shape::element; });
  std::vector<ir::Value> inputs;
  for (const ir::Sweep& sweep : ir::plan_sweeps(program, loads)) {
    for (const ir::Value value : sweep.restored) {
      if (std::ranges::count(inputs, value) == 0) {
        inputs.push_back(value);
      }
    }
  }
  return staged_bytes(program, inputs) < staged_bytes(program, crossing) ? inputs : crossing;
}

class Planner {
 public:
  Planner(const ir::Program& program, int capability, const Settings& overrides)
      : program_(program),
        overrides_(overrides),
        gpu_(gpu_of(capability)),
        column_sums_(std::ssize(program.all(ir::Kind::column_sum))),
        staged_(choose_staged(program)) {
    schedule_.capability = capability;
    schedule_.chunk_columns = choose_chunk_columns(program);
    row_chunks_ = program.width / schedule_.chunk_columns;
  }

  Schedule plan() {
    choose_threads();
    choose_staging();
    choose_stretches();
    if (column_sums_ > 0) {
      choose_workers();
    }
    return schedule_;
  }

 private:
  int64_t chunk_registers(DType dtype) const {
    return ceil_div(schedule_.chunk_columns * size_of(dtype), kRegisterBytes);
  }

  // The registers that one chunk's loads fill.
  int64_t load_registers() const {
    int64_t registers = 0;
    for (const OperandType& spec : program_.operands) {
      const bool is_loaded = !spec.is_output && spec.is_wide() && !spec.has_extent();
      registers += is_loaded ? chunk_registers(spec.dtype) : 0;
    }
    for (const ir::Value lookup : program_.all(ir::Kind::lookup)) {
      registers += chunk_registers(program_[lookup].dtype);
    }
    return registers;
  }

  // The values that each column keeps in registers. A sweep that turns one into another holds both.
  int64_t live_values() const {
    const int64_t crossing = std::ssize(ir::crossing_values(program_));
    return std::max({ir::most_live_values(program_), std::min<int64_t>(crossing, 2), int64_t{1}});
  }

  // The most chunks whose values fit in registers.
  int64_t register_chunks() const {
    const int64_t each = chunk_registers(program_.arithmetic);
    const int64_t chunks =
        column_sums_ > 0 ? kBackwardRowRegisters / (std::max(live_values(), kBackwardValues) * each)
                         : kRowRegisters / (live_values() * each);
    return std::clamp<int64_t>(chunks, 1, kMaxUnrolledChunks);
  }

  // Of a thread that keeps its column sums in registers.
  int64_t backward_registers(int64_t row_threads) const {
    return kBackwardRegisters + (ceil_div(row_chunks_, row_threads) * column_sums_ *
                                 chunk_registers(program_.arithmetic));
  }

  // kBackwardRegisters covers two per-element inputs. ptxas loads a further one early for every
  // chunk, and in the unaligned kernel holds it both unpacked and packed.
  int64_t further_input_registers() const {
    const int64_t inputs = std::ranges::count_if(program_.operands, [](const OperandType& spec) {
      return !spec.is_output && spec.layout == Layout::element;
    });
    return std::max<int64_t>(0, inputs - 2) * chunk_registers(program_.arithmetic) * 3 / 2;
  }

  bool sums_fit_in_registers(int64_t row_threads, int64_t block_threads) const {
    const int64_t chunks = ceil_div(row_chunks_, row_threads);
    return column_sums_ > 0 && chunks <= kMaxColumnSumChunks &&
           backward_registers(row_threads) + (chunks * further_input_registers()) <=
               std::min(kMultiprocessorRegisters / block_threads, kMaxThreadRegisters);
  }

  // Narrow rows take two chunks, so that a thread has more than one load in flight, and wider rows
  // take four. Past that, more threads would leave no room for a second block.
  int64_t usual_threads() const {
    if (row_chunks_ <= 2 * kWarpThreads && register_chunks() > 1) {
      return std::min(power_of_two_above(row_chunks_),
                      std::max<int64_t>(8, power_of_two_above(row_chunks_) / 2));
    }
    const int64_t threads = ceil_div(row_chunks_, std::min(register_chunks(), kMaxStretch));
    if (threads <= kWarpThreads) {
      return power_of_two_above(threads);
    }
    // Fewer threads need fewer registers for the rest of their work, and so have more for sums.
    for (const int64_t fewer : {512, 384, 256}) {
      if (threads > kWideBlockThreads && sums_fit_in_registers(fewer, fewer)) {
        return fewer;
      }
    }
    const bool is_small = staged_bytes(program_, staged_) <= 32 << 10 && column_sums_ == 0 &&
                          schedule_.chunk_columns * size_of(program_.arithmetic) >= kWidestAccess;
    return std::min(round_up(threads, kWarpThreads), kWideBlockThreads / (is_small ? 2 : 1));
  }

  void choose_threads() {
    const int64_t group_threads =
        std::max<int64_t>(1, program_.largest_group() / schedule_.chunk_columns);
    // Pairs find each other by shuffles, which reach only within a warp.
    const int64_t most = program_.has_pairs() ? kWarpThreads : kMaxBlockThreads;
    const int64_t threads =
        setting_in_range(overrides_, "threads", std::clamp(usual_threads(), group_threads, most),
                         group_threads, most);
    if (threads % kWarpThreads != 0 && kWarpThreads % threads != 0) {
      reject("schedule.threads must be a divisor or a multiple of 32, not {}", threads);
    }
    const int64_t rows =
        setting_in_range(overrides_, "rows", std::max<int64_t>(1, kSmallBlockThreads / threads), 1,
                         kMaxBlockThreads / threads);
    if (rows * threads % kWarpThreads != 0) {
      reject("schedule.rows ({}) times threads ({}) must be a multiple of 32", rows, threads);
    }
    schedule_.row_threads = threads;
    schedule_.block_rows = rows;
    schedule_.thread_chunks = ceil_div(row_chunks_, threads);
  }

  void choose_staging() {
    const int64_t limit = gpu_.shared_kib << 10;
    const int64_t bytes =
        (schedule_.block_rows * staged_bytes(program_, staged_)) + exchange_bytes(program_);
    Staging usual = bytes <= limit && !staged_.empty() ? Staging::shared : Staging::none;
    if (schedule_.thread_chunks <= register_chunks() || program_.has_pairs()) {
      usual = Staging::registers;
    }
    schedule_.staging = static_cast<Staging>(setting_in_range(
        overrides_, "staging", static_cast<int64_t>(usual), 0, program_.has_pairs() ? 0 : 2));
    if (schedule_.staging == Staging::registers) {
      if (schedule_.thread_chunks > kMaxForcedChunks) {
        reject("the schedule keeps {} chunks in each thread's registers, and at most {} fit",
               schedule_.thread_chunks, kMaxForcedChunks);
      }
      schedule_.kept = ir::crossing_values(program_);
    } else if (schedule_.staging == Staging::shared) {
      if (bytes > limit) {
        reject("the schedule needs {} bytes of shared memory, and sm_{} has {}", bytes,
               schedule_.capability, limit);
      }
      schedule_.kept = staged_;
    }
    schedule_.sweeps = ir::plan_sweeps(program_, schedule_.kept);
  }

  void choose_stretches() {
    const int64_t chunks = schedule_.thread_chunks;
    const bool in_registers = schedule_.staging == Staging::registers;
    schedule_.sums_in_registers =
        (column_sums_ > 0 && in_registers) ||
        sums_fit_in_registers(schedule_.row_threads, schedule_.block_threads());

    const int64_t room = kStretchRegisters / (schedule_.sums_in_registers ? 2 : 1);
    const int64_t per_chunk = std::max(load_registers(), chunk_registers(program_.arithmetic));
    const int64_t usual =
        in_registers ? chunks : std::clamp<int64_t>(room / per_chunk, 1, kMaxStretch);
    schedule_.stretch_chunks =
        std::min(setting_in_range(overrides_, "batch", usual, program_.has_pairs() ? chunks : 1,
                                  kMaxForcedChunks),
                 chunks);
    schedule_.is_unrolled =
        in_registers || schedule_.sums_in_registers || chunks < 2 * schedule_.stretch_chunks;
    schedule_.loads_early = in_registers && chunks * load_registers() <= kEarlyLoadRegisters;
  }

  // One wave of blocks on the architecture's usual GPU. The GPU at hand must have no say, since the
  // number of workers decides the order of summation.
  void choose_workers() {
    const int64_t threads = schedule_.block_threads();
    const int64_t registers =
        std::max(kMultiprocessorRegisters / kWideBlockThreads,
                 schedule_.sums_in_registers ? backward_registers(schedule_.row_threads) : 0);
    schedule_.resident_blocks =
        std::max<int64_t>(1, kMultiprocessorRegisters / (registers * threads));
    schedule_.fills_register_file =
        registers > kMultiprocessorRegisters / kWideBlockThreads &&
        static_cast<double>(registers * threads) > kNearlyAllRegisters * kMultiprocessorRegisters;
    const int64_t affordable = std::max<int64_t>(1, kMaxWorkspaceBytes / partial_bytes(program_));
    const int64_t usual = gpu_.multiprocessors * schedule_.resident_blocks * schedule_.block_rows;
    schedule_.max_workers =
        setting_in_range(overrides_, "workers", std::min(usual, affordable), 1, affordable);
  }

  const ir::Program& program_;
  const Settings& overrides_;
  Gpu gpu_;
  int64_t column_sums_;
  std::vector<ir::Value> staged_;
  int64_t row_chunks_ = 0;
  Schedule schedule_;
};

}  // namespace

std::span<const std::string_view> schedule_keys() {
  static constexpr auto kKeys =
      std::to_array<std::string_view>({"staging", "threads", "rows", "batch", "workers"});
  return kKeys;
}

Schedule choose_schedule(const ir::Program& program, int capability, const Settings& overrides) {
  return Planner(program, capability, overrides).plan();
}

std::vector<Schedule> choose_joined_schedules(std::span<const ir::Program* const> programs,
                                              int capability) {
  std::vector<int64_t> threads;
  for (const ir::Program* program : programs) {
    threads.push_back(power_of_two_above(choose_schedule(*program, capability, {}).row_threads));
  }
  const int64_t block_threads = std::max(std::ranges::max(threads), kSmallBlockThreads);
  std::vector<Schedule> schedules;
  for (size_t part = 0; part < programs.size(); ++part) {
    schedules.push_back(
        choose_schedule(*programs[part], capability,
                        {{"threads", threads[part]}, {"rows", block_threads / threads[part]}}));
  }
  return schedules;
}

std::string describe(const Schedule& schedule) {
  constexpr auto kForms = std::to_array<std::string_view>(
      {"the row stays in registers", "the row is staged in shared memory", "the row is streamed"});
  return fmt::format("sm_{}: {}; threads {}, rows {}, batch {}; each thread has {} chunks of {}",
                     schedule.capability, kForms.at(static_cast<size_t>(schedule.staging)),
                     schedule.row_threads, schedule.block_rows, schedule.stretch_chunks,
                     schedule.thread_chunks, schedule.chunk_columns);
}

DType staged_dtype(const ir::Program& program, ir::Value value) {
  const ir::Node& node = program[value];
  const bool is_narrow = node.kind == ir::Kind::load || node.kind == ir::Kind::round;
  return is_narrow ? real_type(node.dtype) : program.arithmetic;
}

int64_t partial_bytes(const ir::Program& program) {
  return std::ssize(program.all(ir::Kind::column_sum)) * 2 * program.width *
         size_of(program.arithmetic);
}

}  // namespace nj::cuda
