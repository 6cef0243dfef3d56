#include "compiler/targets/cuda/footprint.h"

#include <set>

#include "compiler/targets/cuda/addresses.h"
#include "compiler/targets/cuda/gpus.h"
#include "runtime/core/cuda_access.h"
#include "runtime/core/numeric.h"

namespace nj::cuda {
namespace {

using ir::Kind;
using ir::Value;

// Each quarter of a multiprocessor has so many registers for each lane, and gives them out in
// eights.
constexpr int64_t kQuarters = 4;
constexpr int64_t kQuarterRegisters = 512;
constexpr int64_t kRegisterGranule = 8;
constexpr int64_t kMaxThreadRegisters = 255;
constexpr int64_t kMaxResidentBlocks = 16;
// The driver's own, in each block.
constexpr int64_t kReservedSharedBytes = 1024;

// From here on, every toolchain converts to fp8 with an instruction.
constexpr int kFp8EverywhereCapability = 90;

// A shorter row would be mostly edges.
constexpr int64_t kLeastWindowedBytes = 128;

// What a thread needs beside its chunks and pointers. These come from ptxas, over the cases of
// `./dev bench cuda-code --spills`.
constexpr int64_t kScratchRegisters = 12;   // For the arithmetic on a few elements.
constexpr int64_t kReductionRegisters = 4;  // For each reduction's result after the first.
constexpr int64_t kLateLoadRegisters = 4;   // For loads that it puts off less than it could.
constexpr int64_t kLoopRegisters = 4;       // For the sums from stretch to stretch,
constexpr int64_t kMomentsRegisters = 20;   // and more if those are moments.
constexpr int64_t kWorkerRegisters = 4;     // For the loop over a worker's rows,
constexpr int64_t kStrideRegisters = 3;     // and for each operand in that.
constexpr int64_t kWindowRegisters = 8;     // For shifting the words that come out of a window.

int64_t chunk_registers(const Schedule& schedule, DType dtype) {
  return ceil_div(schedule.chunk_columns * size_of(dtype), kWordBytes);
}

// Follows the values of a thread's chunks from sweep to sweep.
class RegisterEstimate {
 public:
  RegisterEstimate(const ir::Program& program, const Schedule& schedule, bool loads_singly)
      : program_(program),
        schedule_(schedule),
        loads_singly_(loads_singly),
        real_(chunk_registers(schedule, program.arithmetic)) {}

  int64_t total() const {
    int64_t most = 0;
    for (size_t sweep = 0; sweep < schedule_.sweeps.size(); ++sweep) {
      most = std::max(most, during(sweep));
    }
    const int64_t sums =
        schedule_.sums_in_registers ? std::ssize(program_.all(Kind::column_sum)) : 0;
    return most + (sums * schedule_.thread_chunks * real_) + fixed();
  }

 private:
  int64_t fixed() const {
    const int64_t pointers = std::ranges::count_if(program_.operands, [&](const OperandType& type) {
      return type.is_output || !schedule_.loads_early;
    });
    const bool has_stretches = schedule_.stretch_chunks < schedule_.thread_chunks;
    const int64_t scratch = kScratchRegisters + (has_stretches ? kLoopRegisters : 0);
    const int64_t reductions =
        std::ranges::count_if(program_.nodes, ir::is_row_reduction) + std::ssize(program_.groups());
    return (2 * pointers) + (scratch * size_of(program_.arithmetic) / kWordBytes) +
           (kReductionRegisters * std::max<int64_t>(reductions - 1, 0)) +
           (schedule_.is_persistent() ? of_worker() : 0) +
           (std::ranges::any_of(program_.nodes, [&](const ir::Node& node) { return is_long(node); })
                ? kScratchRegisters
                : 0);
  }

  // Whether each element takes many instructions: in a true division, or an emulated conversion.
  bool is_long(const ir::Node& node) const {
    const bool divides =
        node.kind == Kind::div && program_[node.args[1]].shape >= ir::Shape::column;
    const bool converts = node.kind == Kind::store && is_quantized_float(node.dtype) &&
                          node.shape == ir::Shape::element;
    return divides || (converts && schedule_.capability < kFp8EverywhereCapability);
  }

  // The terms of the column sums wait for all of a long sweep's other arithmetic.
  int64_t of_worker() const {
    constexpr int64_t kShortSweepNodes = 8;
    const int64_t strides = kStrideRegisters * (row_type(program_) == Type::offset ? 3 : 1);
    return kWorkerRegisters + (strides * std::ssize(program_.operands)) +
           std::max<int64_t>(std::ssize(schedule_.sweeps.back().body) - kShortSweepNodes, 0);
  }

  // A sweep's inputs turn into what it leaves for later, so it needs room for the larger of the
  // two.
  int64_t during(size_t sweep) const {
    const int64_t stretch = schedule_.stretch_chunks;
    int64_t waiting = 0;
    for (size_t later = sweep + 1; schedule_.loads_early && later < schedule_.sweeps.size();
         ++later) {
      waiting += schedule_.thread_chunks * (loads(later) + rounded_early(later));
    }
    int64_t working = (sweep > 0 ? late_chunks(program_, schedule_) : stretch) * loads(sweep);
    if (schedule_.staging != Staging::registers) {
      working = needs_whole_stretch(sweep) ? std::max(working, stretch * real_) : working;
      working += restored(sweep);
      // Ahead of a reduction, ptxas reads back a whole stretch at once.
      if (sweep > 0 && stretch > 1 && !schedule_.sweeps[sweep].reductions.empty()) {
        working += ((stretch - 1) * restored(sweep)) + kLateLoadRegisters;
      }
    }
    working += sweep > 0 && late_chunks(program_, schedule_) < stretch ? kLateLoadRegisters : 0;
    const bool has_moments =
        std::ranges::any_of(schedule_.sweeps[sweep].reductions,
                            [&](Value value) { return program_[value].kind == Kind::moments; });
    working += has_moments && stretch < schedule_.thread_chunks ? kMomentsRegisters : 0;
    // What is kept for a store waits beside the values whose groups are being scaled.
    const bool stores_groups = sweep + 1 == schedule_.sweeps.size() && !program_.groups().empty();
    const int64_t stores = std::ranges::count_if(program_.operands, [](const OperandType& type) {
      return type.is_output && type.is_per_element();
    });
    working += stores_groups ? (stores - 1) * stretch * real_ : 0;
    // Between a group's reductions, whole chunks of its further values wait too.
    working += std::max<int64_t>(std::ssize(program_.groups()) - 1, 0) * 3 * real_;
    return waiting + std::max(working + (schedule_.resident_chunks * held(sweep)),
                              schedule_.resident_chunks * held(sweep + 1));
  }

  // Each of these counts the registers for one chunk.

  int64_t loads(size_t sweep) const {
    std::set<size_t> operands;
    int64_t registers = 0;
    for (const Value value : schedule_.sweeps[sweep].body) {
      const ir::Node& node = program_[value];
      const bool is_load = node.kind == Kind::load && operands.insert(node.operand).second;
      if ((is_load || node.kind == Kind::lookup) && !is_known_before(value, sweep)) {
        const int64_t packed = chunk_registers(schedule_, node.dtype);
        // The two columns of a pair share their entries.
        registers += std::max(packed, loads_singly_ ? schedule_.chunk_columns : 0) /
                     (!is_load && shares_entries(node.pairing) ? 2 : 1);
      }
    }
    return registers;
  }

  // A row within a warp has no barrier, so ptxas widens and rounds columns during the shuffles.
  int64_t rounded_early(size_t sweep) const {
    int64_t registers = 0;
    for (const Value value : schedule_.sweeps[sweep].body) {
      const ir::Node& node = program_[value];
      if (node.kind == Kind::round && node.shape == ir::Shape::column) {
        registers += real_ - chunk_registers(schedule_, node.dtype);
      }
    }
    return schedule_.row_threads <= kWarpThreads ? registers : 0;
  }

  int64_t restored(size_t sweep) const {
    int64_t registers = 0;
    for (const Value value : schedule_.sweeps[sweep].restored) {
      registers += chunk_registers(schedule_, staged_dtype(program_, value));
    }
    return registers;
  }

  // By what sweeps before this one have made, and it or a later one needs.
  int64_t held(size_t sweep) const {
    std::set<Value> values;
    for (size_t later = sweep; later < schedule_.sweeps.size(); ++later) {
      const ir::Sweep& each = schedule_.sweeps[later];
      for (const auto* users : {&each.body, &each.reductions, &each.effects}) {
        for (const Value user : *users) {
          for (const Value arg : program_[user].args) {
            if (is_known_before(arg, sweep) && !is_known_before(user, sweep)) {
              values.insert(arg);
            }
          }
        }
      }
    }
    return std::ssize(values) * real_;
  }

  // Whether a chunk that stays in registers has the value when a sweep starts.
  bool is_known_before(Value value, size_t sweep) const {
    return std::ranges::any_of(
        std::span(schedule_.sweeps).first(sweep), [&](const ir::Sweep& each) {
          const bool keeps_all = schedule_.staging == Staging::registers;
          return std::ranges::binary_search(keeps_all ? each.body : each.saved, value);
        });
  }

  // Whether it looks at all of a stretch's reals before it is done with the first.
  bool needs_whole_stretch(size_t sweep) const {
    const ir::Sweep& each = schedule_.sweeps[sweep];
    const auto does = [&](Value value) {
      return program_[value].kind == Kind::moments || program_[value].shape == ir::Shape::group;
    };
    return std::ranges::any_of(each.body, does) || std::ranges::any_of(each.reductions, does);
  }

  bool shares_entries(const ir::Pairing& pairing) const {
    return pairing.distance == 1 || pairing.distance % schedule_.span() == 0;
  }

  const ir::Program& program_;
  const Schedule& schedule_;
  bool loads_singly_;  // Each element comes into a register of its own.
  int64_t real_;
};

// Through which warps and blocks combine their reductions: four reals each for moments, and one for
// any other.
int64_t exchange_bytes(const ir::Program& program, const Schedule& schedule) {
  int64_t reals = 0;
  for (const ir::Sweep& sweep : schedule.sweeps) {
    for (const Value value : sweep.reductions) {
      reals += program[value].kind == Kind::moments ? 4 : 1;
    }
    reals = round_up(reals, 4);
  }
  const int64_t sources =
      ceil_div(schedule.block_threads(), kWarpThreads) + schedule.cluster_blocks;
  return (schedule.is_persistent() ? 2 : 1) * sources * reals * size_of(program.arithmetic);
}

int64_t stage_bytes(const ir::Program& program, const Schedule& schedule) {
  int64_t bytes = 0;
  for (const Value value : schedule.kept) {
    const int64_t elements = schedule.block_rows * schedule.staged_columns();
    bytes += round_up(elements * size_of(staged_dtype(program, value)), kWidestAccess);
  }
  return bytes;
}

// The outputs' windows take the place of the inputs'.
int64_t all_window_bytes(const ir::Program& program, const Schedule& schedule, bool is_aligned) {
  int64_t inputs = 0;
  int64_t outputs = 0;
  for (const OperandType& type : program.operands) {
    (type.is_output ? outputs : inputs) += window_bytes(type, schedule, is_aligned);
  }
  return std::max(inputs, outputs);
}

// A worker has its whole next row on the way to the L2 cache.
int64_t loaded_bytes(const ir::Program& program, const Schedule& schedule) {
  const bool prefetches = schedule.is_persistent() && schedule.looped_chunks == 0;
  const int64_t columns =
      prefetches ? schedule.slice_columns
                 : std::min(schedule.slice_columns, schedule.stretch_chunks * schedule.span());
  std::set<size_t> operands;
  for (const ir::Sweep& sweep : schedule.sweeps) {
    for (const Value value : sweep.body) {
      if (program[value].kind == Kind::load && program[value].shape == ir::Shape::element) {
        operands.insert(program[value].operand);
      }
    }
    if (!operands.empty() && !schedule.loads_early && !prefetches) {
      break;
    }
  }
  int64_t bytes = 0;
  for (const size_t operand : operands) {
    bytes += schedule.block_rows * bytes_of(program.operands[operand].dtype, columns);
  }
  return bytes;
}

}  // namespace

Footprint footprint_of(const ir::Program& program, const Schedule& schedule, bool is_aligned) {
  const int64_t shared_limit = gpu_of(schedule.capability).shared_kib << 10;
  Footprint footprint{
      .shared_bytes = stage_bytes(program, schedule) + exchange_bytes(program, schedule),
      .loaded_bytes = loaded_bytes(program, schedule)};
  const int64_t windows = all_window_bytes(program, schedule, is_aligned);
  if (footprint.shared_bytes + (schedule.block_rows * windows) <= shared_limit) {
    footprint.window_bytes = windows;
    footprint.shared_bytes += schedule.block_rows * windows;
  }
  footprint.registers =
      RegisterEstimate(program, schedule,
                       !is_aligned && (footprint.window_bytes == 0 || program.has_pairs()))
          .total() +
      (is_aligned ? 0 : kWindowRegisters);
  footprint.resident_blocks =
      resident_blocks(schedule, footprint.registers, footprint.shared_bytes);
  return footprint;
}

int64_t resident_blocks(const Schedule& schedule, int64_t registers, int64_t shared_bytes) {
  if (registers > kMaxThreadRegisters) {
    return 0;
  }
  const Gpu& gpu = gpu_of(schedule.capability);
  const int64_t warps = kQuarters * (kQuarterRegisters / round_up(registers, kRegisterGranule));
  return std::min(
      {kMaxResidentBlocks,
       std::min(warps, gpu.warps) / ceil_div(schedule.block_threads(), kWarpThreads),
       ((gpu.shared_kib << 10) + kReservedSharedBytes) / (shared_bytes + kReservedSharedBytes)});
}

int64_t window_bytes(const OperandType& type, const Schedule& schedule, bool is_aligned) {
  const bool is_table = !type.is_output && type.has_extent();
  const int64_t bytes = is_aligned ? access_bytes(type, schedule.chunk_columns) : type.alignment();
  if (is_table || bytes >= access_bytes(type, schedule.wide_columns) ||
      type.row_bytes() < kLeastWindowedBytes) {
    return 0;
  }
  const int64_t columns =
      std::min(schedule.slice_columns, schedule.stretch_chunks * schedule.span());
  const int64_t elements =
      type.block.columns > 0 ? columns / type.block.columns * type.block.bytes : columns;
  return round_up(bytes_of(type.dtype, elements), kWidestAccess) + kWidestAccess;
}

int64_t late_chunks(const ir::Program& program, const Schedule& schedule) {
  const bool can_wait = schedule.staging == Staging::registers && !schedule.loads_early &&
                        !program.has_pairs() && program.largest_group() == 0;
  return can_wait ? ceil_div(schedule.stretch_chunks, 4) : schedule.stretch_chunks;
}

DType staged_dtype(const ir::Program& program, Value value) {
  const ir::Node& node = program[value];
  const bool is_narrow = node.kind == Kind::load || node.kind == Kind::round;
  return is_narrow ? real_type(node.dtype) : program.arithmetic;
}

int64_t partial_bytes(const ir::Program& program) {
  return std::ssize(program.all(Kind::column_sum)) * 2 * program.width *
         size_of(program.arithmetic);
}

}  // namespace nj::cuda
