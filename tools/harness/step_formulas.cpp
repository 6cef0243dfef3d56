#include "tools/harness/step_formulas.h"

#include <numbers>

namespace nj {
namespace {

double sigmoid(double a) {
  return 1 / (1 + std::exp(-a));
}

// GELU's 0.5 * (1 + tanh(z)) is sigmoid(2z), which does not cancel where z is negative.
constexpr double kGeluScale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double kGeluCubic = 0.044715;

struct Curve {
  double value;
  double slope;
};

Curve curve_of(Activation activation, double a) {
  switch (activation) {
    case Activation::silu:
      return {.value = a * sigmoid(a), .slope = sigmoid(a) * (1 + (a * sigmoid(-a)))};
    case Activation::sigmoid:
      return {.value = sigmoid(a), .slope = sigmoid(a) * sigmoid(-a)};
    case Activation::gelu_tanh:
      break;
  }
  const double u = kGeluScale * a * (1 + (kGeluCubic * a * a));
  const double du = kGeluScale * (1 + (3 * kGeluCubic * a * a));
  return {.value = a * sigmoid(u), .slope = sigmoid(u) * (1 + (a * du * sigmoid(-u)))};
}

size_t counted_columns(const step::Norm& norm, const Estimates& row) {
  return norm.over == 0 ? row.size() : static_cast<size_t>(norm.over);
}

// Subtracts the mean of the first `count`, and returns it. Its own error is in proportion to their
// spread, however far from zero they lie.
Estimate subtract_mean(Estimates& row, size_t count) {
  const auto divisor = static_cast<double>(count);
  Estimate mean;
  // A mean's own rounding is not small beside the spread of a nearly constant row.
  for (int pass = 0; pass < 3; ++pass) {
    Wide total = 0;
    for (const Estimate& each : std::span(row).first(count)) {
      total += each.value;
    }
    for (Estimate& each : row) {
      each.value -= total / divisor;
    }
    mean.value += total / divisor;
  }
  for (const Estimate& each : std::span(row).first(count)) {
    mean.size += each.largest_term() / divisor;
    mean.slack += each.slack / divisor;
  }
  for (Estimate& each : row) {
    each.size = std::max(each.largest_term(), mean.size);
    each.slack += mean.slack;
  }
  return mean;
}

}  // namespace

Estimate activation_of(Activation activation, const Estimate& a) {
  return mapped(a, [&](double at) { return curve_of(activation, at).value; });
}

Estimate slope_of(Activation activation, const Estimate& a) {
  return mapped(a, [&](double at) { return curve_of(activation, at).slope; });
}

NormStatistics true_statistics(const step::Norm& norm, const Estimates& v) {
  const size_t count = counted_columns(norm, v);
  NormStatistics result{.mean = {}, .second_moment = {}, .rstd = {}, .centered = v};
  if (norm.norm == Norm::layer) {
    result.mean = subtract_mean(result.centered, count);
  }
  Estimate squares;
  for (const Estimate& each : std::span(result.centered).first(count)) {
    accumulate(squares, each * each);
  }
  const Estimate moment = squares * Estimate{.value = norm.norm == Norm::l2 ? 1 : Wide{1} / count};
  const auto inverse_root = [&](Wide at) {
    return 1 / std::sqrt(std::max<Wide>(at, 0) + norm.eps);
  };
  const Wide rstd = inverse_root(moment.value);
  result.second_moment = moment;
  result.rstd = {.value = rstd,
                 .size = static_cast<double>(rstd * std::max<Wide>(1, rstd * rstd * moment.size)),
                 .slack = static_cast<double>(inverse_root(moment.value - moment.slack) - rstd)};
  return result;
}

NormStatistics given_statistics(double mean, double rstd, const Estimates& v) {
  NormStatistics result{
      .mean = {.value = mean}, .second_moment = {}, .rstd = {.value = rstd}, .centered = v};
  for (Estimate& each : result.centered) {
    each = each - result.mean;
  }
  return result;
}

Estimates norm_gradient(const step::Norm& norm, const Estimate& rstd, const Estimates& n,
                        const Estimates& g) {
  const size_t count = counted_columns(norm, n);
  const Estimate share{.value = norm.norm == Norm::l2 ? 1 : Wide{1} / count};
  Estimate projection;
  Estimate shift;
  for (size_t column = 0; column < n.size(); ++column) {
    accumulate(projection, g[column] * n[column] * share);
    accumulate(shift, norm.norm == Norm::layer ? g[column] * share : Estimate());
  }
  Estimates result(n.size());
  for (size_t column = 0; column < n.size(); ++column) {
    const Estimate terms = column < count ? shift + (n[column] * projection) : Estimate();
    result[column] = (g[column] - terms) * rstd;
  }
  return result;
}

Estimate quant_scale(std::span<const Estimate> values, DType dtype) {
  Estimate range{.value = 1e-10};
  for (const Estimate& each : values) {
    const bool is_larger = std::isnan(each.value) || std::abs(each.value) > range.value;
    range = {.value = is_larger ? std::abs(each.value) : range.value,
             .size = std::max(range.size, each.size),
             .slack = std::max(range.slack, each.slack)};
  }
  return range * Estimate{.value = Wide{1} / largest_of(dtype)};
}

Estimate reciprocal(const Estimate& a) {
  const double inverse = 1 / a.magnitude();
  return {.value = 1 / a.value,
          .size = a.largest_term() * inverse * inverse,
          .slack = (1 / std::max(a.magnitude() - a.slack, 0.0)) - inverse};
}

}  // namespace nj
