// The values of an op's operands, as doubles and apart from any layout in memory.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "runtime/core/op.h"
#include "tools/harness/row_numbers.h"

namespace nj {

// A matrix with fewer rows than the launch repeats them: one row is a shared weight, and `inner`
// rows are a weight per head. A complex element takes two columns, and a block one for each of its
// numbers.
class Matrix {
 public:
  Matrix() = default;
  // Each row stands for `run` neighbouring rows of the launch: `inner`, for a sample's modulation.
  Matrix(int64_t rows, int64_t columns, int64_t run = 1)
      : rows_(rows), columns_(columns), run_(run), values_(static_cast<size_t>(rows * columns)) {}
  // One row.
  explicit Matrix(std::vector<double> values)
      : rows_(1), columns_(std::ssize(values)), values_(std::move(values)) {}

  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  int64_t run() const { return run_; }
  // By the row of the launch.
  std::span<double> row(int64_t index) { return {&values_[offset(index)], size()}; }
  std::span<const double> row(int64_t index) const { return {&values_[offset(index)], size()}; }
  const std::vector<double>& values() const { return values_; }
  std::span<double> elements() { return values_; }
  // Where that row starts among the values.
  size_t offset(int64_t index) const { return static_cast<size_t>(index / run_ % rows_) * size(); }

 private:
  size_t size() const { return static_cast<size_t>(columns_); }

  int64_t rows_ = 0;
  int64_t columns_ = 0;
  int64_t run_ = 1;
  std::vector<double> values_;
};

using Data = std::map<Operand, Matrix>;

// In an op with parts, a launch's rows are its outer ones, and an operand may have several for
// each.
inline int64_t rows_of(const OperandSpec& spec, int64_t rows) {
  return rows * std::max<int64_t>(spec.inner, 1);
}

// The slots of the caches that an index places rows in. The matrix of such an output has the
// launch's rows, and NaN in those that are skipped.
int64_t slot_count(const Matrix& index);

// What the rows that are normalized look like.
enum class Distribution : uint8_t {
  normal,
  offset,   // 10,000 plus noise, where a naive variance cancels.
  outlier,  // Noise and one huge element, which is the first in every other row.
};

struct DataOptions {
  uint64_t seed = 1;
  Distribution distribution = Distribution::normal;
  int64_t parameter_rows = 1;  // Of the operands that are per column.
  int64_t inner = 1;           // Divides the row count. It sizes those per outer or inner index.
};

// A likely count of inner rows, which divides `rows`. It is 1 unless an operand depends on it.
int64_t usual_inner(const Op& op, int64_t rows);

// Values for every input of the op, each exact in its type. Statistics are the rows' true ones.
Data random_inputs(const Op& op, int64_t rows, const DataOptions& options = {});

}  // namespace nj
