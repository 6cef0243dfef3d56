#include "runtime/operators/copy.h"

#include <cstring>
#include <vector>

#include "runtime/core/error.h"
#include "runtime/devices/block_copy.h"
#include "runtime/devices/cuda/copy.h"

namespace nj {
namespace {

using Axis = BlockCopy::Axis;

// Going through a matrix in strips keeps the lines of a transposed source in the cache.
constexpr int64_t kStripWidth = 64;

template <size_t Size>
void copy_matrix(char* to, const char* from, Axis rows, Axis columns) {
  for (int64_t begin = 0; begin < columns.count; begin += kStripWidth) {
    const int64_t end = std::min(begin + kStripWidth, columns.count);
    for (int64_t row = 0; row < rows.count; ++row) {
      for (int64_t column = begin; column < end; ++column) {
        std::memcpy(to + (row * rows.to_stride) + (column * columns.to_stride),
                    from + (row * rows.from_stride) + (column * columns.from_stride), Size);
      }
    }
  }
}

void copy_on_cpu(const BlockCopy& block) {
  constexpr std::array kBySize = {copy_matrix<1>, copy_matrix<2>, copy_matrix<4>, copy_matrix<8>};
  const auto copy = kBySize.at(static_cast<size_t>(__builtin_ctzll(block.element_size)));
  auto* const to = static_cast<char*>(block.to);
  const auto* const from = static_cast<const char*>(block.from ? block.from : &block.fill);
  const auto& [first, second, rows, columns] = block.axes;
  for (int64_t i = 0; i < first.count; ++i) {
    for (int64_t j = 0; j < second.count; ++j) {
      copy(to + (i * first.to_stride) + (j * second.to_stride),
           from + (i * first.from_stride) + (j * second.from_stride), rows, columns);
    }
  }
}

void copy_block(Family family, const BlockCopy& block, void* stream) {
  if (family == Family::cpu) {
    copy_on_cpu(block);
  } else if (family == Family::cuda) {
    cuda::copy_block(block, stream);
  } else {
    fail(NORMJIT_UNSUPPORTED,
         "on {}, the normalized axes must be dense and not empty, and a sum over rows needs "
         "leading axes that merge into two",
         name_of(family));
  }
}

// The axes of a copy, with neighbors merged where both sides allow it. Complex numbers are aligned
// only as their parts are, so the parts form a last axis.
std::vector<Axis> merged_axes(const Tensor& to, const Dims& from_strides) {
  std::vector<Axis> axes;
  const auto add = [&](Axis axis) {
    if (!axes.empty() && axes.back().to_stride == axis.count * axis.to_stride &&
        axes.back().from_stride == axis.count * axis.from_stride) {
      axis.count *= axes.back().count;
      axes.pop_back();
    }
    axes.push_back(axis);
  };
  const int64_t size = size_of(to.dtype);
  for (size_t axis = 0; axis < to.rank(); ++axis) {
    if (to.shape[axis] != 1) {
      add({.count = to.shape[axis],
           .to_stride = to.strides[axis] * size,
           .from_stride = from_strides[axis] * size});
    }
  }
  if (is_complex(to.dtype)) {
    add({.count = 2, .to_stride = size / 2, .from_stride = size / 2});
  }
  return axes;
}

// Gives the device the innermost axes, once for each index of the others.
void copy_axes(Family family, BlockCopy block, std::span<const Axis> axes, void* stream) {
  if (axes.size() <= block.axes.size()) {
    std::ranges::copy_backward(axes, block.axes.end());
    copy_block(family, block, stream);
    return;
  }
  for (int64_t index = 0; index < axes.front().count; ++index) {
    copy_axes(family, block, axes.subspan(1), stream);
    block.to = advance(block.to, 1, axes.front().to_stride);
    block.from = advance(block.from, 1, axes.front().from_stride);
  }
}

void copy_or_fill(Family family, const Tensor& to, const Tensor& from, uint64_t fill,
                  void* stream) {
  if (to.shape.product() > 0) {
    const BlockCopy block{.to = const_cast<void*>(to.data),
                          .from = from.data,
                          .fill = fill,
                          .element_size = size_of(real_type(to.dtype))};
    copy_axes(family, block, merged_axes(to, from.strides), stream);
  }
}

}  // namespace

void copy_tensor(Family family, const Tensor& to, const Tensor& from, void* stream) {
  copy_or_fill(family, to, from, 0, stream);
}

void fill_tensor(Family family, const Tensor& to, uint64_t bits, void* stream) {
  Tensor nothing = {};
  for (size_t axis = 0; axis < to.rank(); ++axis) {
    nothing.strides.push_back(0);
  }
  copy_or_fill(family, to, nothing, bits, stream);
}

}  // namespace nj
