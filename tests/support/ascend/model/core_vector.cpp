// The vector pipe. Half is computed in float and rounded once, which gives the same result.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>

#include "tests/support/ascend/model/core.h"
#include "tests/support/ascend/model/numbers.h"

namespace npu {
namespace {

constexpr Int kMaxReductionStride = 65535;

Int lanes_of(Type type) {
  return kRepeatBlocks * kBlockBytes / size_of(type);
}

void check_range(const char* name, Int value, Int low, Int high) {
  if (value < low || value > high) {
    violate("{} {} is out of range: {} to {}", name, value, low, high);
  }
}

void check_arithmetic_type(Type type) {
  if (type != Type::f16 && type != Type::f32) {
    violate("the vector unit has no {} arithmetic", type == Type::bf16 ? "bf16" : "such integer");
  }
}

/// Huawei lists the roots of zero and of negative numbers for 910B alone.
void check_roots(Chip chip, Opcode opcode, std::span<const float> values) {
  if (chip == Chip::ascend310p && (opcode == Opcode::sqrt || opcode == Opcode::rsqrt) &&
      std::ranges::any_of(values, [](float value) { return value <= 0; })) {
    violate("on 310P, Sqrt and Rsqrt of a value that is not positive are unspecified");
  }
}

/// The real Rsqrt misses an accuracy of 1e-3, so this keeps nine bits.
float coarse_rsqrt(float value) {
  return std::bit_cast<float>(std::bit_cast<uint32_t>(1 / std::sqrt(value)) & 0xFFFF8000U);
}

float larger(float a, float b) {
  return a > b || std::isnan(a) ? a : b;
}

template <typename Function>
void apply(std::span<float> first, std::span<const float> second, Function function) {
  std::ranges::transform(first, second, first.begin(), function);
}

/// Leaves the result in `first`.
void compute(Opcode opcode, std::span<float> first, std::span<const float> second) {
  switch (opcode) {
    case Opcode::add:
      apply(first, second, std::plus{});
      break;
    case Opcode::sub:
      apply(first, second, std::minus{});
      break;
    case Opcode::mul:
      apply(first, second, std::multiplies{});
      break;
    case Opcode::div:
      apply(first, second, std::divides{});
      break;
    case Opcode::max:
      apply(first, second, [](float a, float b) { return larger(a, b); });
      break;
    case Opcode::min:
      apply(first, second, [](float a, float b) { return -larger(-a, -b); });
      break;
    case Opcode::abs:
      apply(first, first, [](float a, float) { return std::abs(a); });
      break;
    case Opcode::exp:
      apply(first, first, [](float a, float) { return std::exp(a); });
      break;
    case Opcode::sqrt:
      apply(first, first, [](float a, float) { return std::sqrt(a); });
      break;
    case Opcode::rsqrt:
      apply(first, first, [](float a, float) { return coarse_rsqrt(a); });
      break;
    case Opcode::duplicate:
      std::ranges::copy(second, first.begin());
      break;
    case Opcode::cast:
      break;
  }
}

/// Whether each repeat adds to what the one before wrote, which only the second operand may do.
bool accumulates(const Instruction& instruction) {
  const Strided& dst = instruction.dst;
  const Strided& second = instruction.sources[1];
  return instruction.opcode == Opcode::add && instruction.source_count == 2 &&
         dst.repeat_stride == 0 && second.repeat_stride == 0 &&
         dst.tensor.buffer == second.tensor.buffer && dst.tensor.offset == second.tensor.offset;
}

/// The bytes from an operand's first element in a repeat to the end of its last.
struct Reach {
  Int begin;
  Int end;
};

Reach reach_of(const Strided& operand, Int repeat, Int elements) {
  const Int begin = operand.tensor.offset + repeat * operand.repeat_stride * kBlockBytes;
  const Int last = elements * size_of(operand.tensor.type) - 1;
  const Int to_last_block = last / kBlockBytes * operand.block_stride * kBlockBytes;
  return {begin, begin + to_last_block + last % kBlockBytes + 1};
}

void check_overlap(const Strided& dst, const Strided& source, Int repeat, Int elements) {
  const Reach written = reach_of(dst, repeat, elements);
  const Reach read = reach_of(source, repeat, elements);
  const bool apart = dst.tensor.buffer != source.tensor.buffer || written.end <= read.begin ||
                     read.end <= written.begin;
  if (!apart && (written.begin != read.begin || written.end != read.end)) {
    violate("operands overlap in part: they must coincide or be disjoint");
  }
}

/// Calls `visit(byte offset, first element, elements)` for each contiguous run of one repeat.
template <typename Visit>
void for_each_run(const Strided& operand, Int repeat, Int elements, Visit visit) {
  const Int length =
      operand.block_stride == 1 ? elements : kBlockBytes / size_of(operand.tensor.type);
  Int offset = repeat * operand.repeat_stride * kBlockBytes;
  for (Int first = 0; first < elements; first += length) {
    visit(offset, first, std::min(length, elements - first));
    offset += operand.block_stride * kBlockBytes;
  }
}

}  // namespace

void Core::gather(Stamp stamp, const Strided& operand, Int repeat, std::span<float> values) {
  const Type type = operand.tensor.type;
  for_each_run(operand, repeat, std::ssize(values), [&](Int offset, Int first, Int count) {
    const Int bytes = count * size_of(type);
    decode(type, unified_.read(stamp, locate(operand.tensor, offset, bytes), bytes),
           values.subspan(first, count));
  });
}

void Core::scatter(Stamp stamp, const Strided& operand, Int repeat, std::span<const float> values) {
  const Type type = operand.tensor.type;
  for_each_run(operand, repeat, std::ssize(values), [&](Int offset, Int first, Int count) {
    const Int bytes = count * size_of(type);
    encode(type, values.subspan(first, count),
           unified_.write(stamp, locate(operand.tensor, offset, bytes), bytes));
  });
}

void Core::finish_results(Type type, std::span<float> values) const {
  if (chip_ == Chip::ascend310p) {
    saturate(type, values);
  }
}

/// Adds neighbours, then neighbouring sums, as the hardware does within a repeat.
float Core::tree_sum(Type type, std::span<float> values) const {
  for (size_t count = values.size(); count > 1; count = (count + 1) / 2) {
    for (size_t index = 0; index < count; index += 2) {
      values[index / 2] = index + 1 < count ? values[index] + values[index + 1] : values[index];
    }
    const std::span sums = values.first((count + 1) / 2);
    finish_results(type, sums);
    if (type == Type::f16) {
      std::array<std::byte, kRepeatBlocks * kBlockBytes> rounded{};
      encode(type, sums, rounded.data());
      decode(type, rounded.data(), sums);
    }
  }
  return values[0];
}

void Core::check_cast(Type from, Type to, RoundMode round) const {
  const bool widening = to == Type::f32 && (from == Type::f16 || from == Type::bf16);
  const bool one_step_down =
      (from == Type::f32 && to == Type::f16) || (from == Type::f16 && to == Type::i8);
  const bool to_bfloat = from == Type::f32 && to == Type::bf16;
  const bool exists = round == RoundMode::CAST_NONE
                          ? widening || one_step_down
                          : chip_ == Chip::ascend910b && (one_step_down || to_bfloat);
  if (!exists) {
    violate("this chip has no Cast between these types with this round mode");
  }
}

void Core::check_instruction(const Instruction& instruction) const {
  const Type type = instruction.dst.tensor.type;
  check_operand(instruction.dst.tensor, kBlockBytes);
  for (const Strided& source : std::span(instruction.sources, instruction.source_count)) {
    check_operand(source.tensor, kBlockBytes);
  }
  if (instruction.opcode == Opcode::cast) {
    check_cast(instruction.sources[0].tensor.type, type, instruction.round);
  } else if (instruction.opcode != Opcode::duplicate || type == Type::i8) {
    check_arithmetic_type(type);
  }
  if (instruction.counted) {
    check_range("count", instruction.elements, 1, usable_buffer_bytes(chip_));
  } else {
    check_range("mask", instruction.elements, 1, lanes_of(type));
    check_range("repeat", instruction.repeats, 1, kMaxRepeats);
  }
}

void Core::execute(const Instruction& instruction) {
  check_instruction(instruction);
  const Stamp stamp = ordering_.issue(Pipe::vector);
  const auto count = static_cast<size_t>(instruction.elements);
  first_.resize(std::max(first_.size(), count));
  second_.resize(first_.size());
  const std::array values{std::span(first_).first(count), std::span(second_).first(count)};
  if (instruction.scalar != nullptr) {
    float scalar = 0;
    decode(instruction.dst.tensor.type, static_cast<const std::byte*>(instruction.scalar),
           {&scalar, 1});
    std::ranges::fill(values[1], scalar);
  }

  work_.vector_cycles += cycles_of(instruction);
  const bool carries_sum = accumulates(instruction);
  for (Int repeat = 0; repeat < instruction.repeats; ++repeat) {
    const int sources = carries_sum && repeat > 0 ? 1 : instruction.source_count;
    for (int index = 0; index < sources; ++index) {
      check_overlap(instruction.dst, instruction.sources[index], repeat, instruction.elements);
      gather(stamp, instruction.sources[index], repeat, values[index]);
    }
    check_roots(chip_, instruction.opcode, values[0]);
    compute(instruction.opcode, values[0], values[1]);
    if (instruction.opcode != Opcode::duplicate) {
      finish_results(instruction.dst.tensor.type, values[0]);
    }
    if (carries_sum && repeat + 1 < instruction.repeats) {
      require(instruction.dst.tensor.type == Type::f32, "only sums of floats are modelled");
      std::ranges::copy(values[0], values[1].begin());
    } else {
      scatter(stamp, instruction.dst, repeat, values[0]);
    }
  }
}

void Core::reduce(const Reduction& reduction) {
  const Type type = reduction.dst.type;
  const bool with_index = reduction.opcode == Opcode::max;
  const Int group = reduction.of_blocks ? kBlockBytes / size_of(type) : reduction.mask;
  const Int per_repeat = reduction.of_blocks ? kRepeatBlocks : 1;
  const Int result_bytes = (with_index ? 2 : per_repeat) * size_of(type);
  check_arithmetic_type(type);
  check_operand(reduction.dst, result_bytes);
  check_operand(reduction.source.tensor, kBlockBytes);
  check_range("mask", reduction.mask, 1, lanes_of(type));
  check_range("repeat", reduction.repeats, 1, kMaxRepeats);
  check_range("dstRepStride", reduction.dst_stride, 0, kMaxReductionStride);
  check_range("srcBlkStride", reduction.source.block_stride, 0, kMaxReductionStride);
  check_range("srcRepStride", reduction.source.repeat_stride, 0, kMaxReductionStride);

  const Stamp stamp = ordering_.issue(Pipe::vector);
  work_.vector_cycles += cycles_of(reduction);
  std::vector<float> values(reduction.mask);
  // A block with no element in the mask has no result.
  std::vector<float> results((reduction.mask + group - 1) / group);
  const Int bytes = with_index ? result_bytes : std::ssize(results) * size_of(type);
  for (Int repeat = 0; repeat < reduction.repeats; ++repeat) {
    const Int offset = repeat * reduction.dst_stride * result_bytes;
    const Reach read = reach_of(reduction.source, repeat, reduction.mask);
    const Int written = reduction.dst.offset + offset;
    require(reduction.dst.buffer != reduction.source.tensor.buffer || written < read.begin ||
                written >= read.end,
            "operands overlap in part: a reduction writes into its source");

    gather(stamp, reduction.source, repeat, values);
    for (Int first = 0; first < reduction.mask; first += group) {
      const auto some = std::span(values).subspan(first, std::min(group, reduction.mask - first));
      results[first / group] = with_index
                                   ? std::accumulate(some.begin(), some.end(), some[0], larger)
                                   : tree_sum(type, some);
    }
    finish_results(type, results);
    std::byte* to = unified_.write(stamp, locate(reduction.dst, offset, bytes), bytes);
    encode(type, results, to);
    if (with_index) {
      const Int index = std::ranges::find(values, results[0]) - values.begin();
      std::memcpy(to + size_of(type), &index, size_of(type));
    }
  }
}

void Core::broadcast(const Strided& dst, const Local& source, Int repeats) {
  check_operand(dst.tensor, kBlockBytes);
  check_operand(source, kBlockBytes);
  check_range("repeat", repeats, 1, kMaxRepeats);
  require(source.type != Type::i8, "Brcb has no int8 form");
  require(dst.block_stride != 0, "Brcb with a dstBlkStride of 0");
  const Reach read = reach_of({source}, 0, repeats * kRepeatBlocks);
  require(dst.tensor.buffer != source.buffer || read.end <= dst.tensor.offset ||
              reach_of(dst, repeats - 1, lanes_of(source.type)).end <= read.begin,
          "operands overlap: Brcb into its source");

  const Stamp stamp = ordering_.issue(Pipe::vector);
  work_.vector_cycles += repeats;
  std::vector<float> values(repeats * kRepeatBlocks);
  gather(stamp, {source}, 0, values);
  std::vector<float> blocks(lanes_of(source.type));
  const Int per_block = kBlockBytes / size_of(source.type);
  for (Int repeat = 0; repeat < repeats; ++repeat) {
    for (Int lane = 0; lane < std::ssize(blocks); ++lane) {
      blocks[lane] = values[repeat * kRepeatBlocks + lane / per_block];
    }
    scatter(stamp, dst, repeat, blocks);
  }
}

}  // namespace npu
