#include "runtime/api/view.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "runtime/core/numeric.h"

namespace nj {
namespace {

using Axis = View::Axis;

// The differences k * stride between rows along one axis, for k from `lowest` to `highest`.
struct Steps {
  int64_t lowest;
  int64_t highest;
  int64_t stride;  // Not negative.

  // Whether one of the differences lies strictly between `low` and `high`.
  bool reaches(int64_t low, int64_t high) const {
    const int64_t first = stride == 0 ? lowest : std::max(lowest, floor_div(low, stride) + 1);
    return first <= highest && first * stride > low && first * stride < high;
  }
};

// Whether a step along each axis adds up to something strictly between `low` and `high`.
bool both_reach(Steps a, Steps b, int64_t low, int64_t high) {
  if (a.stride < b.stride) {
    std::swap(a, b);
  }
  if (a.stride == 0) {
    return low < 0 && high > 0;
  }
  // Only the long steps that land within reach of the short ones matter: one or two, as a rule.
  const int64_t first = std::max(a.lowest, floor_div(low - (b.highest * b.stride), a.stride));
  const int64_t last = std::min(a.highest, floor_div(high - (b.lowest * b.stride), a.stride));
  for (int64_t step = first; step <= last; ++step) {
    if (b.reaches(low - (step * a.stride), high - (step * a.stride))) {
      return true;
    }
  }
  return false;
}

Steps differences(Axis axis) {
  return {.lowest = 1 - axis.count, .highest = axis.count - 1, .stride = std::abs(axis.stride)};
}

// The view with each run of inner rows, and the gaps between them, taken as one row.
View merge_inner(View view) {
  const int64_t span = (view.inner.count - 1) * view.inner.stride;
  view.address += std::min<int64_t>(span, 0);
  view.row_bytes += std::abs(span);
  view.inner = {.count = 1, .stride = 0};
  return view;
}

bool overlaps_with_same_strides(const View& a, const View& b) {
  const int64_t distance = b.address - a.address;
  return both_reach(differences(a.outer), differences(a.inner), -b.row_bytes - distance,
                    a.row_bytes - distance);
}

}  // namespace

bool overlaps(const View& a, const View& b) {
  if (!ranges_meet(a, b)) {
    return false;
  }
  if (a.outer != b.outer) {
    return true;
  }
  if (a.inner == b.inner) {
    return overlaps_with_same_strides(a, b);
  }
  return overlaps_with_same_strides(merge_inner(a), merge_inner(b));
}

bool overlaps_itself(const View& view) {
  const Steps inner = differences(view.inner);
  if (view.inner.count > 1 && inner.stride < view.row_bytes) {
    return true;
  }
  if (view.outer.count == 1) {
    return false;
  }
  Steps outer = differences(view.outer);
  if (outer.stride >= (inner.highest * inner.stride) + view.row_bytes) {
    return false;
  }
  outer.lowest = 1;
  return both_reach(outer, inner, -view.row_bytes, view.row_bytes);
}

}  // namespace nj
