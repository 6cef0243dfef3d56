// The contract between generated Ascend kernels and their launcher. Kernels in released bundles
// have these offsets built in, so this header includes nothing of normjit's.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace nj::ascend {

inline constexpr const char* kEntryName = "normjit_kernel";

// The entry's parameters lie end to end: these for each of the artifact's operands, in order, and
// then the LaunchParameters.
struct OperandParameters {
  const void* data;
  int64_t outer_stride;  // In elements.
  int64_t inner_stride;
};

struct LaunchParameters {
  int64_t outer;
  int64_t inner;
  // One for each norm. The parameters end with the 8 bytes that hold the last, or the first.
  std::array<float, 4> eps;
};

// The launch rule that counts them; one, if it is absent.
inline constexpr std::string_view kEpsCount = "eps_count";

constexpr size_t launch_parameter_bytes(size_t eps_count) {
  return offsetof(LaunchParameters, eps) + (eps_count > 2 ? 16 : 8);
}

static_assert(offsetof(OperandParameters, data) == 0);
static_assert(offsetof(OperandParameters, outer_stride) == 8);
static_assert(offsetof(OperandParameters, inner_stride) == 16);
static_assert(sizeof(OperandParameters) == 24);
static_assert(offsetof(LaunchParameters, outer) == 0);
static_assert(offsetof(LaunchParameters, inner) == 8);
static_assert(offsetof(LaunchParameters, eps) == 16);
static_assert(launch_parameter_bytes(1) == 24);

}  // namespace nj::ascend
