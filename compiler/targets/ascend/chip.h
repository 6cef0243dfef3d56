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
  int64_t buffer_bytes;   // The part of the Unified Buffer that a kernel may use.
  bool has_vector_cores;  // Otherwise vector kernels run on the AI cores.
  bool has_bf16;
  bool has_padded_copy;  // Without DataCopyPad, copies move whole data blocks only.
  bool has_root_of_zero;
  bool saturates;  // It gives the largest number for an infinity, and zero for a NaN.
};

const Chip& chip_for(std::string_view arch);

// Fails with NORMJIT_UNSUPPORTED, naming the cause, if the chip cannot compute the program.
void check_supported(const ir::Program& program, const Chip& chip);

}  // namespace nj::ascend
