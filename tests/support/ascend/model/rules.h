// The limits that the model enforces, and how it reports a broken one. They are written out here,
// apart from the generator's, so that a wrong figure on one side shows.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

#include "tests/support/ascend/include/npu_machine.h"

namespace npu {

constexpr Int kBlockBytes = 32;
constexpr Int kRepeatBlocks = 8;
constexpr Int kMaxRepeats = 255;

constexpr Int usable_buffer_bytes(Chip chip) {
  return chip == Chip::ascend910b ? 188160 : 253952;
}

constexpr Int size_of(Type type) {
  if (type == Type::i8 || type == Type::u8) {
    return 1;
  }
  if (type == Type::i16 || type == Type::f16 || type == Type::bf16) {
    return 2;
  }
  return type == Type::i64 ? 8 : 4;
}

constexpr Int whole_blocks(Int bytes) {
  return (bytes + kBlockBytes - 1) / kBlockBytes * kBlockBytes;
}

/// A kernel did something that the hardware forbids or leaves undefined.
class Violation : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <typename... Args>
[[noreturn]] void violate(fmt::format_string<Args...> format, Args&&... args) {
  throw Violation(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace npu
