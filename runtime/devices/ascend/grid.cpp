#include "runtime/devices/ascend/grid.h"

#include <algorithm>
#include <utility>

#include "runtime/core/cann.h"
#include "runtime/core/numeric.h"
#include "runtime/devices/passes.h"

namespace nj::ascend {
namespace {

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
    if (spec.is_shared()) {
      changes = changes || buffer.inner_stride != 0;
      if (buffer.outer_stride != 0) {
        return false;
      }
    } else if (spec.is_output && spec.layout != Layout::element) {
      return false;  // Statistics would no longer lie side by side.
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
                               std::span<const OperandSpec> operands) {
  const int64_t rows = args.outer * args.inner;
  int64_t cores = rows;
  for (const OperandSpec& spec : operands) {
    if (spec.is_output && spec.row_bytes() < cann::kDataBlockBytes) {
      const bool dense =
          buffer_of(args, spec).inner_stride == spec.width && is_one_axis(args, spec);
      const int64_t rows_in_block = ceil_div(cann::kDataBlockBytes, spec.row_bytes());
      cores = std::min(cores, dense ? rows / rows_in_block : 1);
    }
  }
  return std::max<int64_t>(cores, 1);
}

}  // namespace nj::ascend
