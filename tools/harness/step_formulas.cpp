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

// Which of mRoPE's positions a pair follows: time, height or width.
size_t plane_of(const step::Rope& rope, int64_t pair) {
  if (!rope.sections) {
    return 0;
  }
  const std::vector<int64_t>& sections = *rope.sections;
  if (rope.section_order == SectionOrder::interleaved) {
    const auto plane = static_cast<size_t>(pair % 3);
    return pair < 3 * sections[plane] ? plane : 0;
  }
  return (pair >= sections[0] ? 1U : 0U) + (pair >= sections[0] + sections[1] ? 1U : 0U);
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

Estimates rotated(const step::Rope& rope, const std::vector<std::span<const double>>& rows,
                  int sign, const Estimates& v,
                  const std::function<Estimate(const Estimate&)>& round_product) {
  const size_t pairs = (rope.width == 0 ? v.size() : static_cast<size_t>(rope.width)) / 2;
  Estimates result = v;
  for (size_t pair = 0; pair < pairs; ++pair) {
    const std::span<const double> row = rows[plane_of(rope, static_cast<int64_t>(pair))];
    const Estimate cosine{.value = row.empty() ? std::nan("") : row[pair]};
    const Estimate sine{.value = row.empty() ? std::nan("") : sign * row[pairs + pair]};
    const size_t a = rope.pairs == Pairs::neox ? pair : 2 * pair;
    const size_t b = rope.pairs == Pairs::neox ? pair + pairs : a + 1;
    result[a] = round_product(v[a] * cosine) - round_product(v[b] * sine);
    result[b] = round_product(v[b] * cosine) + round_product(v[a] * sine);
  }
  return result;
}

}  // namespace nj
