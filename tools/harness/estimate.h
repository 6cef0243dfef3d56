// A true value, with a bound on how far a kernel that keeps the contract may be from it.
#pragma once

#include <algorithm>
#include <cmath>

#include "tools/harness/numbers.h"

namespace nj {

// Wider than f64, so that the reference is well inside the tolerance for f64 data too.
using Wide = long double;

struct Estimate {
  Wide value = 0;
  // The largest term that went into it, times all that has multiplied that since. The errors of
  // arithmetic are in proportion to this. It is zero for a value that the kernel has exactly.
  double size = 0;
  // How far it moves if every earlier rounding that was too close to call goes the other way.
  double slack = 0;

  double magnitude() const { return std::abs(static_cast<double>(value)); }
  double largest_term() const { return std::max(size, magnitude()); }
};

inline Estimate operator+(const Estimate& a, const Estimate& b) {
  Estimate sum{
      .value = a.value + b.value, .size = std::max(a.size, b.size), .slack = a.slack + b.slack};
  sum.size = sum.largest_term();
  return sum;
}

inline Estimate operator-(const Estimate& a, const Estimate& b) {
  return a + Estimate{.value = -b.value, .size = b.size, .slack = b.slack};
}

inline Estimate operator*(const Estimate& a, const Estimate& b) {
  return {.value = a.value * b.value,
          .size = std::max(a.largest_term() * b.magnitude(), b.largest_term() * a.magnitude()),
          .slack = (a.slack * b.magnitude()) + (b.slack * a.magnitude()) + (a.slack * b.slack)};
}

// Adds to a sum of many terms, whose size is that of all of them together.
inline void accumulate(Estimate& total, const Estimate& term) {
  total.value += term.value;
  total.size += term.largest_term();
  total.slack += term.slack;
}

// A rising function of it that moves in steps. `tolerance` is the relative error that arithmetic
// may have made before.
template <typename Function>
Estimate stepped(const Estimate& a, double tolerance, Function function) {
  const auto value = static_cast<double>(a.value);
  const double reach = (tolerance * a.size) + a.slack;
  const double result = function(value);
  if (!std::isfinite(result) || !std::isfinite(reach)) {
    return {.value = result, .slack = std::isfinite(result) && std::isinf(a.slack) ? a.slack : 0};
  }
  return {.value = result,
          .slack = std::max(function(value + reach) - result, result - function(value - reach))};
}

inline Estimate rounded(const Estimate& a, DType dtype, double tolerance) {
  return stepped(a, tolerance, [&](double value) { return round_to(dtype, value); });
}

// A smooth function of it.
template <typename Function>
Estimate mapped(const Estimate& a, Function function) {
  constexpr double kNudge = 1e-6;
  // Under this, an exponential in f32 has overflowed or vanished.
  constexpr double kSmallestSize = 1e-23;
  const auto value = static_cast<double>(a.value);
  const double result = function(value);
  const auto change_within = [&](double reach) {
    return reach == 0 ? 0
                      : std::max(std::abs(function(value + reach) - result),
                                 std::abs(function(value - reach) - result));
  };
  const double size = change_within(kNudge * a.largest_term()) / kNudge;
  return {.value = result,
          .size = std::max({size, std::abs(result), kSmallestSize}),
          .slack = change_within(a.slack)};
}

}  // namespace nj
