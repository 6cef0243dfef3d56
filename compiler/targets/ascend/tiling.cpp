#include "compiler/targets/ascend/tiling.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "runtime/core/cann.h"
#include "runtime/core/error.h"
#include "runtime/core/numeric.h"

namespace nj::ascend {
namespace {

using cann::kDataBlockBytes;

constexpr int64_t kMaxRows = 248;  // One vector instruction covers a column of them all.
constexpr int64_t kMaxChunk = 16384;
// Below this, the copies are so short that a second read of the row costs less.
constexpr int64_t kMinStagedChunk = 512;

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
    width = ceil_div(width, kRepeatFloats);
    floats += tiling.rows * round_up(width, kDataBlockFloats);
  }
  return std::max(floats, kDataBlockFloats);
}

// The bytes that one copy of an operand brings or takes.
int64_t copy_bytes(const OperandType& spec, const ir::Program& program, const Tiling& tiling) {
  const int64_t rows = spec.layout == Layout::element ? tiling.rows : 1;
  const int64_t elements = spec.is_wide() ? rows * tiling.pitch : values_in_batch(program, tiling);
  return round_up(elements * size_of(spec.dtype), kDataBlockBytes);
}

Tiling untiled(const ir::Program& program, const Chip& chip, Residence residence) {
  Plan plan = make_plan(program, chip, residence);
  Scratch scratch = allocate_scratch(plan, residence);
  return {.residence = residence, .plan = std::move(plan), .scratch = std::move(scratch)};
}

}  // namespace

TileLayout layout_of(Storage storage, const ir::Program& program, const Tiling& tiling) {
  const int64_t values = round_up(values_in_batch(program, tiling), kDataBlockFloats);
  switch (storage) {
    case Storage::tile:
      return {tiling.rows * tiling.pitch, tiling.pitch, 1};
    case Storage::line:
      return {round_up(program.width, kDataBlockFloats), 0, 1};
    case Storage::values:
      return {values, 0, 1};
    case Storage::blocks:
      return {values * kDataBlockFloats, kDataBlockFloats, 0};
    case Storage::partials:
      return {partial_floats(tiling), 0, 1};
    case Storage::pending:
      break;
  }
  const auto chunks = static_cast<uint64_t>(ceil_div(program.width, tiling.chunk));
  return {static_cast<int64_t>(std::bit_width(chunks)) * kDataBlockFloats, kDataBlockFloats, 1};
}

// Operands share queues, because the queues of one direction may have only eight buffers. There
// are two buffers for each operand that a batch copies, so that two batches can be in flight; but
// past two operands, they take turns.
std::vector<Queue> queues_of(const ir::Program& program, const Chip& chip, const Tiling& tiling) {
  Queue inputs{"InputQueue", "inputs", 0, 0};
  Queue outputs{"OutputQueue", "outputs", 0, 0};
  Queue value_outputs{"OutputQueue", "value_outputs", 0, 0};
  for (const OperandType& spec : program.operands) {
    const int64_t bytes = copy_bytes(spec, program, tiling);
    if (spec.is_wide()) {
      Queue& queue = spec.is_output ? outputs : inputs;
      const bool each_batch =
          spec.layout == Layout::element || tiling.residence == Residence::streamed;
      queue.buffers = std::min<int64_t>(queue.buffers + (each_batch ? 2 : 0), 4);
      queue.bytes = std::max(queue.bytes, bytes);
    } else if (spec.is_output && chip.has_padded_copy) {
      value_outputs.buffers = 2;
      value_outputs.bytes = std::max(value_outputs.bytes, bytes);
    }
  }
  std::vector queues{inputs, outputs, value_outputs};
  std::erase_if(queues, [](const Queue& queue) { return queue.buffers == 0; });
  return queues;
}

std::vector<size_t> block_written_outputs(const ir::Program& program, const Chip& chip) {
  std::vector<size_t> outputs;
  for (size_t operand = 0; operand < program.operands.size(); ++operand) {
    const OperandType& type = program.operands[operand];
    if (type.is_output && !type.is_wide() && !chip.has_padded_copy) {
      outputs.push_back(operand);
    }
  }
  return outputs;
}

int64_t bytes_of(const ir::Program& program, const Chip& chip, const Tiling& tiling) {
  int64_t bytes = std::ssize(block_written_outputs(program, chip)) * 2 * kDataBlockBytes;
  for (const Queue& queue : queues_of(program, chip, tiling)) {
    bytes += queue.buffers * queue.bytes;
  }
  for (const Storage storage : tiling.scratch.buffers) {
    bytes += layout_of(storage, program, tiling).floats * size_of(DType::f32);
  }
  return bytes;
}

Tiling choose_tiling(const ir::Program& program, const Chip& chip, int64_t budget) {
  Tiling whole = untiled(program, chip, Residence::whole);
  whole.chunk = program.width;
  whole.pitch = round_up(program.width, pitch_unit(program));
  int64_t least_bytes = bytes_of(program, chip, whole);
  for (whole.rows = kMaxRows; whole.rows >= 1; --whole.rows) {
    if (bytes_of(program, chip, whole) <= budget) {
      return whole;
    }
  }

  const auto widest =
      static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(program.width - 1)));
  for (const Residence residence : {Residence::staged, Residence::streamed}) {
    Tiling tiling = untiled(program, chip, residence);
    const int64_t narrowest = residence == Residence::staged
                                  ? kMinStagedChunk
                                  : std::max(kRepeatFloats, program.largest_group());
    for (tiling.chunk = std::min(widest, kMaxChunk); tiling.chunk >= narrowest; tiling.chunk /= 2) {
      tiling.pitch = tiling.chunk;
      least_bytes = std::min(least_bytes, bytes_of(program, chip, tiling));
      if (least_bytes <= budget) {
        return tiling;
      }
    }
  }
  reject("buffer_bytes is {}, but this op needs at least {}", budget, least_bytes);
}

}  // namespace nj::ascend
