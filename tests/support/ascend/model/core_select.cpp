// The vector instructions that move or test 32-bit elements without computing on them.
#include <cstring>

#include "tests/support/ascend/model/core.h"

namespace npu {
namespace {

constexpr Int kByteBits = 8;
constexpr Int kRepeatWords = 64;

}  // namespace

template <typename T>
std::vector<T> Core::read_elements(Stamp stamp, const Local& tensor, Int count) {
  check_operand(tensor, kBlockBytes);
  require(size_of(tensor.type) == sizeof(T), "this type is outside the modelled subset");
  const Int bytes = count * size_of(tensor.type);
  std::vector<T> elements(count);
  std::memcpy(elements.data(), unified_.read(stamp, locate(tensor, 0, bytes), bytes), bytes);
  return elements;
}

template <typename T>
void Core::write_elements(Stamp stamp, const Local& tensor, const std::vector<T>& elements) {
  check_operand(tensor, kBlockBytes);
  require(size_of(tensor.type) == sizeof(T), "this type is outside the modelled subset");
  const Int bytes = std::ssize(elements) * size_of(tensor.type);
  std::memcpy(unified_.write(stamp, locate(tensor, 0, bytes), bytes), elements.data(), bytes);
}

void Core::pick(const Local& dst, const Local& source, const Local& offsets, Int count) {
  constexpr Int kSize = sizeof(uint32_t);
  check_operand(source, kBlockBytes);
  const Stamp stamp = ordering_.issue(Pipe::vector);
  work_.vector_cycles += (count + kGatheredInCycle - 1) / kGatheredInCycle;
  const Int written = locate(dst, 0, count * kSize);
  std::vector elements = read_elements<uint32_t>(stamp, offsets, count);
  for (uint32_t& element : elements) {
    require(element % kSize == 0, "misaligned offset of Gather");
    const Int address = locate(source, element, kSize);
    require(address < written || address >= written + count * kSize,
            "operands overlap: Gather into its source");
    std::memcpy(&element, unified_.read(stamp, address, kSize), kSize);
  }
  write_elements(stamp, dst, elements);
}

void Core::shift_right(const Local& dst, const Local& source, Int bits, Int count) {
  require(chip_ != Chip::ascend310p, "310P has no ShiftRight");
  require(bits >= 0 && bits < 32, "the shift is out of range");
  const Stamp stamp = ordering_.issue(Pipe::vector);
  work_.vector_cycles += repeats_for(count, dst.type);
  std::vector elements = read_elements<int32_t>(stamp, source, count);
  for (int32_t& element : elements) {
    element >>= static_cast<int>(bits);
  }
  write_elements(stamp, dst, elements);
}

void Core::mark_equal(const Local& marks, const Local& source, Int value, Int count) {
  require(chip_ != Chip::ascend310p, "310P compares no integers");
  require(count > 0 && count % kRepeatWords == 0, "CompareScalar takes whole repeats");
  const Stamp stamp = ordering_.issue(Pipe::vector);
  work_.vector_cycles += repeats_for(count, source.type);
  const std::vector elements = read_elements<int32_t>(stamp, source, count);
  std::vector<uint8_t> bits(count / kByteBits);
  for (Int index = 0; index < count; ++index) {
    bits[index / kByteBits] |= (elements[index] == value ? 1 : 0) << (index % kByteBits);
  }
  write_elements(stamp, marks, bits);
}

void Core::choose(const Local& dst, const Local& marks, const Local& marked, const Local& others,
                  Int count) {
  const Stamp stamp = ordering_.issue(Pipe::vector);
  work_.vector_cycles += repeats_for(count, dst.type);
  const std::vector bits =
      read_elements<uint8_t>(stamp, marks, (count + kByteBits - 1) / kByteBits);
  const std::vector chosen = read_elements<uint32_t>(stamp, marked, count);
  std::vector elements = read_elements<uint32_t>(stamp, others, count);
  for (Int index = 0; index < count; ++index) {
    if ((bits[index / kByteBits] >> (index % kByteBits)) % 2 == 1) {
      elements[index] = chosen[index];
    }
  }
  write_elements(stamp, dst, elements);
}

}  // namespace npu
