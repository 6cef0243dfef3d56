#include "tools/harness/steps_reference.h"

#include <complex>
#include <functional>
#include <numeric>

#include "runtime/core/op_operands.h"
#include "runtime/core/short_form.h"
#include "runtime/core/steps.h"
#include "tools/harness/step_formulas.h"

namespace nj {
namespace {

// An op's operands by name, with the values of its inputs and the results so far.
class Operands {
 public:
  Operands(const Op& op, int64_t rows, const Data& inputs)
      : specs_(operands_of(op)), inputs_(inputs), arithmetic_(arithmetic_dtype(op)) {
    for (const OperandSpec& spec : specs_) {
      if (spec.is_output) {
        const Matrix zeros = zeros_for(spec, rows);
        results_[spec.slot] = {.values = zeros, .sizes = zeros, .slacks = zeros};
        sums_[spec.slot].resize(spec.is_column_sum() ? zeros.values().size() : 0);
      }
    }
  }

  DType arithmetic() const { return arithmetic_; }

  // Empty unless the launch has such an input.
  std::span<const double> input(std::string_view name, int64_t row) const {
    const OperandSpec* spec = find_operand(specs_, name);
    return spec == nullptr || spec->is_output ? std::span<const double>()
                                              : inputs_.at(spec->slot).row(row);
  }

  // A value for each column. A short form's backward lacks the inputs that make no difference.
  Estimates spread_input(std::string_view name, int64_t row, int64_t width) const {
    const std::span<const double> values = input(name, row);
    Estimates all(static_cast<size_t>(width));
    for (size_t column = 0; column < all.size() && !values.empty(); ++column) {
      all[column].value = values[column % values.size()];
    }
    return all;
  }

  // As a `round` step, or a store, would leave a value.
  Estimate round(const Estimate& a, DType dtype) const {
    const bool changes_nothing = is_real(dtype) && size_of(dtype) >= size_of(arithmetic_);
    return changes_nothing ? a : rounded(a, dtype, relative_tolerance(arithmetic_));
  }

  DType dtype(std::string_view name) const {
    const OperandSpec* spec = find_operand(specs_, name);
    return spec == nullptr ? arithmetic_ : spec->dtype;
  }

  // A row of an output, if the launch has it. A sum adds the row to what it has.
  void put(std::string_view name, int64_t row, const Estimates& values) {
    const OperandSpec* spec = find_operand(specs_, name);
    if (spec == nullptr || !spec->is_output) {
      return;
    }
    const size_t start = results_.at(spec->slot).values.offset(row);
    for (size_t column = 0; column < values.size(); ++column) {
      if (spec->is_column_sum()) {
        accumulate(sums_.at(spec->slot)[start + column], values[column]);
      } else {
        set(*spec, start + column, values[column]);
      }
    }
  }

  // From the gradient at each element to that of an input.
  void put_gradient(const std::string& name, int64_t row, const Estimates& values) {
    const OperandSpec* spec = find_operand(specs_, gradient_name(name));
    Estimate total;
    for (const Estimate& each : values) {
      accumulate(total, each);
    }
    const bool is_per_row = spec != nullptr && spec->layout == Layout::row;
    put(gradient_name(name), row, is_per_row ? Estimates{total} : values);
  }

  Expectations finish() && {
    for (const OperandSpec& spec : specs_) {
      for (size_t index = 0; spec.is_column_sum() && index < sums_[spec.slot].size(); ++index) {
        set(spec, index, sums_[spec.slot][index]);
      }
    }
    return std::move(results_);
  }

 private:
  // A sum over one axis has the rows of its input.
  Matrix zeros_for(const OperandSpec& spec, int64_t rows) const {
    if (spec.layout != Layout::outer && spec.layout != Layout::inner) {
      return {spec.is_column_sum() ? 1 : rows, columns_of(spec)};
    }
    const Matrix& model = inputs_.at(find_operand(specs_, spec.name.substr(1))->slot);
    return {model.rows(), model.columns(), model.run()};
  }

  void set(const OperandSpec& spec, size_t index, const Estimate& estimate) {
    Expected& expected = results_.at(spec.slot);
    expected.values.elements()[index] =
        round_to(real_type(spec.dtype), static_cast<double>(estimate.value));
    expected.sizes.elements()[index] = estimate.largest_term();
    expected.slacks.elements()[index] = estimate.slack;
  }

  std::vector<OperandSpec> specs_;
  const Data& inputs_;
  DType arithmetic_;
  Expectations results_;
  std::map<Operand, Estimates> sums_;
};

// Takes one row through the steps, and its gradient back.
class RowEvaluation {
 public:
  enum class Statistics : uint8_t { as_the_kernel_has_them, computed };

  RowEvaluation(const std::vector<Step>& steps, int64_t width, Operands& operands, int64_t row,
                Statistics statistics = Statistics::as_the_kernel_has_them)
      : steps_(steps),
        width_(width),
        operands_(operands),
        row_(row),
        computes_statistics_(statistics == Statistics::computed) {
    history_.push_back(operands.spread_input("x", row, width));
    for (const Step& step : steps) {
      Estimates v = history_.back();
      std::visit([&](const auto& kind) { this->forward(kind, v); }, step);
      history_.push_back(std::move(v));
    }
  }

  // Those of the norm that has `stats`.
  nj::Statistics statistics() const { return statistics_; }

  void go_back() {
    Estimates g(static_cast<size_t>(width_));
    for (size_t position = steps_.size(); position-- > 0;) {
      std::visit([&](const auto& kind) { this->backward(kind, position, g); }, steps_[position]);
    }
    add_gradient("x", g);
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
    operands_.put(store.name, row_, v);
    if (!operands_.input(store.name, row_).empty()) {
      v = operands_.spread_input(store.name, row_, width_);
    }
  }

  void forward(const step::Quant& step, const Estimates& v) {
    const Quant& quant = step.quant;
    const std::string name = scale_name(step);
    const size_t group = quant.scale == QuantScale::group ? quant.group : v.size();
    Estimates scales;
    Estimates q;
    for (size_t first = 0; first < v.size(); first += group) {
      const std::span<const Estimate> values = std::span(v).subspan(first, group);
      scales.push_back(quant.scale == QuantScale::fixed
                           ? Estimate{.value = operands_.input(name, row_)[0]}
                           : quant_scale(values, quant.dtype));
      const Estimate factor = reciprocal(operands_.round(scales.back(), operands_.dtype(name)));
      for (const Estimate& each : values) {
        // Many a quotient of two short numbers is a tie, which the reciprocal's last bit would
        // break.
        q.push_back(each * factor);
        q.back().value = in_arithmetic(static_cast<double>(q.back().value));
      }
    }
    operands_.put(name, row_, scales);
    operands_.put(step.to, row_, q);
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

  static void backward(const step::Round& /*round*/, size_t /*position*/, Estimates& /*g*/) {}
  static void backward(const step::Quant& /*quant*/, size_t /*position*/, Estimates& /*g*/) {}

  void add_gradient(const std::string& name, const Estimates& more) {
    Estimates& total = gradients_[name];
    total.resize(more.size());
    std::ranges::transform(total, more, total.begin(), std::plus());
  }

  const std::vector<Step>& steps_;
  int64_t width_;
  Operands& operands_;
  int64_t row_;
  bool computes_statistics_;
  std::vector<Estimates> history_;    // v before each step, and after the last.
  std::map<size_t, Estimate> rstds_;  // Of the norm at each position.
  nj::Statistics statistics_ = {};
  std::map<std::string, Estimates> gradients_;
};

// Its steps are plain rms norms, products and stores.
void evaluate_complex_row(const Op& op, Operands& operands, int64_t row) {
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
  const std::vector<Step> steps = steps_of(op);
  Operands operands(op, rows, inputs);
  for (int64_t row = 0; row < rows; ++row) {
    if (is_complex(op.dtype)) {
      evaluate_complex_row(op, operands, row);
      continue;
    }
    RowEvaluation evaluation(steps, op.hidden, operands, row);
    if (op.backward.any()) {
      evaluation.go_back();
    }
  }
  return std::move(operands).finish();
}

std::vector<Statistics> steps_statistics(const Op& op, int64_t rows, const Data& inputs) {
  const std::vector<Step> steps = steps_of(op);
  Operands operands(op, rows, inputs);
  std::vector<Statistics> all;
  for (int64_t row = 0; row < rows; ++row) {
    all.push_back(
        RowEvaluation(steps, op.hidden, operands, row, RowEvaluation::Statistics::computed)
            .statistics());
  }
  return all;
}

}  // namespace nj
