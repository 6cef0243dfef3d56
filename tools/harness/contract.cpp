#include "tools/harness/contract.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "tools/harness/numbers.h"
#include "tools/harness/reference.h"

namespace nj {
namespace {

constexpr double kMinMatchingShare = 0.995;
// In narrower rows, the terms of dx cancel almost completely.
constexpr int64_t kMinWidthForMatchingDx = 8;

double wide_tolerance(DType dtype, double size) {
  return relative_tolerance(dtype) * (1 + size);
}

class OutputCheck {
 public:
  OutputCheck(const Op& op, const OperandSpec& spec, const Expected& expected)
      : spec_(spec),
        expected_(expected),
        dtypes_(repeating_dtypes(spec)),
        arithmetic_(arithmetic_dtype(op)),
        by_steps_(is_checked_by_steps(op)),
        judges_by_size_(op.backward.any() || is_complex(spec.dtype) || by_steps_) {
    // Only the type that the work was done in can be asked for.
    if (arithmetic_ == DType::f32 || expected.precision == DType::f32) {
      std::ranges::replace(dtypes_, DType::f64, DType::f32);
    }
  }

  void run(const Matrix& actual, int64_t sample_size, Verdict& verdict) const {
    const std::vector<double>& wanted = expected_.values.values();
    size_t matching = 0;
    for (size_t index = 0; index < wanted.size(); ++index) {
      const double want = wanted[index];
      const double got = actual.values()[index];
      const DType dtype = dtypes_[index % dtypes_.size()];
      // fp4 has no NaN. Its block's scale does.
      if (got == want || (std::isnan(want) && (std::isnan(got) || dtype == DType::f4e2m1))) {
        ++matching;
        continue;
      }
      const double error = std::abs(got - want);
      const double size = expected_.sizes.values()[index];
      const double slack = by_steps_ ? expected_.slacks.values()[index] : 0;
      if (is_real(dtype) && spec_.role != Role::quantized) {
        verdict.largest_error = std::max(verdict.largest_error, error / (1 + std::abs(want)));
      }
      if (std::isfinite(error) && error <= tolerance_to_match(dtype, want, size, slack)) {
        ++matching;
      } else if (verdict.passed() &&
                 (!std::isfinite(error) ||
                  !std::islessequal(error,
                                    tolerance_of_the_rest(dtype, want, got, size) + slack))) {
        const auto columns = static_cast<size_t>(actual.columns());
        verdict.failure = fmt::format("{}[{}][{}] is {}, but the reference is {}", spec_.name,
                                      index / columns, index % columns, got, want);
      }
    }
    if (std::ssize(wanted) >= std::max<int64_t>(sample_size, 1)) {
      check_share(static_cast<double>(matching) / static_cast<double>(wanted.size()), verdict);
    }
  }

 private:
  // What the arithmetic alone may get wrong.
  double noise(double size) const { return relative_tolerance(arithmetic_) * size; }

  // Narrow types match only bit for bit, unless a chain's terms cancel down to its noise.
  double tolerance_to_match(DType dtype, double want, double size, double slack) const {
    if (size_of(dtype) < 4) {
      return by_steps_ ? noise(size) : 0;
    }
    return wide_tolerance(dtype, judges_by_size_ ? size : std::abs(want)) + slack;
  }

  double tolerance_of_the_rest(DType dtype, double want, double got, double size) const {
    if (is_quantized(dtype)) {
      return step_at(dtype, std::min(std::abs(want), std::abs(got))) +
             (by_steps_ ? noise(size) : size);
    }
    const DType precision = by_steps_ ? dtype : expected_.precision;
    return size_of(precision) < 4 ? 2 * step_at(precision, size) : 0;
  }

  void check_share(double share, Verdict& verdict) const {
    if (spec_.name == "dx" && spec_.width < kMinWidthForMatchingDx) {
      return;
    }
    verdict.matching_share = std::min(verdict.matching_share, share);
    if (share < kMinMatchingShare && verdict.passed()) {
      verdict.failure =
          fmt::format("only {:.2f}% of {} matches the reference", 100 * share, spec_.name);
    }
  }

  const OperandSpec& spec_;
  const Expected& expected_;
  std::vector<DType> dtypes_;  // Of its numbers, repeating.
  DType arithmetic_;
  bool by_steps_;
  bool judges_by_size_;
};

}  // namespace

Verdict check_contract(const Op& op, int64_t rows, const Data& inputs, const Data& outputs,
                       int64_t sample_size) {
  const Expectations expected = reference(op, rows, inputs);
  Verdict verdict;
  for (const OperandSpec& spec : operands_of(op)) {
    if (spec.is_output) {
      OutputCheck(op, spec, expected.at(spec.slot))
          .run(outputs.at(spec.slot), sample_size, verdict);
    }
  }
  return verdict;
}

}  // namespace nj
