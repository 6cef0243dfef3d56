// Strided views of a target's memory, as frameworks have them.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

#include "normjit/operators.h"
#include "runtime/api/view.h"
#include "runtime/core/dtype.h"

namespace nj {

// A shape or its strides. It never allocates.
class Dims {
 public:
  static constexpr size_t kCapacity = NORMJIT_MAX_RANK;

  Dims() = default;
  Dims(std::initializer_list<int64_t> values) { append({values.begin(), values.size()}); }
  explicit Dims(std::span<const int64_t> values) { append(values); }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  const int64_t* begin() const { return values_.data(); }
  const int64_t* end() const { return begin() + size_; }
  int64_t operator[](size_t axis) const { return values_[axis]; }
  int64_t& operator[](size_t axis) { return values_[axis]; }
  int64_t back() const { return values_[size_ - 1]; }

  Dims first(size_t count) const { return Dims(std::span(begin(), count)); }
  Dims last(size_t count) const { return Dims(std::span(end() - count, count)); }

  void push_back(int64_t value) { values_.at(size_++) = value; }
  void append(std::span<const int64_t> values) {
    for (const int64_t value : values) {
      push_back(value);
    }
  }

  // The number of elements of a shape that read_shape() has accepted.
  int64_t product() const;

  // Such as "[2, 3]".
  std::string text() const;

  bool operator==(const Dims& other) const { return std::ranges::equal(*this, other); }

 private:
  std::array<int64_t, kCapacity> values_ = {};
  size_t size_ = 0;
};

// Takes a user's shape, and rejects one with too many axes or with impossible sizes.
Dims read_shape(std::string_view name, const int64_t* sizes, size_t rank);

struct Tensor {
  const void* data = nullptr;
  DType dtype = DType::f32;
  Dims shape = {};
  Dims strides = {};  // In elements.

  size_t rank() const { return shape.size(); }

  // Whether the axes from `first_axis` on hold their elements in order, without gaps.
  bool is_dense_from(size_t first_axis) const;

  // Makes `view` the bytes of its elements.
  void describe(View& view) const;
};

// For messages about a caller's array: integers go by the name that its library has for them.
inline std::string_view array_dtype_name(DType dtype) {
  return is_plain(dtype) || is_quantized(dtype) ? name_of(dtype) : format_of(dtype).spellings[0];
}

Tensor dense_tensor(const void* data, DType dtype, const Dims& shape);

// Pointer arithmetic that also suits device addresses, and wraps where a stride is absurd.
inline void* advance(const void* data, int64_t count, int64_t stride_bytes) {
  const uintptr_t offset = static_cast<uintptr_t>(count) * static_cast<uintptr_t>(stride_bytes);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(data) + offset);
}

// Rejects strides that reach farther than any memory, so that offsets cannot overflow later.
void check_strides(std::string_view name, const Tensor& tensor);

}  // namespace nj
