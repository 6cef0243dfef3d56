#include "tools/harness/data.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "runtime/core/op_operands.h"
#include "runtime/core/short_form.h"
#include "runtime/core/steps.h"
#include "tools/harness/numbers.h"
#include "tools/harness/reference.h"

namespace nj {
namespace {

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
  return spec.slot == Operand::weight || std::ranges::any_of(op.steps, [&](const Step& step) {
           const auto* mul = std::get_if<step::Mul>(&step);
           return mul != nullptr && *mul == step::Mul{.operand = spec.name, .per = mul->per};
         });
}

Matrix zero_matrix(const OperandSpec& spec, int64_t rows, const DataOptions& options) {
  if (spec.layout == Layout::outer) {
    return {rows / options.inner, columns_of(spec), options.inner};
  }
  if (spec.is_shared()) {
    return {spec.layout == Layout::inner ? options.inner : options.parameter_rows,
            columns_of(spec)};
  }
  return {rows, columns_of(spec)};
}

Matrix random_matrix(const Op& op, const OperandSpec& spec, int64_t rows,
                     const DataOptions& options) {
  Noise noise((options.seed * kFixedNames.size()) + index_of(spec.slot));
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
    for (int64_t row = 0;
         (is_mean || spec.name == "rstd") && is_statistic(op, spec.name) && row < rows; ++row) {
      inputs.at(spec.slot).row(row)[0] =
          round_to(spec.dtype, is_mean ? all[row].mean : all[row].rstd);
    }
  }
}

// The type that the operand is the static scale of, if it is one.
std::optional<DType> scaled_dtype(const Op& op, const OperandSpec& spec) {
  for (const Step& step : steps_of(op)) {
    const auto* quant = std::get_if<step::Quant>(&step);
    if (quant != nullptr && scale_name(*quant) == spec.name) {
      return quant->quant.dtype;
    }
  }
  return std::nullopt;
}

}  // namespace

int64_t usual_inner(const Op& op, int64_t rows) {
  constexpr int64_t kMostInner = 64;
  const bool matters = std::ranges::any_of(operands_of(op), [](const OperandSpec& spec) {
    return spec.layout == Layout::outer || spec.layout == Layout::inner;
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
    if (const std::optional<DType> quantized = scaled_dtype(op, spec)) {
      // Small enough that some elements saturate.
      inputs[spec.slot] = Matrix({round_to(spec.dtype, 2.5 / largest_of(*quantized))});
    } else if (is_statistic(op, spec.name)) {
      inputs[spec.slot] = Matrix(rows, 1);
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
