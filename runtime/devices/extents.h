// The further axes of a launch's operands, from normjit_extent to what kernels take.
#pragma once

#include <limits>

#include "runtime/core/operand.h"

namespace nj {

// Null if the launch gives none for the slot.
const normjit_extent* find_extent(const normjit_launch_args& args, Operand slot);

// Of an arranged operand that the launch gives none for. Its stride is in rows.
normjit_extent usual_extent(const OperandSpec& spec, int64_t rows);

// The one that a validated launch gives, or the usual one.
normjit_extent extent_of(const OperandSpec& spec, const normjit_launch_args& args);

// The same as a target's KernelArguments has it, where an element is `unit` long.
template <typename Extent>
Extent kernel_extent(const OperandSpec& spec, const normjit_launch_args& args, int64_t unit) {
  const normjit_extent given = extent_of(spec, args);
  const int64_t page_size = std::max<int64_t>(given.page_size, 1);
  // The stride of an axis of one index may be anything.
  const auto in_use = [&](int64_t count, int64_t stride) { return count > 1 ? stride * unit : 0; };
  Extent extent{
      .count = given.count,
      .stride = in_use(given.page_size > 0 ? page_size : given.count, given.stride),
      .page_size = page_size,
      .page_reciprocal = std::numeric_limits<uint64_t>::max() / static_cast<uint64_t>(page_size),
      .page_stride =
          in_use(given.count / page_size, given.page_size > 0 ? given.page_stride : given.stride)};
  if (spec.is_arranged()) {
    extent.stride = in_use(spec.runs(), given.stride) * spec.run_scales();
  }
  return extent;
}

}  // namespace nj
