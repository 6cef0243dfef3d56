#pragma once

#include <cstdint>

namespace nj {

constexpr int64_t ceil_div(int64_t value, int64_t divisor) {
  return (value / divisor) + (value % divisor > 0 ? 1 : 0);
}

constexpr int64_t floor_div(int64_t value, int64_t divisor) {
  return (value / divisor) - (value % divisor < 0 ? 1 : 0);
}

constexpr int64_t round_up(int64_t value, int64_t multiple) {
  return ceil_div(value, multiple) * multiple;
}

}  // namespace nj
