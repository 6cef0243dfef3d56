// The contract between generated Ascend kernels and their launcher. Kernels in released bundles
// have these offsets built in, so this header includes nothing of normjit's.
#pragma once

#include <cstddef>
#include <cstdint>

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
  float eps;
  uint32_t padding;  // Zero.
};

static_assert(offsetof(OperandParameters, data) == 0);
static_assert(offsetof(OperandParameters, outer_stride) == 8);
static_assert(offsetof(OperandParameters, inner_stride) == 16);
static_assert(sizeof(OperandParameters) == 24);
static_assert(offsetof(LaunchParameters, outer) == 0);
static_assert(offsetof(LaunchParameters, inner) == 8);
static_assert(offsetof(LaunchParameters, eps) == 16);
static_assert(sizeof(LaunchParameters) == 24);

}  // namespace nj::ascend
