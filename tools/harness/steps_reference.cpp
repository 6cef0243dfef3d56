#include "tools/harness/steps_reference.h"

#include <complex>
#include <functional>
#include <numeric>

#include "runtime/core/short_form.h"
#include "runtime/core/steps.h"
#include "tools/harness/quant_formulas.h"
#include "tools/harness/step_operands.h"

namespace nj {
namespace {

// Takes one row through the steps, and its gradient back.
class RowEvaluation {
 public:
  enum class Statistics : uint8_t { as_the_kernel_has_them, computed };

  RowEvaluation(const Part& chain, StepOperands& operands, int64_t row,
                Statistics statistics = Statistics::as_the_kernel_has_them)
      : from_(chain.from),
        steps_(chain.steps),
        width_(chain.hidden),
        operands_(operands),
        row_(row),
        computes_statistics_(statistics == Statistics::computed) {
    history_.push_back(operands.spread_input(from_, row, width_));
    for (const Step& step : steps_) {
      Estimates v = history_.back();
      std::visit([&](const auto& kind) { this->forward(kind, v); }, step);
      history_.push_back(std::move(v));
    }
  }

  // Those of the norm that has `stats`, if any has.
  std::optional<nj::Statistics> statistics() const { return statistics_; }

  void go_back() {
    Estimates g(static_cast<size_t>(width_));
    for (size_t position = steps_.size(); position-- > 0;) {
      std::visit([&](const auto& kind) { this->backward(kind, position, g); }, steps_[position]);
    }
    add_gradient(from_, g);
    for (const auto& [name, gradient] : gradients_) {
      operands_.put_gradient(name, row_, gradient);
    }
  }

 private:
  // offset + operand, or the number.
  template <step::Operation kOperation>
  Estimates arguments(const step::Combine<kOperation>& combine) const {
    if (const double* number = std::get_if<double>(&combine.operand)) {
      return Estimates(static_cast<size_t>(width_), {.value = in_arithmetic(*number)});
    }
    const auto& name = std::get<std::string>(combine.operand);
    Estimates all = operands_.spread_input(name, row_, width_);
    for (size_t column = 0; column < all.size() && combine.offset != 0; ++column) {
      Estimate& each = all[column];
      if (combine.offset_rounding == OffsetRounding::stored) {
        const auto sum = static_cast<double>(each.value) + in_arithmetic(combine.offset);
        each.value = round_to(operands_.dtype(name), in_arithmetic(sum));
      } else {
        each = each + Estimate{.value = combine.offset};
      }
    }
    return all;
  }

  template <step::Operation kOperation>
  Estimates terms(const step::Combine<kOperation>& combine) const {
    Estimates all = arguments(combine);
    for (Estimate& each : all) {
      each = combine.through ? activation_of(*combine.through, each) : each;
    }
    return all;
  }

  double in_arithmetic(double value) const { return round_to(operands_.arithmetic(), value); }

  void forward(const step::Norm& norm, Estimates& v) {
    const std::span<const double> rstd = operands_.input("rstd", row_);
    const bool has_operands = norm.stats != Stats::none;
    const bool is_given = has_operands && !rstd.empty() && !computes_statistics_;
    const double mean = is_given && norm.norm == Norm::layer ? operands_.input("mean", row_)[0] : 0;
    const NormStatistics found =
        is_given ? given_statistics(mean, rstd[0], v) : true_statistics(norm, v);
    if (has_operands) {
      statistics_ = {.mean = static_cast<double>(found.mean.value),
                     .rstd = static_cast<double>(found.rstd.value)};
      operands_.put("rstd", row_,
                    {norm.stats == Stats::partial ? found.second_moment : found.rstd});
    }
    if (has_operands && norm.norm == Norm::layer) {
      operands_.put("mean", row_, {found.mean});
    }
    rstds_[history_.size() - 1] = found.rstd;
    for (size_t column = 0; column < v.size(); ++column) {
      v[column] = found.centered[column] * found.rstd;
    }
  }

  template <step::Operation kOperation>
  void forward(const step::Combine<kOperation>& combine, Estimates& v) const {
    const Estimates a = terms(combine);
    for (size_t column = 0; column < v.size(); ++column) {
      v[column] =
          kOperation == step::Operation::add ? v[column] + a[column] : v[column] * a[column];
    }
  }

  static void forward(const step::Act& act, Estimates& v) {
    for (Estimate& each : v) {
      each = activation_of(act.act, each);
    }
  }

  void forward(const step::Round& round, Estimates& v) const {
    for (Estimate& each : v) {
      each = operands_.round(each, round.dtype);
    }
  }

  // A short form's backward is given the sum.
  void forward(const step::Store& store, Estimates& v) {
    operands_.put(store.name, row_, v, store.at);
    if (!operands_.input(store.name, row_).empty()) {
      v = operands_.spread_input(store.name, row_, width_);
    }
  }

  void forward(const step::Quant& step, const Estimates& v) {
    const auto input = [&](const char* ending) {
      return operands_.spread_input(step.to + ending, row_, width_);
    };
    const Quantized result = quantize(step.quant,
                                      {.scale = input("_scale"),
                                       .cap = input("_scale_ub"),
                                       .global = input("_global"),
                                       .smooth = input("_smooth"),
                                       .offset = input("_offset"),
                                       .scale_dtype = operands_.dtype(step.to + "_scale"),
                                       .arithmetic = operands_.arithmetic()},
                                      v);
    operands_.put(step.to + "_scale", row_, result.scales, step.at);
    operands_.put(step.to, row_, result.q, step.at);
  }

  void forward(const step::Rope& rope, Estimates& v) const {
    v = rotated(rope, operands_.table_rows(row_), 1, v, [&](const Estimate& product) {
      return operands_.round(product, rope.round_products.value_or(DType::f64));
    });
  }

  // Each turns the gradient of v after its step into that before it.

  void backward(const step::Norm& norm, size_t position, Estimates& g) const {
    g = norm_gradient(norm, rstds_.at(position), history_[position + 1], g);
  }

  template <step::Operation kOperation>
  void backward(const step::Combine<kOperation>& combine, size_t position, Estimates& g) {
    constexpr bool kIsMul = kOperation == step::Operation::mul;
    const Estimates before_through = arguments(combine);
    const Estimates a = terms(combine);
    Estimates of_input = g;
    for (size_t column = 0; column < g.size(); ++column) {
      if (kIsMul) {
        of_input[column] = g[column] * history_[position][column];
        g[column] = g[column] * a[column];
      }
      if (combine.through) {
        of_input[column] = of_input[column] * slope_of(*combine.through, before_through[column]);
      }
    }
    if (const auto* name = std::get_if<std::string>(&combine.operand)) {
      add_gradient(*name, of_input);
    }
  }

  void backward(const step::Act& act, size_t position, Estimates& g) const {
    for (size_t column = 0; column < g.size(); ++column) {
      g[column] = g[column] * slope_of(act.act, history_[position][column]);
    }
  }

  void backward(const step::Store& store, size_t /*position*/, Estimates& g) const {
    const Estimates incoming = operands_.spread_input(gradient_name(store.name), row_, width_);
    std::ranges::transform(g, incoming, g.begin(), std::plus());
  }

  void backward(const step::Rope& rope, size_t /*position*/, Estimates& g) const {
    g = rotated(rope, operands_.table_rows(row_), -1, g, std::identity());
  }

  static void backward(const step::Round& /*round*/, size_t /*position*/, Estimates& /*g*/) {}
  static void backward(const step::Quant& /*quant*/, size_t /*position*/, Estimates& /*g*/) {}

  void add_gradient(const std::string& name, const Estimates& more) {
    Estimates& total = gradients_[name];
    total.resize(more.size());
    std::ranges::transform(total, more, total.begin(), std::plus());
  }

  const std::string& from_;
  const std::vector<Step>& steps_;
  int64_t width_;
  StepOperands& operands_;
  int64_t row_;
  bool computes_statistics_;
  std::vector<Estimates> history_;    // v before each step, and after the last.
  std::map<size_t, Estimate> rstds_;  // Of the norm at each position.
  std::optional<nj::Statistics> statistics_;
  std::map<std::string, Estimates> gradients_;
};

// Its steps are plain rms norms, products and stores.
void evaluate_complex_row(const Op& op, StepOperands& operands, int64_t row) {
  using Complex = std::complex<Wide>;
  const auto multiply_by = [&](std::vector<Complex>& v, const std::string& name) {
    const std::span<const double> a = operands.input(name, row);
    for (size_t column = 0; column < v.size(); ++column) {
      v[column] *= a.size() == v.size() ? a[column] : Complex(a[2 * column], a[(2 * column) + 1]);
    }
  };
  std::vector<Complex> v(static_cast<size_t>(op.hidden), 1);
  multiply_by(v, "x");
  for (const Step& step : op.steps) {
    if (const std::string* name = input_of(step)) {
      multiply_by(v, *name);
    } else if (const auto* norm = std::get_if<step::Norm>(&step)) {
      const Complex squares = std::inner_product(v.begin(), v.end(), v.begin(), Complex());
      const Complex root = std::sqrt((squares / static_cast<Wide>(op.hidden)) + Wide{norm->eps});
      std::ranges::for_each(v, [&](Complex& each) { each /= root; });
    } else {
      Estimates parts;
      for (const Complex& each : v) {
        const auto size = static_cast<double>(std::abs(each));
        parts.insert(parts.end(),
                     {{.value = each.real(), .size = size}, {.value = each.imag(), .size = size}});
      }
      operands.put(std::get<step::Store>(step).name, row, parts);
    }
  }
}

}  // namespace

Expectations steps_reference(const Op& op, int64_t rows, const Data& inputs) {
  StepOperands operands(op, rows, inputs);
  for (const Part& chain : chains_of(op)) {
    const int64_t own_rows = operands.enter(chain);
    for (int64_t row = 0; row < own_rows; ++row) {
      if (is_complex(op.dtype)) {
        evaluate_complex_row(op, operands, row);
        continue;
      }
      RowEvaluation evaluation(chain, operands, row);
      if (op.backward.any()) {
        evaluation.go_back();
      }
    }
  }
  return std::move(operands).finish();
}

std::vector<Statistics> steps_statistics(const Op& op, int64_t rows, const Data& inputs) {
  StepOperands operands(op, rows, inputs);
  std::vector<Statistics> all;
  for (const Part& chain : chains_of(op)) {
    const int64_t own_rows = operands.enter(chain);
    for (int64_t row = 0; row < own_rows; ++row) {
      const RowEvaluation evaluation(chain, operands, row, RowEvaluation::Statistics::computed);
      if (const std::optional<Statistics> found = evaluation.statistics()) {
        all.push_back(*found);
      }
    }
  }
  return all;
}

}  // namespace nj
