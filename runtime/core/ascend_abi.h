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

// After those come these, for each operand that has an extent, in order.
struct ExtentParameters {
  int64_t count;
  int64_t stride;
  int64_t page_size;
  int64_t page_stride;
};

// A kernel with column sums ends with these. Its rows are `groups` equal ranges, each with a row of
// every sum, and each cut in `splits` slices. The workspace has a row of floats for each slice and
// sum; with one slice a group, it has them for each core instead.
struct SumParameters {
  void* workspace;
  int64_t groups;
  int64_t splits;
};

// Takes the same parameters, and adds up the slices of each group. It is not needed for one slice.
inline constexpr const char* kFinishName = "normjit_finish";

// The launch rule of a 310P kernel whose cores may share the data blocks of an output. When each
// has less than a data block of it, they add their values to it, so it must be cleared first.
// Without the rule, each core needs a data block's worth of neighbouring rows.
inline constexpr std::string_view kSharesDataBlocks = "shares_data_blocks";

static_assert(offsetof(OperandParameters, data) == 0);
static_assert(offsetof(OperandParameters, outer_stride) == 8);
static_assert(offsetof(OperandParameters, inner_stride) == 16);
static_assert(sizeof(OperandParameters) == 24);
static_assert(offsetof(LaunchParameters, outer) == 0);
static_assert(offsetof(LaunchParameters, inner) == 8);
static_assert(offsetof(LaunchParameters, eps) == 16);
static_assert(launch_parameter_bytes(1) == 24);
static_assert(offsetof(ExtentParameters, count) == 0);
static_assert(offsetof(ExtentParameters, stride) == 8);
static_assert(offsetof(ExtentParameters, page_size) == 16);
static_assert(offsetof(ExtentParameters, page_stride) == 24);
static_assert(offsetof(SumParameters, workspace) == 0);
static_assert(offsetof(SumParameters, groups) == 8);
static_assert(offsetof(SumParameters, splits) == 16);

}  // namespace nj::ascend
