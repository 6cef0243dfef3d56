#include "runtime/api/view.h"

#include <algorithm>
#include <functional>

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

  std::array<Term, 2 * View::kMaxRank> terms_ = {};
  size_t size_ = 0;
  int64_t steps_ = 0;
};

}  // namespace

bool View::operator==(const View& other) const {
  return address_ == other.address_ && run_bytes_ == other.run_bytes_ &&
         std::ranges::equal(axes(), other.axes());
}

Overlap find_overlap(const View& a, const View& b) {
  if (!a.meets(b)) {
    return Overlap::none;
  }
  OffsetSum difference;
  for (const View::Axis& axis : a.axes()) {
    difference.add(axis.stride, {.low = 0, .high = axis.count - 1});
  }
  for (const View::Axis& axis : b.axes()) {
    difference.add(-axis.stride, {.low = 0, .high = axis.count - 1});
  }
  const int64_t distance = b.address() - a.address();
  return difference.reaches(
      {.low = distance - a.run_bytes() + 1, .high = distance + b.run_bytes() - 1});
}

Overlap find_self_overlap(const View& view) {
  if (view.is_empty() || view.is_nested()) {
    return Overlap::none;
  }
  // Two runs differ last along some axis, and by anything along those within it.
  OffsetSum inner_axes;
  for (const View::Axis& axis : view.axes()) {
    const int64_t most = axis.count - 1;
    OffsetSum difference = inner_axes;
    difference.add(axis.stride, {.low = 1, .high = most});
    const Overlap overlap =
        difference.reaches({.low = 1 - view.run_bytes(), .high = view.run_bytes() - 1});
    if (overlap != Overlap::none) {
      return overlap;
    }
    inner_axes.add(axis.stride, {.low = -most, .high = most});
  }
  return Overlap::none;
}

}  // namespace nj
