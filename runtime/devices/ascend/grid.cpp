#include "runtime/devices/ascend/grid.h"

#include <algorithm>
#include <utility>

#include "runtime/core/cann.h"
#include "runtime/core/numeric.h"
#include "runtime/devices/passes.h"

namespace nj::ascend {
namespace {

// 910B has 40 or 48 vector cores. A few slices keep at least 40 busy, and many divide evenly among
// either. Each slice costs a row of the workspace, so many are for launches with rows to spare.
constexpr int64_t kFewSlices = 40;
constexpr int64_t kManySlices = 240;
constexpr int64_t kRowsForManySlices = 16 * kManySlices;
constexpr int64_t kLargestSlotForManySlices = 256 << 10;

const normjit_buffer& buffer_of(const normjit_launch_args& args, const OperandSpec& spec) {
  return args.operands[index_of(spec.slot)];
}

// Whether the outer axis goes on where the inner one ends.
bool is_one_axis(const normjit_launch_args& args, const OperandSpec& spec) {
  const normjit_buffer& buffer = buffer_of(args, spec);
  return args.outer == 1 || buffer.outer_stride == args.inner * buffer.inner_stride;
}

// Whether the weights change along the inner axis only, as one for each head does.
bool is_better_swapped(const normjit_launch_args& args, std::span<const OperandSpec> operands) {
  bool changes = false;
  for (const OperandSpec& spec : operands) {
    const normjit_buffer& buffer = buffer_of(args, spec);
    if (spec.is_shared() && !spec.is_output) {
      changes = changes || buffer.inner_stride != 0;
      if (buffer.outer_stride != 0) {
        return false;
      }
    } else if (spec.is_output && spec.layout != Layout::element) {
      return false;  // Statistics would no longer lie side by side, and sums would change order.
    }
  }
  return changes;
}

}  // namespace

normjit_launch_args arrange_rows(const normjit_launch_args& args,
                                 std::span<const OperandSpec> operands) {
  normjit_launch_args arranged = args;
  // The stride of an axis with one row has not been validated, and may be anything.
  for (normjit_buffer& buffer : arranged.operands) {
    buffer.outer_stride = args.outer == 1 ? 0 : buffer.outer_stride;
    buffer.inner_stride = args.inner == 1 ? 0 : buffer.inner_stride;
  }
  if (sums_one_axis(operands)) {
    return arranged;
  }
  if (arranged.inner == 1) {
    swap_axes(arranged);
  }
  if (std::ranges::all_of(operands,
                          [&](const OperandSpec& spec) { return is_one_axis(arranged, spec); })) {
    arranged.inner *= std::exchange(arranged.outer, 1);
  } else if (is_better_swapped(arranged, operands)) {
    swap_axes(arranged);
  }
  return arranged;
}

int64_t cores_for_block_stores(const normjit_launch_args& args,
                               std::span<const OperandSpec> operands, bool share_blocks) {
  const int64_t rows = args.outer * args.inner;
  int64_t cores = rows;
  for (const OperandSpec& spec : operands) {
    if (spec.is_output && spec.row_bytes() < cann::kDataBlockBytes) {
      const bool dense =
          buffer_of(args, spec).inner_stride == spec.width && is_one_axis(args, spec);
      const int64_t least_rows =
          share_blocks ? 1 : ceil_div(cann::kDataBlockBytes, spec.row_bytes());
      cores = std::min(cores, dense ? rows / least_rows : 1);
    }
  }
  return std::max<int64_t>(cores, 1);
}

bool shares_data_blocks(const OperandSpec& spec, int64_t rows, int64_t cores) {
  return spec.is_output && cores > 1 && rows / cores * spec.row_bytes() < cann::kDataBlockBytes;
}

Slicing::Slicing(std::span<const OperandSpec> operands) : keeps_outer_(sums_one_axis(operands)) {
  for (const OperandSpec& spec : operands) {
    slot_bytes_ += spec.is_column_sum() ? spec.width * size_of(DType::f32) : 0;
  }
}

int64_t Slicing::slots(int64_t rows) const {
  const bool has_many = rows >= kRowsForManySlices && slot_bytes_ <= kLargestSlotForManySlices;
  return has_many ? kManySlices : std::min(rows, kFewSlices);
}

size_t Slicing::workspace_size(int64_t rows) const {
  return static_cast<size_t>(slots(rows) * slot_bytes_);
}

SumParameters Slicing::parameters(const normjit_launch_args& args) const {
  const int64_t rows = args.outer * args.inner;
  const int64_t groups = keeps_outer_ ? args.outer : 1;
  return {.workspace = args.workspace,
          .groups = groups,
          .splits = rows == 0 ? 0 : std::max<int64_t>(slots(rows) / groups, 1)};
}

}  // namespace nj::ascend
