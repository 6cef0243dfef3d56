// The vector unit's conversions: nearest even, overflow to infinity, int8 saturating.
#pragma once

#include <cstddef>
#include <span>

#include "tests/support/ascend/include/npu_machine.h"

namespace npu {

/// 32-bit integers pass as the float with their bits. Other integers but int8 are refused.
void decode(Type type, const std::byte* from, std::span<float> to);
void encode(Type type, std::span<const float> from, std::byte* to);

/// What 310P makes of results: infinity becomes the type's largest number, and NaN becomes 0.
void saturate(Type type, std::span<float> values);

}  // namespace npu
