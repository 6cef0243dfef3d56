#include "runtime/operators/overlap.h"

#include <cstdlib>
#include <functional>

#include "runtime/api/view.h"
#include "runtime/core/numeric.h"

namespace nj {
namespace {

constexpr int64_t kMaxSteps = int64_t{1} << 20;

// Both ends are included.
struct Interval {
  int64_t low;
  int64_t high;
};

// A sum of terms, each a stride times any count from an interval.
class OffsetSum {
 public:
  void add(int64_t stride, Interval counts) {
    if (stride == 0) {
      return;
    }
    if (stride < 0) {
      counts = {.low = -counts.high, .high = -counts.low};
    }
    size_t index = 0;
    while (index < size_ && terms_[index].stride != std::abs(stride)) {
      ++index;
    }
    size_ = std::max(size_, index + 1);
    Term& term = terms_.at(index);
    term.stride = std::abs(stride);
    term.counts.low += counts.low;
    term.counts.high += counts.high;
  }

  Overlap reaches(Interval target) {
    std::ranges::sort(terms_.data(), terms_.data() + size_, std::greater(), &Term::stride);
    Interval rest{.low = 0, .high = 0};
    for (size_t index = size_; index-- > 0;) {
      Term& term = terms_[index];
      term.rest = rest;
      rest.low += term.counts.low * term.stride;
      rest.high += term.counts.high * term.stride;
    }
    return search(0, target);
  }

 private:
  struct Term {
    int64_t stride;
    Interval counts;
    Interval rest;  // What the terms of shorter strides can add up to.
  };

  // Tries only the counts that leave the target within reach of the shorter strides.
  Overlap search(size_t index, Interval target) {
    if (index == size_) {
      return target.low <= 0 && target.high >= 0 ? Overlap::found : Overlap::none;
    }
    const auto& [stride, counts, rest] = terms_[index];
    const int64_t first = std::max(counts.low, -floor_div(rest.high - target.low, stride));
    const int64_t last = std::min(counts.high, floor_div(target.high - rest.low, stride));
    Overlap result = Overlap::none;
    for (int64_t count = first; count <= last && result == Overlap::none; ++count) {
      if (++steps_ > kMaxSteps) {
        return Overlap::undecided;
      }
      const int64_t offset = count * stride;
      result = search(index + 1, {.low = target.low - offset, .high = target.high - offset});
    }
    return result;
  }

  std::array<Term, 2 * Dims::kCapacity> terms_ = {};
  size_t size_ = 0;
  int64_t steps_ = 0;
};

// From the first byte to the last, of a tensor that has elements.
Interval bytes_of(const Tensor& tensor) {
  const int64_t size = size_of(tensor.dtype);
  const int64_t address = address_of(tensor.data);
  Interval bytes{.low = address, .high = address + size - 1};
  for (size_t axis = 0; axis < tensor.rank(); ++axis) {
    const int64_t span = (tensor.shape[axis] - 1) * tensor.strides[axis] * size;
    (span < 0 ? bytes.low : bytes.high) += span;
  }
  return bytes;
}

void add_axes(OffsetSum& sum, const Tensor& tensor, int64_t sign) {
  for (size_t axis = 0; axis < tensor.rank(); ++axis) {
    if (tensor.shape[axis] > 1) {
      sum.add(sign * tensor.strides[axis] * size_of(tensor.dtype),
              {.low = 0, .high = tensor.shape[axis] - 1});
    }
  }
}

bool is_empty(const Tensor& tensor) {
  return std::ranges::find(tensor.shape, 0) != tensor.shape.end();
}

}  // namespace

Overlap find_overlap(const Tensor& a, const Tensor& b) {
  if (is_empty(a) || is_empty(b)) {
    return Overlap::none;
  }
  const Interval first = bytes_of(a);
  const Interval second = bytes_of(b);
  if (first.high < second.low || second.high < first.low) {
    return Overlap::none;
  }
  OffsetSum difference;
  add_axes(difference, a, 1);
  add_axes(difference, b, -1);
  const int64_t distance = address_of(b.data) - address_of(a.data);
  return difference.reaches(
      {.low = distance - size_of(a.dtype) + 1, .high = distance + size_of(b.dtype) - 1});
}

Overlap find_self_overlap(const Tensor& tensor) {
  if (is_empty(tensor) || tensor.is_dense_from(0)) {
    return Overlap::none;
  }
  // Two elements differ first along some axis, and then by anything along the later ones.
  Overlap result = Overlap::none;
  OffsetSum later_axes;
  for (size_t axis = tensor.rank(); result == Overlap::none && axis-- > 0;) {
    if (const int64_t most = tensor.shape[axis] - 1; most > 0) {
      OffsetSum difference = later_axes;
      difference.add(tensor.strides[axis], {.low = 1, .high = most});
      result = difference.reaches({.low = 0, .high = 0});
      later_axes.add(tensor.strides[axis], {.low = -most, .high = most});
    }
  }
  return result;
}

bool is_same_view(const Tensor& a, const Tensor& b) {
  if (a.data != b.data || size_of(a.dtype) != size_of(b.dtype) || a.shape != b.shape) {
    return false;
  }
  for (size_t axis = 0; axis < a.rank(); ++axis) {
    if (a.shape[axis] > 1 && a.strides[axis] != b.strides[axis]) {
      return false;
    }
  }
  return true;
}

}  // namespace nj
