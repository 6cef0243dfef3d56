#include "tools/harness/step_operands.h"

#include "runtime/core/op_operands.h"

namespace nj {

StepOperands::StepOperands(const Op& op, int64_t rows, const Data& inputs)
    : specs_(operands_of(op)), inputs_(inputs), arithmetic_(arithmetic_dtype(op)), rows_(rows) {
  for (const OperandSpec& spec : specs_) {
    if (spec.is_output) {
      const Matrix zeros = zeros_for(spec);
      results_[spec.slot] = {.values = zeros, .sizes = zeros, .slacks = zeros};
      sums_[spec.slot].resize(spec.is_column_sum() ? zeros.values().size() : 0);
    }
  }
}

// A sum over one axis has the rows of its input.
Matrix StepOperands::zeros_for(const OperandSpec& spec) const {
  if (spec.layout != Layout::outer && spec.layout != Layout::inner) {
    return {spec.is_column_sum() ? 1 : rows_of(spec, rows_), columns_of(spec)};
  }
  const Matrix& model = matrix(spec.name.substr(1));
  return {model.rows(), model.columns(), model.run()};
}

const Matrix& StepOperands::matrix(std::string_view name) const {
  return inputs_.at(find_operand(specs_, name)->slot);
}

DType StepOperands::dtype(std::string_view name) const {
  const OperandSpec* spec = find_operand(specs_, name);
  return spec == nullptr ? arithmetic_ : spec->dtype;
}

int64_t StepOperands::enter(const Part& chain) {
  inner_ = std::max<int64_t>(chain.inner, 1);
  return rows_ * inner_;
}

int64_t StepOperands::own_row(const OperandSpec& spec, int64_t row) const {
  return spec.inner == inner_ ? row : row / inner_;
}

std::span<const double> StepOperands::input(std::string_view name, int64_t row) const {
  const OperandSpec* spec = find_operand(specs_, name);
  if (spec == nullptr || spec->is_output) {
    return {};
  }
  return inputs_.at(spec->slot).row(own_row(*spec, row));
}

Estimates StepOperands::spread_input(std::string_view name, int64_t row, int64_t width) const {
  const std::span<const double> values = input(name, row);
  Estimates all(static_cast<size_t>(width));
  for (size_t column = 0; column < all.size() && !values.empty(); ++column) {
    all[column].value = values[column % values.size()];
  }
  return all;
}

std::vector<std::span<const double>> StepOperands::table_rows(int64_t row) const {
  const Matrix& table = matrix("cos_sin");
  std::vector<std::span<const double>> rows;
  for (const double position : input("positions", row)) {
    const bool is_there = position >= 0 && position < static_cast<double>(table.rows());
    rows.push_back(is_there ? table.row(static_cast<int64_t>(position))
                            : std::span<const double>());
  }
  return rows;
}

Estimate StepOperands::round(const Estimate& a, DType dtype) const {
  const bool changes_nothing = is_real(dtype) && size_of(dtype) >= size_of(arithmetic_);
  return changes_nothing ? a : rounded(a, dtype, relative_tolerance(arithmetic_));
}

void StepOperands::put(std::string_view name, int64_t row, const Estimates& values,
                       const std::optional<std::string>& index) {
  const OperandSpec* spec = find_operand(specs_, name);
  if (spec == nullptr || !spec->is_output) {
    return;
  }
  Matrix& result = results_.at(spec->slot).values;
  const size_t start = result.offset(own_row(*spec, row));
  const double slot = index ? input(*index, row)[0] : 0;
  if (index && (slot < 0 || slot >= static_cast<double>(slot_count(matrix(*index))))) {
    std::ranges::fill(result.row(row), std::nan(""));
  } else if (spec->is_column_sum()) {
    for (size_t column = 0; column < values.size(); ++column) {
      accumulate(sums_.at(spec->slot)[start + column], values[column]);
    }
  } else {
    set_row(*spec, start, values);
  }
}

void StepOperands::put_gradient(const std::string& name, int64_t row, const Estimates& values) {
  const OperandSpec* spec = find_operand(specs_, "d" + name);
  Estimate total;
  for (const Estimate& each : values) {
    accumulate(total, each);
  }
  const bool is_per_row = spec != nullptr && spec->layout == Layout::row;
  put("d" + name, row, is_per_row ? Estimates{total} : values);
}

void StepOperands::set_row(const OperandSpec& spec, size_t start, const Estimates& values) {
  Expected& expected = results_.at(spec.slot);
  const std::vector<DType> dtypes = repeating_dtypes(spec);
  for (size_t column = 0; column < values.size(); ++column) {
    const Estimate& estimate = values[column];
    expected.values.elements()[start + column] =
        round_to(dtypes[column % dtypes.size()], static_cast<double>(estimate.value));
    expected.sizes.elements()[start + column] = estimate.largest_term();
    expected.slacks.elements()[start + column] = estimate.slack;
  }
}

Expectations StepOperands::finish() && {
  for (const OperandSpec& spec : specs_) {
    if (spec.is_column_sum()) {
      set_row(spec, 0, sums_.at(spec.slot));
    }
  }
  return std::move(results_);
}

}  // namespace nj
