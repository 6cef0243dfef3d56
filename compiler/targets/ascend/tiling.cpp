#include "compiler/targets/ascend/tiling.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <optional>
#include <utility>

#include "compiler/targets/ascend/lending.h"
#include "runtime/core/cann.h"
#include "runtime/core/error.h"
#include "runtime/core/numeric.h"

namespace nj::ascend {
namespace {

using cann::kDataBlockBytes;

constexpr int64_t kMaxRows = 248;  // One vector instruction covers a column of them all.
constexpr int64_t kMaxChunk = 16384;
// Below this, the copies are so short that it costs less to keep less.
constexpr int64_t kShortestGoodChunk = 512;
// With two buffers, the copy pipe works one batch ahead. More let each operand have two.
constexpr int64_t kFewestQueueBuffers = 2;
constexpr int64_t kMostQueueBuffers = 4;
// The rows whose statistics go in one copy, and the least budget that spares the room for that.
constexpr int64_t kGatheredRows = 64;
constexpr int64_t kGatheringBudget = 65536;

// The fewest columns that are whole data blocks in each operand's type.
int64_t pitch_unit(const ir::Program& program) {
  int64_t unit = kDataBlockFloats;
  for (const OperandType& spec : program.operands) {
    if (spec.is_wide()) {
      unit = std::max(unit, kDataBlockBytes / size_of(spec.dtype));
    }
  }
  return unit;
}

int64_t values_in_batch(const ir::Program& program, const Tiling& tiling) {
  const std::vector<int64_t> groups = program.groups();
  return tiling.rows * (groups.empty() ? 1 : tiling.chunk / groups.front());
}

int64_t partial_floats(const Tiling& tiling) {
  int64_t floats = 0;
  for (int64_t width = tiling.chunk; width > kRepeatFloats;) {
    width = ceil_div(width, kDataBlockFloats);
    floats += tiling.rows * round_up(width, kDataBlockFloats);
  }
  return std::max(floats, kDataBlockFloats);
}

// The bytes that one copy of an operand brings or takes.
int64_t copy_bytes(const OperandType& spec, const ir::Program& program, const Tiling& tiling) {
  const int64_t rows = spec.is_per_element() || spec.has_extent() ? tiling.rows : 1;
  const int64_t elements = spec.is_wide() ? rows * tiling.pitch : values_in_batch(program, tiling);
  return round_up(elements * size_of(spec.dtype), kDataBlockBytes);
}

class Search {
 public:
  Search(const ir::Program& program, const Chip& chip, Memory memory, int64_t budget)
      : program_(program), chip_(chip), memory_(memory), budget_(budget) {}

  std::optional<Tiling> whole_rows() {
    Tiling tiling = untiled(Residence::whole);
    tiling.chunk = program_.width;
    tiling.pitch = round_up(program_.width, pitch_unit(program_));
    for (tiling.rows = kMaxRows; tiling.rows > 1; --tiling.rows) {
      if (fits(tiling)) {
        return tiling;
      }
    }
    return fits_with_any_queues(tiling) ? std::optional(tiling) : std::nullopt;
  }

  std::optional<Tiling> chunks(Residence residence) {
    Tiling tiling = untiled(residence);
    const auto widest =
        static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(program_.width - 1)));
    const bool has_fallback = residence == Residence::staged ||
                              (residence == Residence::streamed &&
                               std::ranges::any_of(program_.operands, &OperandType::is_column_sum));
    const int64_t narrowest =
        has_fallback ? kShortestGoodChunk : std::max(kRepeatFloats, program_.largest_group());
    for (tiling.chunk = std::min(widest, kMaxChunk); tiling.chunk >= narrowest; tiling.chunk /= 2) {
      tiling.pitch = tiling.chunk;
      if (fits_with_any_queues(tiling)) {
        return tiling;
      }
    }
    return std::nullopt;
  }

  int64_t least_bytes() const { return least_bytes_; }

 private:
  Tiling untiled(Residence residence) const {
    Plan plan = make_plan(program_, chip_, memory_, residence);
    const bool is_padded =
        residence == Residence::whole && program_.width % pitch_unit(program_) != 0;
    // Spilled sums use the queues in the middle of a sweep.
    if (!is_padded && residence != Residence::spilled) {
      lend_queue_buffers(plan);
    }
    Scratch scratch = allocate_scratch(plan, residence);
    return {.memory = memory_,
            .residence = residence,
            .plan = std::move(plan),
            .scratch = std::move(scratch),
            .queue_buffers = kMostQueueBuffers,
            .gathers = budget_ >= kGatheringBudget};
  }

  bool fits(const Tiling& tiling) {
    const int64_t bytes = bytes_of(program_, chip_, tiling);
    least_bytes_ = std::min(least_bytes_, bytes);
    return bytes <= budget_;
  }

  // Leaves the tiling with the most buffers that fit.
  bool fits_with_any_queues(Tiling& tiling) {
    for (tiling.queue_buffers = kMostQueueBuffers; tiling.queue_buffers >= kFewestQueueBuffers;
         --tiling.queue_buffers) {
      if (fits(tiling)) {
        return true;
      }
    }
    return false;
  }

  const ir::Program& program_;
  const Chip& chip_;
  Memory memory_;
  int64_t budget_;
  int64_t least_bytes_ = std::numeric_limits<int64_t>::max();
};

}  // namespace

TileLayout layout_of(Storage storage, const ir::Program& program, const Tiling& tiling) {
  const int64_t values = round_up(values_in_batch(program, tiling), kDataBlockFloats);
  switch (storage) {
    case Storage::tile:
      return {tiling.rows * tiling.pitch, tiling.pitch, 1};
    case Storage::line:
      // A rotation's conditions are compared in whole repeats.
      return {round_up(program.width, program.has_pairs() ? kRepeatFloats : kDataBlockFloats), 0,
              1};
    case Storage::values:
      return {values, 0, 1};
    case Storage::blocks:
      return {values * kDataBlockFloats, kDataBlockFloats, 0};
    case Storage::partials:
      return {partial_floats(tiling), 0, 1};
    case Storage::incoming:
    case Storage::outgoing:
      return {0, tiling.pitch, 1};
    case Storage::pending:
      break;
  }
  const auto chunks = static_cast<uint64_t>(ceil_div(program.width, tiling.chunk));
  return {static_cast<int64_t>(std::bit_width(chunks)) * kDataBlockFloats, kDataBlockFloats, 1};
}

// Operands share queues, because the queues of one direction may have only eight buffers.
std::vector<Queue> queues_of(const ir::Program& program, const Chip& chip, const Tiling& tiling) {
  if (tiling.memory == Memory::local) {
    return {};
  }
  Queue inputs{"InputQueue", "inputs", 0, 0};
  Queue outputs{"OutputQueue", "outputs", 0, 0};
  for (const OperandType& spec : program.operands) {
    if (spec.is_wide()) {
      Queue& queue = spec.is_output ? outputs : inputs;
      queue.buffers += is_weight(spec) && keeps_rows(tiling.residence) ? 0 : 2;
      queue.bytes = std::max(queue.bytes, copy_bytes(spec, program, tiling));
    }
  }
  for (const auto& [queue, busy] : {std::pair(&inputs, tiling.plan.busy_inputs),
                                    std::pair(&outputs, tiling.plan.busy_outputs)}) {
    queue->buffers = std::max(std::min(queue->buffers, tiling.queue_buffers), busy);
  }

  Queue value_outputs{"OutputQueue", "value_outputs", 2, 0};
  for (const Sink& sink : sinks_of(program, chip, tiling)) {
    if (sink.kind == Sink::Kind::queue) {
      const int64_t bytes = copy_bytes(program.operands[sink.operand], program, tiling);
      value_outputs.bytes = std::max(value_outputs.bytes, bytes);
    }
  }
  std::vector queues{inputs, outputs, value_outputs};
  std::erase_if(queues, [](const Queue& queue) { return queue.bytes == 0; });
  return queues;
}

std::vector<Sink> sinks_of(const ir::Program& program, const Chip& chip, const Tiling& tiling) {
  std::vector<Sink> sinks;
  for (size_t operand = 0; operand < program.operands.size(); ++operand) {
    const OperandType& type = program.operands[operand];
    if (!type.is_output || type.is_wide() || tiling.memory == Memory::local) {
      continue;
    }
    const int64_t batches = kGatheredRows / tiling.rows;
    if (!chip.has_padded_copy) {
      sinks.push_back({.operand = operand, .kind = Sink::Kind::block_writer});
    } else if (tiling.gathers && batches > 1 && type.layout == Layout::row && !type.has_extent()) {
      sinks.push_back({.operand = operand,
                       .kind = Sink::Kind::gatherer,
                       .batches = batches,
                       .pitch = round_up(tiling.rows, kDataBlockBytes / size_of(type.dtype))});
    } else {
      sinks.push_back({.operand = operand, .kind = Sink::Kind::queue});
    }
  }
  return sinks;
}

int64_t scratch_bytes_of(const ir::Program& program, const Tiling& tiling) {
  int64_t floats = 0;
  for (const Storage storage : tiling.scratch.buffers) {
    floats += layout_of(storage, program, tiling).floats;
  }
  return std::max(floats * size_of(DType::f32), kDataBlockBytes);
}

int64_t bytes_of(const ir::Program& program, const Chip& chip, const Tiling& tiling) {
  int64_t bytes = scratch_bytes_of(program, tiling);
  for (const Queue& queue : queues_of(program, chip, tiling)) {
    bytes += queue.buffers * queue.bytes;
  }
  for (const Sink& sink : sinks_of(program, chip, tiling)) {
    bytes += sink.kind == Sink::Kind::block_writer
                 ? 2 * kDataBlockBytes
                 : sink.batches * sink.pitch * size_of(program.operands[sink.operand].dtype);
  }
  return bytes;
}

Tiling choose_tiling(const ir::Program& program, const Chip& chip, Memory memory, int64_t budget) {
  Search search(program, chip, memory, budget);
  std::optional<Tiling> tiling = search.whole_rows();
  for (const Residence residence : {Residence::staged, Residence::streamed, Residence::spilled}) {
    if (!tiling && !program.has_pairs()) {
      tiling = search.chunks(residence);
    }
  }
  if (!tiling) {
    reject("buffer_bytes is {}, but this op needs at least {}", budget, search.least_bytes());
  }
  return *tiling;
}

}  // namespace nj::ascend
