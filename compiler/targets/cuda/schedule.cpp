#include "compiler/targets/cuda/schedule.h"

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <tuple>

#include "compiler/targets/cuda/footprint.h"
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
// The most that every GPU with clusters can place.
constexpr int64_t kMaxClusterBlocks = 8;

// These count chunks of the widest access, or as many columns in narrower ones.
constexpr int64_t kUsualChunks = 4;
constexpr int64_t kMaxRegisterChunks = 8;
constexpr int64_t kMaxColumnSumChunks = 16;
constexpr int64_t kMaxForcedChunks = 32;

// Past so many operations for each byte that it moves, a kernel is close to its issue rate.
constexpr double kBusyOperationsPerByte = 4;

// ptxas keeps the addresses of a staged row's chunks from row to row, and may spill past this.
constexpr int64_t kSafeStagedRegisters = 192;

constexpr int64_t kMaxWorkspaceBytes = int64_t{64} << 20;

int64_t power_of_two_above(int64_t value) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(value)));
}

// Enough elements for the widest access to every per-element operand but a quantized one, and for a
// quantization group to fit in one warp.
int64_t choose_wide_columns(const ir::Program& program) {
  int64_t columns = std::max<int64_t>(1, program.largest_group() / kWarpThreads);
  for (const OperandType& spec : program.operands) {
    if (spec.layout == Layout::element && is_plain(spec.dtype)) {
      columns = std::max(columns, kWidestAccess / size_of(spec.dtype));
    }
  }
  return columns;
}

// A chunk holds whole pairs, or one side of several.
int64_t choose_chunk_columns(const ir::Program& program) {
  int64_t edges = program.width;
  for (const ir::Node& node : program.nodes) {
    edges |= node.pairing.distance == 1 ? node.pairing.width : node.pairing.distance;
  }
  return std::min(choose_wide_columns(program), edges & -edges);
}

int64_t column_bytes(const ir::Program& program, const std::vector<ir::Value>& values) {
  int64_t bytes = 0;
  for (const ir::Value value : values) {
    bytes += size_of(staged_dtype(program, value));
  }
  return bytes;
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
  return column_bytes(program, inputs) < column_bytes(program, crossing) ? inputs : crossing;
}

bool is_busy(const ir::Program& program, const Schedule& schedule) {
  constexpr int64_t kFp4Operations = 8;
  int64_t operations = 0;
  for (const ir::Node& node : program.nodes) {
    operations += node.shape == ir::Shape::element || node.shape == ir::Shape::column ? 1 : 0;
    operations +=
        node.dtype == DType::f4e2m1 && !schedule.has_fp4_instruction() ? kFp4Operations : 0;
  }
  int64_t bytes = 0;
  for (const OperandType& type : program.operands) {
    bytes += type.is_per_element() ? type.row_bytes() : 0;
  }
  return program.largest_group() > 0 && static_cast<double>(operations * program.width) >
                                            kBusyOperationsPerByte * static_cast<double>(bytes);
}

// Tries each way to deal out a row, with each staging, and takes the best. An override fixes one of
// those choices. The staging never has a say in the others then, since they decide a row's bits.
class Planner {
 public:
  Planner(const ir::Program& program, int capability)
      : program_(program),
        has_sums_(!program.all(ir::Kind::column_sum).empty()),
        kept_{ir::crossing_values(program), choose_staged(program), {}},
        base_{.capability = capability,
              .wide_columns = choose_wide_columns(program),
              .chunk_columns = choose_chunk_columns(program),
              .max_workers = has_sums_ ? 1 : 0},
        per_wide_chunk_(base_.wide_columns / base_.chunk_columns),
        least_threads_(std::max<int64_t>(1, program.largest_group() / base_.chunk_columns)),
        // Pairs find each other by shuffles, which reach only within a warp.
        most_threads_(program.has_pairs() ? kWarpThreads : kMaxBlockThreads),
        is_busy_(is_busy(program, base_)) {
    for (const std::vector<ir::Value>& kept : kept_) {
      sweeps_.push_back(ir::plan_sweeps(program, kept));
    }
  }

  Schedule plan(const Settings& overrides) const {
    Schedule schedule = search();
    if (!overrides.empty()) {
      schedule = overridden(schedule, overrides);
    }
    if (has_sums_) {
      const int64_t affordable = std::max<int64_t>(1, kMaxWorkspaceBytes / partial_bytes(program_));
      schedule.max_workers = setting_in_range(
          overrides, "workers", std::min(one_wave(schedule), affordable), 1, affordable);
    }
    return schedule;
  }

 private:
  // Greater is better, and each member counts before those after it.
  using Merit = std::tuple<bool, bool, bool, bool, int64_t, bool, int64_t, int64_t, bool, bool,
                           int64_t, double>;

  struct Best {
    std::optional<Merit> merit;
    Schedule schedule;
  };

  Footprint footprint(const Schedule& schedule) const {
    return footprint_of(program_, schedule, true);
  }

  Merit merit(const Schedule& schedule) const {
    const Footprint taken = footprint(schedule);
    const bool reads_once = schedule.staging != Staging::none || kept(Staging::shared).empty();
    // One block's loads then overlap another's stores. A worker prefetches instead.
    const bool overlaps = taken.resident_blocks > 1 || has_sums_;
    // With that, half as much in flight will do, if more would take a worse form.
    const int64_t wanted = has_sums_ ? kWantedBytesInFlight / 2 : kWantedBytesInFlight;
    const bool fits_unaligned =
        base_.chunk_columns == 1 || footprint_of(program_, schedule, false).resident_blocks > 0;
    const int64_t risky_registers =
        schedule.staging == Staging::registers
            ? 0
            : std::max<int64_t>(taken.registers - kSafeStagedRegisters, 0);
    return Merit(taken.resident_blocks > 0, fits_unaligned, reads_once, schedule.sums_in_registers,
                 -risky_registers, overlaps || !reads_once,
                 std::min(taken.bytes_in_flight(), wanted), -schedule.cluster_blocks,
                 schedule.staging == Staging::registers, schedule.loads_early,
                 std::min(taken.bytes_in_flight(), kWantedBytesInFlight), -cost(schedule));
  }

  // Threads past the end of the row cost as much as any. Fewer chunks than usual leave more of a
  // thread's work to its addresses and reductions, and more make a single row take longer.
  double cost(const Schedule& schedule) const {
    constexpr double kCostOfChunk = 0.03;
    const bool is_narrow = program_.width <= 2 * kWarpThreads * base_.wide_columns;
    const int64_t usual = is_busy_ ? kMaxRegisterChunks : kUsualChunks / (is_narrow ? 2 : 1);
    const double chunks =
        static_cast<double>(schedule.thread_chunks) / static_cast<double>(per_wide_chunk_);
    const double distance = chunks - static_cast<double>(usual);
    const auto columns =
        static_cast<double>(schedule.cluster_blocks * schedule.thread_chunks * schedule.span());
    return columns * (1 + (kCostOfChunk * std::max(distance, -3 * distance)));
  }

  void offer(const Schedule& schedule, Best& best) const {
    if (const Merit own = merit(schedule); own > best.merit) {
      best = {.merit = own, .schedule = schedule};
    }
  }

  int64_t most_cluster_blocks() const {
    return base_.capability >= kClusterCapability && !program_.has_pairs() ? kMaxClusterBlocks : 1;
  }

  Schedule search() const {
    // A thread alone would use only half of each sector that it touches.
    const int64_t fewest =
        std::max<int64_t>(least_threads_, program_.width > base_.chunk_columns ? 2 : 1);
    // A cluster is for rows that would give each of its blocks plenty to do. Column sums add to
    // that.
    const int64_t least_slice = kWideBlockThreads * base_.wide_columns / (has_sums_ ? 2 : 1);
    Best best;
    for (int64_t blocks = 1; blocks <= most_cluster_blocks(); blocks *= 2) {
      if (blocks > 1 && program_.width < blocks * least_slice) {
        break;
      }
      for (int64_t threads = blocks > 1 ? kSmallBlockThreads : fewest;
           threads <= std::min(most_threads_, kWideBlockThreads);
           threads += std::min(threads, kWarpThreads)) {
        const Schedule dealt = deal(blocks, threads, usual_rows(threads));
        offer_forms(dealt, threads >= 2 * kSmallBlockThreads && threads % kSmallBlockThreads == 0,
                    best);
        if (dealt.thread_chunks == 1) {
          break;
        }
      }
    }
    return best.schedule;
  }

  static int64_t usual_rows(int64_t threads) {
    return threads > kWarpThreads ? 1 : kSmallBlockThreads / threads;
  }

  Schedule deal(int64_t blocks, int64_t threads, int64_t rows) const {
    Schedule schedule = base_;
    schedule.cluster_blocks = blocks;
    schedule.slice_columns = round_up(ceil_div(program_.width, blocks),
                                      std::max(base_.chunk_columns, program_.largest_group()));
    schedule.last_slice_columns = program_.width - ((blocks - 1) * schedule.slice_columns);
    schedule.row_threads = threads;
    schedule.block_rows = rows;
    schedule.thread_chunks = ceil_div(schedule.slice_columns, schedule.span());
    return schedule;
  }

  void offer_forms(const Schedule& dealt, bool may_leave_registers, Best& best,
                   int64_t stretch = 0) const {
    const bool is_last_resort = program_.has_pairs() && dealt.row_threads == most_threads_;
    if (dealt.thread_chunks <= kMaxRegisterChunks * per_wide_chunk_ || is_last_resort ||
        (program_.has_pairs() && may_leave_registers)) {
      offer_in_registers(dealt, stretch, best);
    }
    if (may_leave_registers && !program_.has_pairs()) {
      offer_outside_registers(dealt, Staging::none, stretch, best);
      if (!kept(Staging::shared).empty()) {
        offer_outside_registers(dealt, Staging::shared, stretch, best);
      }
    }
  }

  const std::vector<ir::Value>& kept(Staging staging) const {
    return kept_.at(static_cast<size_t>(staging));
  }

  // `stretch` is zero for the usual one.
  Schedule with_staging(Schedule schedule, Staging staging, int64_t stretch) const {
    schedule.staging = staging;
    schedule.kept = kept(staging);
    schedule.sweeps = sweeps_.at(static_cast<size_t>(staging));
    schedule.stretch_chunks =
        stretch > 0 ? std::min(stretch, schedule.thread_chunks) : schedule.thread_chunks;
    return schedule;
  }

  void offer_in_registers(const Schedule& dealt, int64_t stretch, Best& best) const {
    Schedule schedule = with_staging(dealt, Staging::registers, stretch);
    schedule.resident_chunks = schedule.thread_chunks;
    schedule.sums_in_registers = has_sums_;
    offer(schedule, best);
    schedule.loads_early = schedule.stretch_chunks == schedule.thread_chunks;
    offer(schedule, best);
  }

  void offer_outside_registers(const Schedule& dealt, Staging staging, int64_t stretch,
                               Best& best) const {
    // The first of equals wins.
    for (const int64_t chunks : {kUsualChunks, kUsualChunks / 2, kMaxRegisterChunks, int64_t{1}}) {
      Schedule schedule =
          with_staging(dealt, staging, stretch > 0 ? stretch : chunks * per_wide_chunk_);
      offer_loops(schedule, best);
      if (has_sums_ && dealt.thread_chunks <= kMaxColumnSumChunks * per_wide_chunk_ &&
          chunks < kUsualChunks) {
        schedule.sums_in_registers = true;
        offer(schedule, best);
      }
    }
  }

  // The last few chunks of a slice that is too long for its share of the memory stay in registers.
  void offer_loops(Schedule schedule, Best& best) const {
    const int64_t most_resident =
        schedule.staging == Staging::shared
            ? std::min(kUsualChunks * per_wide_chunk_, schedule.thread_chunks - 1)
            : 0;
    for (int64_t resident = 0; resident <= most_resident; resident += per_wide_chunk_) {
      const int64_t whole = std::min(schedule.last_slice_columns / schedule.span(),
                                     schedule.thread_chunks - resident);
      const int64_t turns = whole / schedule.stretch_chunks;
      schedule.resident_chunks = resident;
      schedule.looped_chunks = turns > 1 ? turns * schedule.stretch_chunks : 0;
      offer(schedule, best);
    }
  }

  Schedule overridden_dealing(const Schedule& usual, const Settings& overrides) const {
    const int64_t threads =
        setting_in_range(overrides, "threads", usual.row_threads, least_threads_, most_threads_);
    if (threads % kWarpThreads != 0 && kWarpThreads % threads != 0) {
      reject("schedule.threads must be a divisor or a multiple of 32, not {}", threads);
    }
    const bool suits_cluster =
        threads >= kSmallBlockThreads && setting_or(overrides, "rows", 1) == 1;
    const int64_t blocks = setting_in_range(
        overrides, "cluster", suits_cluster ? usual.cluster_blocks : 1, 1, most_cluster_blocks());
    const int64_t rows = setting_in_range(overrides, "rows", blocks > 1 ? 1 : usual_rows(threads),
                                          1, blocks > 1 ? 1 : kMaxBlockThreads / threads);
    if (rows * threads % kWarpThreads != 0) {
      reject("schedule.rows ({}) times threads ({}) must be a multiple of 32", rows, threads);
    }
    Schedule dealt = deal(blocks, threads, rows);
    if (!std::has_single_bit(static_cast<uint64_t>(blocks)) || dealt.last_slice_columns <= 0) {
      reject(
          "schedule.cluster must be a power of two that leaves each block some of the row, not {}",
          blocks);
    }
    return dealt;
  }

  Schedule overridden(const Schedule& usual, const Settings& overrides) const {
    const Schedule dealt = overridden_dealing(usual, overrides);
    const int64_t most_chunks = kMaxForcedChunks * per_wide_chunk_;
    const int64_t stretch =
        overrides.contains("batch")
            ? setting_in_range(overrides, "batch", 0,
                               program_.has_pairs() ? dealt.thread_chunks : 1, most_chunks)
            : 0;
    Best best;
    if (!overrides.contains("staging")) {
      offer_forms(dealt, true, best, stretch);
      return best.schedule;
    }
    const auto staging = static_cast<Staging>(
        setting_in_range(overrides, "staging", 0, 0, program_.has_pairs() ? 0 : 2));
    if (staging != Staging::registers) {
      offer_outside_registers(dealt, staging, stretch, best);
    } else if (dealt.thread_chunks <= most_chunks) {
      offer_in_registers(dealt, stretch, best);
    } else {
      reject("the schedule keeps {} chunks in each thread's registers, and at most {} fit",
             dealt.thread_chunks, most_chunks);
    }
    const int64_t limit = gpu_of(base_.capability).shared_kib << 10;
    if (const int64_t bytes = footprint(best.schedule).shared_bytes; bytes > limit) {
      reject("the schedule needs {} bytes of shared memory, and sm_{} has {}", bytes,
             base_.capability, limit);
    }
    return best.schedule;
  }

  // The workers that the architecture's usual GPU holds at once. The GPU at hand must have no say,
  // since their number decides the order of summation. A cluster lies within one group of
  // multiprocessors, which leaves a few of them over.
  int64_t one_wave(const Schedule& schedule) const {
    const int64_t blocks = gpu_of(base_.capability).multiprocessors *
                           std::max<int64_t>(footprint(schedule).resident_blocks, 1);
    return schedule.cluster_blocks > 1
               ? std::max<int64_t>(blocks * 7 / 8 / schedule.cluster_blocks, 1)
               : blocks * schedule.block_rows;
  }

  const ir::Program& program_;
  bool has_sums_;
  // For each staging.
  std::array<std::vector<ir::Value>, 3> kept_;
  std::vector<std::vector<ir::Sweep>> sweeps_;
  Schedule base_;
  int64_t per_wide_chunk_;
  int64_t least_threads_;
  int64_t most_threads_;
  bool is_busy_;
};

}  // namespace

std::span<const std::string_view> schedule_keys() {
  static constexpr auto kKeys = std::to_array<std::string_view>(
      {"staging", "threads", "rows", "batch", "workers", "cluster"});
  return kKeys;
}

Schedule choose_schedule(const ir::Program& program, int capability, const Settings& overrides) {
  return Planner(program, capability).plan(overrides);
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
    schedules.push_back(choose_schedule(
        *programs[part], capability,
        {{"threads", threads[part]}, {"rows", block_threads / threads[part]}, {"cluster", 1}}));
  }
  return schedules;
}

std::string describe(const ir::Program& program, const Schedule& schedule) {
  constexpr auto kForms = std::to_array<std::string_view>(
      {"the row stays in registers", "the row is staged in shared memory", "the row is streamed"});
  return fmt::format(
      "sm_{}: {}; cluster {}, threads {}, rows {}, batch {}; each thread has {} chunks of {}{}, "
      "and "
      "needs about {} registers",
      schedule.capability, kForms.at(static_cast<size_t>(schedule.staging)),
      schedule.cluster_blocks, schedule.row_threads, schedule.block_rows, schedule.stretch_chunks,
      schedule.thread_chunks, schedule.chunk_columns,
      schedule.looped_chunks > 0
          ? fmt::format(" in loops of {} turns", schedule.looped_chunks / schedule.stretch_chunks)
          : "",
      footprint_of(program, schedule, true).registers);
}

}  // namespace nj::cuda
