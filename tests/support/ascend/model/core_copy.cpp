// Data movement: the two copy pipes, and the scalar pipe's single elements.
#include <cstring>

#include "tests/support/ascend/model/core.h"

namespace npu {
namespace {

constexpr Int kMaxRows = 4095;
constexpr Int kMaxRowBytes = 2097151;

/// DataCopyPad fills the rest of a row's last block with the row's first element.
void fill_last_block(std::byte* row, Int bytes, Int element_size) {
  for (Int offset = bytes; offset < whole_blocks(bytes); offset += element_size) {
    std::memcpy(row + offset, row, element_size);
  }
}

}  // namespace

void Core::check_copy(const Copy& copy) {
  const Int element_size = size_of(copy.local.type);
  check_operand(copy.local, kBlockBytes);
  require(copy.global % element_size == 0, "misaligned copy: a global address inside an element");

  const Position position = held(copy.local).position;
  if (copy.pipe == Pipe::load) {
    require(position == Position::VECIN, "a copy from global memory goes to VECIN");
  } else {
    require(position == Position::VECOUT, "a copy to global memory comes from VECOUT");
  }

  if (copy.padded) {
    require(chip_ != Chip::ascend310p, "310P has no DataCopyPad");
    require(copy.rows >= 1 && copy.rows <= kMaxRows, "blockCount is not in 1 to 4095");
    require(copy.row_bytes >= 1 && copy.row_bytes <= kMaxRowBytes, "blockLen is out of range");
    require(copy.row_bytes % element_size == 0, "blockLen is not a whole number of elements");
  } else {
    require(copy.row_bytes >= kBlockBytes, "DataCopy of less than a block");
  }
}

void Core::copy(const Copy& copy) {
  check_copy(copy);
  ++(copy.pipe == Pipe::load ? work_.loads : work_.stores);
  const Accessor accessor{index_, ordering_, ordering_.issue(copy.pipe)};
  // DataCopy drops a partial block without a word.
  const Int bytes = copy.padded ? copy.row_bytes : copy.row_bytes / kBlockBytes * kBlockBytes;
  const Int local_pitch = whole_blocks(bytes) + copy.local_gap * kBlockBytes;

  for (Int row = 0; row < copy.rows; ++row) {
    const Address global = copy.global + row * (bytes + copy.global_gap);
    const Int local = locate(copy.local, row * local_pitch, whole_blocks(bytes));
    if (copy.pipe == Pipe::load) {
      std::byte* to = unified_.write(accessor.instruction, local, whole_blocks(bytes));
      memory_.read(accessor, global, to, bytes);
      fill_last_block(to, bytes, size_of(copy.local.type));
    } else if (adds_atomically_) {
      memory_.add(accessor, global, unified_.read(accessor.instruction, local, bytes), bytes);
    } else {
      memory_.write(accessor, global, unified_.read(accessor.instruction, local, bytes), bytes);
    }
  }
}

void Core::get_local(const Local& element, void* value) {
  const Int size = size_of(element.type);
  check_operand(element, size);
  const Stamp stamp = ordering_.issue(Pipe::scalar);
  std::memcpy(value, unified_.read(stamp, locate(element, 0, size), size), size);
}

void Core::set_local(const Local& element, const void* value) {
  const Int size = size_of(element.type);
  check_operand(element, size);
  const Stamp stamp = ordering_.issue(Pipe::scalar);
  std::memcpy(unified_.write(stamp, locate(element, 0, size), size), value, size);
}

void Core::get_global(Address address, Type type, void* value) {
  require(address % size_of(type) == 0, "misaligned scalar read of global memory");
  memory_.read({index_, ordering_, ordering_.issue(Pipe::scalar)}, address, value, size_of(type));
}

}  // namespace npu
