#include "tools/harness/short_form_reference.h"

#include <algorithm>
#include <cmath>
#include <complex>

#include "tools/harness/numbers.h"

namespace nj {
namespace {

// Sums are wider than f64, so that the reference is well inside the tolerance for f64 data too.
using Wide = long double;

// An op with its types looked up, which is too slow to do for each element.
struct TypedOp : Op {
  explicit TypedOp(const Op& op)
      : Op(op), arithmetic(arithmetic_dtype(op)), normalized(dtype_of(op, "n")) {
    std::ranges::transform(kFixedNames, types.begin(),
                           [&](std::string_view name) { return dtype_of(op, name); });
  }

  DType type_of(Operand operand) const { return types[index_of(operand)]; }

  DType arithmetic;
  DType normalized;
  std::array<DType, kFixedNames.size()> types = {};
};

DType coarser(DType a, DType b) {
  return step_at(a, 1) >= step_at(b, 1) ? a : b;
}

double silu(double gate) {
  return gate / (1 + std::exp(-gate));
}

// A row as it is normalized.
struct Centered {
  std::vector<double> values;  // Less the mean, for LayerNorm.
  double mean = 0;
  double second_moment = 0;
  double rstd = 0;
};

// One row of an op's inputs, and the steps of its formula.
class RowFormula {
 public:
  RowFormula(const TypedOp& op, const Data& inputs, int64_t row)
      : op_(op), width_(static_cast<size_t>(op.hidden)), arithmetic_(op.arithmetic) {
    for (const auto& [operand, matrix] : inputs) {
      rows_.at(index_of(operand)) = matrix.row(row);
    }
  }

  double input(Operand operand, size_t column = 0) const {
    return rows_[index_of(operand)][column];
  }

  double weight(size_t column) const {
    if (!op_.weight) {
      return 1;
    }
    const double weight = input(Operand::weight, column);
    if (op_.offset_rounding == OffsetRounding::stored) {
      return as(Operand::weight, in_arithmetic(weight + in_arithmetic(op_.weight_offset)));
    }
    return weight + op_.weight_offset;
  }

  // x_scale * x + pre_bias + residual, before the sum is rounded to its type.
  double sum(size_t column) const {
    double s = in_arithmetic(input(Operand::x, column) * in_arithmetic(op_.x_scale));
    if (op_.sum_rounding != SumRounding::exact) {
      s = as(Operand::x, s);
    }
    if (op_.pre_bias) {
      s = in_arithmetic(s + input(Operand::pre_bias, column));
    }
    return op_.residual ? in_arithmetic(s + input(Operand::residual, column)) : s;
  }

  Centered with_true_statistics() const {
    Centered row{.values = normalized_input()};
    if (op_.norm == Norm::layer) {
      // A mean's own rounding is not small beside the spread of a nearly constant row.
      for (int pass = 0; pass < 3; ++pass) {
        row.mean += subtract_mean(row.values);
      }
    }
    Wide squares = 0;
    for (const Wide value : row.values) {
      squares += value * value;
    }
    row.second_moment = static_cast<double>(op_.norm == Norm::l2 ? squares : squares / width_);
    row.rstd = 1 / std::sqrt(row.second_moment + op_.eps);
    return row;
  }

  Centered with_given_statistics() const {
    Centered row{.values = normalized_input(),
                 .mean = op_.norm == Norm::layer ? input(Operand::mean) : 0,
                 .rstd = input(Operand::rstd)};
    for (double& value : row.values) {
      value -= row.mean;
    }
    return row;
  }

  double as(Operand operand, double value) const { return round_to(op_.type_of(operand), value); }
  double in_arithmetic(double value) const { return round_to(arithmetic_, value); }

 private:
  std::vector<double> normalized_input() const {
    std::vector<double> values(width_);
    for (size_t column = 0; column < width_; ++column) {
      values[column] = op_.backward.any() ? input(op_.residual ? Operand::sum : Operand::x, column)
                                          : forward_input(column);
    }
    return values;
  }

  double forward_input(size_t column) const {
    double s = sum(column);
    if (op_.sum_rounding != SumRounding::exact && (op_.residual || op_.pre_bias)) {
      s = as(Operand::sum, s);
    }
    if (op_.sum_rounding == SumRounding::input) {
      s = as(Operand::x, s);
    }
    return op_.gate == Gate::before ? s * silu(input(Operand::gate, column)) : s;
  }

  double subtract_mean(std::vector<double>& values) const {
    Wide total = 0;
    for (const double value : values) {
      total += value;
    }
    const auto mean = static_cast<double>(total / width_);
    for (double& value : values) {
      value -= mean;
    }
    return mean;
  }

  const TypedOp& op_;
  size_t width_;
  DType arithmetic_;
  std::array<std::span<const double>, kMaxOperands> rows_;
};

// Where one row's results go. Those of operands that the op does not have are dropped.
class RowResults {
 public:
  RowResults(const TypedOp& op, Expectations& results, int64_t row) {
    for (auto& [operand, expected] : results) {
      slots_.at(index_of(operand)) = {.values = expected.values.row(row),
                                      .sizes = expected.sizes.row(row),
                                      .dtype = real_type(op.type_of(operand))};
    }
  }

  void put(Operand operand, size_t column, double value, double size = 0) {
    const Slot& slot = slots_[index_of(operand)];
    if (!slot.values.empty()) {
      slot.values[column] = round_to(slot.dtype, value);
      slot.sizes[column] = operand == Operand::q ? size : std::max(size, std::abs(value));
    }
  }

 private:
  struct Slot {
    std::span<double> values;
    std::span<double> sizes;
    DType dtype = DType::f64;
  };

  std::array<Slot, kMaxOperands> slots_;
};

struct Element {
  double value;
  double largest_term;
};

DType precision_of_y(const TypedOp& op) {
  const DType y_type = real_type(op.type_of(Operand::y));
  return op.rounding == Rounding::before_weight ? coarser(y_type, op.normalized) : y_type;
}

Element forward_element(const TypedOp& op, const RowFormula& formula, const Centered& row,
                        size_t column) {
  const double n = row.values[column] * row.rstd;
  const double weight = formula.weight(column);
  const double bias = op.bias ? formula.input(Operand::bias, column) : 0;
  const double gate = op.gate == Gate::after ? silu(formula.input(Operand::gate, column)) : 1;
  double product = n * weight;
  if (op.rounding == Rounding::before_weight) {
    product = formula.as(Operand::y, round_to(op.normalized, n) * weight);
  }
  // The mean is a term too, but one that outweighs the spread must not widen the tolerance.
  const double mean_term = std::min(std::abs(row.mean) * row.rstd, 1.0) * std::abs(weight);
  return {
      .value = formula.as(Operand::y, (product + bias) * gate),
      .largest_term = std::max({std::abs(product), std::abs(bias), mean_term}) * std::abs(gate)};
}

void quantize(const TypedOp& op, const Quant& quant, const RowFormula& formula,
              const std::vector<Element>& y, RowResults& results) {
  const size_t group =
      quant.scale == QuantScale::group ? static_cast<size_t>(quant.group) : y.size();
  // The type that y's terms have when they are added.
  const bool adds_rounded = op.rounding == Rounding::before_weight && op.bias;
  const DType precision = adds_rounded ? precision_of_y(op) : op.arithmetic;
  for (size_t first = 0; first < y.size(); first += group) {
    double largest = 1e-10;
    for (const Element& element : std::span(y).subspan(first, group)) {
      largest =
          std::isnan(element.value) ? element.value : std::max(largest, std::abs(element.value));
    }
    const double scale = quant.scale == QuantScale::fixed
                             ? formula.input(Operand::q_scale)
                             : formula.as(Operand::q_scale, largest / largest_of(quant.dtype));
    results.put(Operand::q_scale, first / group, scale);
    for (size_t column = first; column < first + group; ++column) {
      // Where y's terms cancel, its error can be many of the fine steps that fp8 has near zero.
      const auto [value, term] = y[column];
      const double inherited = term > 2 * std::abs(value) ? 2 * step_at(precision, term) : 0;
      results.put(Operand::q, column, formula.in_arithmetic(value / scale), inherited / scale);
    }
  }
}

void forward_row(const TypedOp& op, const RowFormula& formula, RowResults& results) {
  const Centered row =
      op.stats == Stats::input ? formula.with_given_statistics() : formula.with_true_statistics();
  results.put(Operand::mean, 0, row.mean);
  results.put(Operand::rstd, 0, op.stats == Stats::partial ? row.second_moment : row.rstd);
  if (op.stats == Stats::partial) {
    return;
  }
  std::vector<Element> y;
  for (size_t column = 0; column < row.values.size(); ++column) {
    y.push_back(forward_element(op, formula, row, column));
    results.put(Operand::y, column, y.back().value, y.back().largest_term);
    if (op.residual) {
      results.put(Operand::sum, column, formula.sum(column));
    }
  }
  if (op.quant) {
    quantize(op, *op.quant, formula, y, results);
  }
}

void complex_row(const TypedOp& op, const RowFormula& formula, RowResults& results) {
  using Complex = std::complex<Wide>;
  const auto element = [&](Operand operand, size_t column) {
    if (!is_complex(op.type_of(operand))) {
      return Complex(formula.input(operand, column));
    }
    return Complex(formula.input(operand, 2 * column), formula.input(operand, (2 * column) + 1));
  };
  const auto width = static_cast<size_t>(op.hidden);
  Complex squares = 0;
  for (size_t column = 0; column < width; ++column) {
    squares += element(Operand::x, column) * element(Operand::x, column);
  }
  const Complex rstd = Wide{1} / std::sqrt((squares / static_cast<Wide>(width)) + Wide{op.eps});
  for (size_t column = 0; column < width; ++column) {
    const Complex weight = op.weight ? element(Operand::weight, column) : Complex(1);
    const std::complex<double> y(element(Operand::x, column) * rstd * weight);
    results.put(Operand::y, 2 * column, y.real(), std::abs(y));
    results.put(Operand::y, (2 * column) + 1, y.imag(), std::abs(y));
  }
}

// A sum, and the sum of its terms' magnitudes.
struct Total {
  Wide value = 0;
  Wide size = 0;

  void add(Wide term) {
    value += term;
    size += std::abs(term);
  }
};

void input_gradient_row(const TypedOp& op, const RowFormula& formula, const Centered& row,
                        RowResults& results) {
  const size_t width = row.values.size();
  std::vector<double> g(width);
  Total projection;
  Total shift;
  for (size_t column = 0; column < width; ++column) {
    g[column] = formula.input(Operand::dy, column) * formula.weight(column);
    projection.add(g[column] * row.values[column] * row.rstd /
                   (op.norm == Norm::l2 ? 1 : Wide(width)));
    shift.add(op.norm == Norm::layer ? g[column] / Wide(width) : 0);
  }
  for (size_t column = 0; column < width; ++column) {
    const double n = row.values[column] * row.rstd;
    const double dsum = op.residual ? formula.input(Operand::dsum, column) : 0;
    const Wide value = (row.rstd * (g[column] - shift.value - (n * projection.value))) + dsum;
    const Wide terms = std::abs(g[column]) + shift.size + (std::abs(n) * projection.size);
    results.put(Operand::dx, column, static_cast<double>(value),
                static_cast<double>(row.rstd * terms) + std::abs(dsum));
  }
}

void backward(const TypedOp& op, int64_t rows, const Data& inputs, Expectations& results) {
  const auto width = static_cast<size_t>(op.hidden);
  std::vector<Total> dweight(width);
  std::vector<Total> dbias(width);
  for (int64_t index = 0; index < rows; ++index) {
    const RowFormula formula(op, inputs, index);
    const bool normalizes = op.backward.x || op.backward.weight;
    const Centered row = normalizes ? formula.with_given_statistics() : Centered();
    if (op.backward.x) {
      RowResults row_results(op, results, index);
      input_gradient_row(op, formula, row, row_results);
    }
    for (size_t column = 0; column < width; ++column) {
      const double dy = formula.input(Operand::dy, column);
      dweight[column].add(normalizes ? dy * row.values[column] * row.rstd : 0);
      dbias[column].add(dy);
    }
  }
  for (const auto& [operand, totals] :
       {std::pair(Operand::dweight, &dweight), std::pair(Operand::dbias, &dbias)}) {
    const auto found = results.find(operand);
    for (size_t column = 0; found != results.end() && column < width; ++column) {
      const Total& total = (*totals)[column];
      found->second.values.row(0)[column] =
          round_to(op.type_of(operand), static_cast<double>(total.value));
      found->second.sizes.row(0)[column] = static_cast<double>(total.size);
    }
  }
}

}  // namespace

Expectations short_form_reference(const Op& description, int64_t rows, const Data& inputs) {
  const TypedOp op(description);
  Expectations results;
  for (const OperandSpec& spec : operands_of(op)) {
    if (spec.is_output) {
      const Matrix zeros(spec.is_column_sum() ? 1 : rows, columns_of(spec));
      const bool follows_y = spec.slot == Operand::y || spec.slot == Operand::q_scale;
      const DType own = real_type(spec.dtype);
      results[spec.slot] = {.values = zeros,
                            .sizes = zeros,
                            .precision = follows_y ? coarser(own, precision_of_y(op)) : own};
    }
  }
  if (op.backward.any()) {
    backward(op, rows, inputs, results);
    return results;
  }
  for (int64_t row = 0; row < rows; ++row) {
    RowResults row_results(op, results, row);
    (is_complex(op.dtype) ? complex_row : forward_row)(op, RowFormula(op, inputs, row),
                                                       row_results);
  }
  return results;
}

std::vector<Statistics> short_form_statistics(const Op& op, int64_t rows, const Data& inputs) {
  const TypedOp typed(op);
  std::vector<Statistics> all;
  for (int64_t row = 0; row < rows; ++row) {
    const Centered centered = RowFormula(typed, inputs, row).with_true_statistics();
    all.push_back({.mean = centered.mean, .rstd = centered.rstd});
  }
  return all;
}

}  // namespace nj
