#include "tools/harness/data.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "runtime/core/numeric.h"
#include "runtime/core/op_operands.h"
#include "runtime/core/short_form.h"
#include "runtime/core/steps.h"
#include "tools/harness/numbers.h"
#include "tools/harness/reference.h"

namespace nj {
namespace {

constexpr int64_t kTableRows = 40;

// The standard distributions differ between libraries, and a seed must mean the same everywhere.
class Noise {
 public:
  explicit Noise(uint64_t seed) : engine_(seed) {}

  // Close to normal, with unit variance: the sum of three uniform numbers.
  double next() {
    constexpr uint64_t kMask = (uint64_t{1} << 21U) - 1;
    const uint64_t bits = engine_();
    const uint64_t sum = (bits & kMask) + ((bits >> 21U) & kMask) + ((bits >> 42U) & kMask);
    // The odd scale fills the mantissa of a double.
    return ((static_cast<double>(sum) * 0x1p-20) - 3) * 1.000000123456789;
  }

  size_t below(size_t limit) { return engine_() % limit; }

 private:
  std::mt19937_64 engine_;
};

void shape_row(std::span<double> row, int64_t index, const OperandSpec& spec,
               Distribution distribution, Noise& noise) {
  if (is_complex(spec.dtype)) {
    // Equal parts would make the mean of the complex squares cancel to nearly nothing.
    for (auto column = static_cast<size_t>(index % 2); column < row.size(); column += 2) {
      row[column] *= 0.25;
    }
  } else if (distribution == Distribution::offset) {
    for (double& value : row) {
      value += 1e4;
    }
  } else if (distribution == Distribution::outlier) {
    row[index % 2 == 0 ? 0 : noise.below(row.size())] = spec.dtype == DType::f16 ? 2e4 : 1e6;
  }
}

// Weights lie around 1, and so does a chain's every plain factor.
bool is_factor(const Op& op, const OperandSpec& spec) {
  return spec.slot == Operand::weight || std::ranges::any_of(steps_of(op), [&](const Step& step) {
           const auto* mul = std::get_if<step::Mul>(&step);
           return !is_short_form(op) && mul != nullptr &&
                  *mul == step::Mul{.operand = spec.name, .per = mul->per};
         });
}

Matrix zero_matrix(const OperandSpec& spec, int64_t rows, const DataOptions& options) {
  if (spec.layout == Layout::outer || spec.role == Role::index) {
    return {rows / options.inner, columns_of(spec), options.inner};
  }
  if (spec.layout == Layout::inner) {
    return {rows_of(spec, options.inner), columns_of(spec)};
  }
  return {spec.is_shared() ? options.parameter_rows : rows_of(spec, rows), columns_of(spec)};
}

Noise noise_for(const OperandSpec& spec, const DataOptions& options) {
  return Noise((options.seed * kFixedNames.size()) + index_of(spec.slot));
}

// Each angle is arbitrary, so that no two entries can be taken for each other.
Matrix random_table(const OperandSpec& spec, const DataOptions& options) {
  Noise noise = noise_for(spec, options);
  Matrix table(kTableRows, spec.width);
  for (int64_t index = 0; index < table.rows(); ++index) {
    const std::span<double> row = table.row(index);
    for (size_t pair = 0; pair < row.size() / 2; ++pair) {
      const double angle = 2 * noise.next();
      row[pair] = round_to(spec.dtype, std::cos(angle));
      row[pair + (row.size() / 2)] = round_to(spec.dtype, std::sin(angle));
    }
  }
  return table;
}

// Positions lie in the table. Slots differ from each other, and one in sixteen is negative.
Matrix random_index(const OperandSpec& spec, int64_t rows, const DataOptions& options) {
  Noise noise = noise_for(spec, options);
  Matrix matrix = zero_matrix(spec, rows, options);
  std::vector<double> slots(static_cast<size_t>(slot_count(matrix)));
  std::iota(slots.begin(), slots.end(), 0);
  for (double& value : matrix.elements()) {
    if (spec.name == kPositionsName) {
      value = static_cast<double>(noise.below(kTableRows));
      continue;
    }
    std::swap(slots[noise.below(slots.size())], slots.back());
    value = noise.below(16) == 0 ? -1 : slots.back();
    slots.pop_back();
  }
  return matrix;
}

Matrix random_matrix(const Op& op, const OperandSpec& spec, int64_t rows,
                     const DataOptions& options) {
  Noise noise = noise_for(spec, options);
  const bool is_near_one = is_factor(op, spec);
  Matrix matrix = zero_matrix(spec, rows, options);
  for (int64_t index = 0; index < matrix.rows(); ++index) {
    const std::span<double> row = matrix.row(index * matrix.run());
    for (double& value : row) {
      value = is_near_one ? 1 + (0.25 * noise.next()) : noise.next();
    }
    if (spec.name == "x" || spec.name == "sum") {
      shape_row(row, index, spec, options.distribution, noise);
    }
    for (double& value : row) {
      value = round_to(real_type(spec.dtype), value);
    }
  }
  return matrix;
}

// Fills in the matrices that `inputs` has for them.
void set_true_statistics(const Op& op, int64_t rows, Data& inputs) {
  const std::vector<Statistics> all = reference_statistics(op, rows, inputs);
  for (const OperandSpec& spec : operands_of(op)) {
    const bool is_mean = spec.name == "mean";
    const bool is_wanted = (is_mean || spec.name == "rstd") && spec.role == Role::statistic;
    for (int64_t row = 0; is_wanted && row < std::ssize(all); ++row) {
      inputs.at(spec.slot).row(row)[0] =
          round_to(spec.dtype, is_mean ? all[row].mean : all[row].rstd);
    }
  }
}

// The values of a quant's input, if the operand is one. Some elements then saturate.
std::optional<Matrix> quant_input(const Op& op, const OperandSpec& spec,
                                  const DataOptions& options) {
  std::map<std::string, double> usual_values;
  for (const Step& step : steps_of(op)) {
    if (const auto* quant = std::get_if<step::Quant>(&step)) {
      usual_values.insert({{quant->to + "_scale", 2.5 / largest_of(quant->quant.dtype)},
                           {quant->to + "_scale_ub", 2.5},
                           {quant->to + "_global", 700},
                           {quant->to + "_smooth", 1},
                           {quant->to + "_offset", -9.5}});
    }
  }
  if (spec.role != Role::statistic || !usual_values.contains(spec.name)) {
    return std::nullopt;
  }
  // In a part, each head has its own.
  Matrix matrix(spec.layout == Layout::row ? rows_of(spec, 1) : 1, spec.width);
  Noise noise = noise_for(spec, options);
  for (double& value : matrix.elements()) {
    const double spread = matrix.values().size() > 1 ? 0.25 * noise.next() : 0;
    value = round_to(spec.dtype, usual_values.at(spec.name) * (1 + spread));
  }
  return matrix;
}

}  // namespace

int64_t slot_count(const Matrix& index) {
  constexpr int64_t kLargestPage = 16;
  return round_up(index.rows() + 1, kLargestPage);
}

int64_t usual_inner(const Op& op, int64_t rows) {
  constexpr int64_t kMostInner = 64;
  const bool matters = std::ranges::any_of(operands_of(op), [](const OperandSpec& spec) {
    return spec.inner == 0 && (spec.layout == Layout::outer || spec.layout == Layout::inner ||
                               spec.role == Role::index);
  });
  int64_t inner = matters ? kMostInner : 1;
  while (rows % inner != 0) {
    --inner;
  }
  return inner;
}

Data random_inputs(const Op& op, int64_t rows, const DataOptions& options) {
  Data inputs;
  bool takes_statistics = false;
  for (const OperandSpec& spec : operands_of(op)) {
    if (spec.is_output) {
      continue;
    }
    if (std::optional<Matrix> values = quant_input(op, spec, options)) {
      inputs[spec.slot] = std::move(*values);
    } else if (spec.role == Role::table) {
      inputs[spec.slot] = random_table(spec, options);
    } else if (spec.role == Role::index) {
      inputs[spec.slot] = random_index(spec, rows, options);
    } else if (spec.role == Role::statistic) {
      inputs[spec.slot] = Matrix(rows_of(spec, rows), 1);
      takes_statistics = true;
    } else {
      inputs[spec.slot] = random_matrix(op, spec, rows, options);
    }
  }
  if (takes_statistics) {
    set_true_statistics(op, rows, inputs);
  }
  return inputs;
}

}  // namespace nj
