// What the generator knows about each Ascend chip.
#pragma once

#include <cstdint>
#include <string_view>

#include "compiler/ir/program.h"

namespace nj::ascend {

inline constexpr int64_t kDataBlockFloats = 8;
inline constexpr int64_t kRepeatFloats = 64;

struct Chip {
  std::string_view name;
  std::string_view task_type;
  int64_t buffer_bytes;  // The part of the Unified Buffer that a kernel may use.
  bool has_bf16;
  bool has_padded_copy;  // Without DataCopyPad, copies move whole data blocks only.
};

const Chip& chip_for(std::string_view arch);

// Fails with NORMJIT_UNSUPPORTED, naming the cause, if the chip cannot compute the program.
void check_supported(const ir::Program& program, const Chip& chip);

}  // namespace nj::ascend
