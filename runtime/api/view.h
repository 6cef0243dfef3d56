// The bytes that an operand covers, at any rank and with any strides, and whether two share any.
#pragma once

#include <array>
#include <cstdint>
#include <cstdlib>
#include <span>

#include "normjit/operators.h"

namespace nj {

// Arm and some allocators keep a tag in a pointer's top byte.
inline int64_t address_of(const void* pointer) {
  constexpr uintptr_t kWithoutTag = (uintptr_t{1} << 56) - 1;
  return static_cast<int64_t>(reinterpret_cast<uintptr_t>(pointer) & kWithoutTag);
}

// Runs of neighbouring bytes, one at each point of a grid. Every launch makes one of these for each
// operand, so it has no constructor, and touches only the axes that it has.
class View {
 public:
  static constexpr size_t kMaxRank = NORMJIT_MAX_RANK;

  struct Axis {
    int64_t count;
    int64_t stride;  // In bytes.
    size_t number;   // As the user counts axes.

    bool operator==(const Axis&) const = default;
  };

  // Makes it a single run, which may be empty.
  void start(const void* data, int64_t run_bytes) {
    address_ = begin_ = address_of(data);
    run_bytes_ = run_bytes;
    end_ = begin_ + run_bytes;
    rank_ = 0;
    is_nested_ = true;
  }

  // Repeats all that it has so far. Give the innermost axis first, and no offset that can overflow.
  void add_axis(Axis axis) {
    if (axis.count == 0 || is_empty()) {
      end_ = begin_;
    } else if (rank_ == 0 && axis.stride == run_bytes_) {
      run_bytes_ *= axis.count;
      end_ = begin_ + run_bytes_;
    } else if (axis.count > 1) {
      is_nested_ = is_nested_ && std::abs(axis.stride) >= end_ - begin_;
      (axis.stride < 0 ? begin_ : end_) += (axis.count - 1) * axis.stride;
      axes_[rank_++] = axis;
    }
  }

  int64_t address() const { return address_; }
  int64_t run_bytes() const { return run_bytes_; }
  std::span<const Axis> axes() const { return {axes_.data(), rank_}; }
  bool is_empty() const { return begin_ == end_; }

  // Whether each axis steps over all that lies within it, as those of most tensors do.
  bool is_nested() const { return is_nested_; }

  // Whether the ranges from first to last byte have any in common.
  bool meets(const View& other) const {
    return begin_ < other.end_ && other.begin_ < end_ && !is_empty() && !other.is_empty();
  }

  bool operator==(const View& other) const;

 private:
  int64_t address_;
  int64_t run_bytes_;
  int64_t begin_;
  int64_t end_;
  size_t rank_;
  bool is_nested_;
  std::array<Axis, kMaxRank> axes_;
};

// The general problem is NP-complete, so the search is bounded, and says `undecided` when it gives
// up. Slices and permutations of one tensor take a step or two for each axis.
enum class Overlap : uint8_t { none, found, undecided };

// Whether the two share a byte.
Overlap find_overlap(const View& a, const View& b);

// Whether two of its runs do.
Overlap find_self_overlap(const View& view);

}  // namespace nj
