// For the steps' reference: an op's operands by name, with the values of its inputs and the results
// so far.
#pragma once

#include <optional>
#include <string>

#include "tools/harness/reference.h"
#include "tools/harness/step_formulas.h"

namespace nj {

class StepOperands {
 public:
  StepOperands(const Op& op, int64_t rows, const Data& inputs);

  DType arithmetic() const { return arithmetic_; }
  DType dtype(std::string_view name) const;

  // From now on, rows are counted as this chain has them. Returns how many it has.
  int64_t enter(const Part& chain);

  // Empty unless the launch has such an input.
  std::span<const double> input(std::string_view name, int64_t row) const;
  // A value for each column. A short form's backward lacks the inputs that make no difference.
  Estimates spread_input(std::string_view name, int64_t row, int64_t width) const;
  // The table's row for each of a row's positions; empty for one that it lacks.
  std::vector<std::span<const double>> table_rows(int64_t row) const;

  // As a `round` step, or a store, would leave a value.
  Estimate round(const Estimate& a, DType dtype) const;

  // A row of an output, if the launch has it. A sum adds the row to what it has.
  void put(std::string_view name, int64_t row, const Estimates& values,
           const std::optional<std::string>& index = std::nullopt);
  // From the gradient at each element to that of an input.
  void put_gradient(const std::string& name, int64_t row, const Estimates& values);

  Expectations finish() &&;

 private:
  int64_t own_row(const OperandSpec& spec, int64_t row) const;
  const Matrix& matrix(std::string_view name) const;
  Matrix zeros_for(const OperandSpec& spec) const;
  void set_row(const OperandSpec& spec, size_t start, const Estimates& values);

  std::vector<OperandSpec> specs_;
  const Data& inputs_;
  DType arithmetic_;
  int64_t rows_;
  int64_t inner_ = 1;  // Of the part at hand.
  Expectations results_;
  std::map<Operand, Estimates> sums_;
};

}  // namespace nj
