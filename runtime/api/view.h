// The bytes that an operand covers in a launch, and whether two operands share any.
#pragma once

#include <cstdint>

namespace nj {

// Arm and some allocators keep a tag in a pointer's top byte.
inline int64_t address_of(const void* pointer) {
  constexpr uintptr_t kWithoutTag = (uintptr_t{1} << 56) - 1;
  return static_cast<int64_t>(reinterpret_cast<uintptr_t>(pointer) & kWithoutTag);
}

// Row (i, j) is the `row_bytes` bytes at `address + i * outer.stride + j * inner.stride`.
struct View {
  struct Axis {
    int64_t count;
    int64_t stride;  // In bytes; zero if the count is 1.

    bool operator==(const Axis&) const = default;
  };

  int64_t address;
  int64_t row_bytes;
  Axis outer;
  Axis inner;
  // The range that holds every row.
  int64_t begin;
  int64_t end;

  bool operator==(const View&) const = default;
};

inline bool ranges_meet(const View& a, const View& b) {
  return a.begin < b.end && b.begin < a.end;
}

// Exact for views with the same strides, such as slices of one tensor. For others that interleave,
// it may find an overlap where there is none.
bool overlaps(const View& a, const View& b);

// Whether two rows of the view share a byte.
bool overlaps_itself(const View& view);

}  // namespace nj
