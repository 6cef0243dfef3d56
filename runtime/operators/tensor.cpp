#include "runtime/operators/tensor.h"

#include <cmath>

#include "runtime/core/error.h"

namespace nj {
namespace {

// More than any memory holds, and small enough that sums of byte offsets cannot overflow.
constexpr double kMaxElements = 0x1p52;

}  // namespace

int64_t Dims::product() const {
  int64_t count = 1;
  for (const int64_t size : *this) {
    count *= size;
  }
  return count;
}

std::string Dims::text() const {
  std::string items;
  for (const int64_t size : *this) {
    items += fmt::format("{}{}", items.empty() ? "" : ", ", size);
  }
  return "[" + items + "]";
}

Dims read_shape(std::string_view name, const int64_t* sizes, size_t rank) {
  if (rank > Dims::kCapacity) {
    reject("{} has {} axes, but may have at most {}", name, rank, Dims::kCapacity);
  }
  const Dims shape(std::span(sizes, rank));
  double count = 1;
  for (const int64_t size : shape) {
    count *= static_cast<double>(std::max<int64_t>(size, 1));
    if (size < 0 || count > kMaxElements) {
      reject("{} has the sizes {}, which no tensor can have", name, shape.text());
    }
  }
  return shape;
}

bool Tensor::is_dense_from(size_t first_axis) const {
  int64_t expected = 1;
  for (size_t axis = rank(); axis-- > first_axis;) {
    if (shape[axis] != 1 && strides[axis] != expected) {
      return false;
    }
    expected *= shape[axis];
  }
  return true;
}

void Tensor::describe(View& view) const {
  const int64_t size = size_of(dtype);
  view.start(data, size);
  for (size_t axis = rank(); axis-- > 0;) {
    // The stride of an axis without a second element may be anything.
    const int64_t stride = shape[axis] > 1 ? strides[axis] * size : 0;
    view.add_axis({.count = shape[axis], .stride = stride, .number = axis});
  }
}

Tensor dense_tensor(const void* data, DType dtype, const Dims& shape) {
  Tensor tensor{.data = data, .dtype = dtype, .shape = shape, .strides = shape};
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    tensor.strides[axis] = stride;
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return tensor;
}

void check_strides(std::string_view name, const Tensor& tensor) {
  double reach = 0;
  for (size_t axis = 0; axis < tensor.rank(); ++axis) {
    const auto steps = static_cast<double>(std::max<int64_t>(tensor.shape[axis] - 1, 0));
    reach += steps * std::abs(static_cast<double>(tensor.strides[axis]));
  }
  if (reach > kMaxElements) {
    reject("{} has the shape {} and the strides {}, which no memory can hold", name,
           tensor.shape.text(), tensor.strides.text());
  }
}

}  // namespace nj
