#include "runtime/operators/rule_parts.h"

#include <cmath>

#include "runtime/core/error.h"

namespace nj::operators {

// ---- Checks ----

void require_real(std::string_view name, const Tensor& tensor) {
  if (!is_real(tensor.dtype)) {
    reject("{} has dtype {}, but must have f16, bf16, f32 or f64", name,
           array_dtype_name(tensor.dtype));
  }
}

void require_dtype(std::string_view name, const Tensor& tensor, DType dtype,
                   std::string_view source) {
  if (tensor.dtype != dtype) {
    reject("{} has dtype {}, but must have {}, as {} does", name, name_of(tensor.dtype),
           name_of(dtype), source);
  }
}

void require_shape(std::string_view name, const Tensor& tensor, const Dims& shape,
                   std::string_view source) {
  if (tensor.shape != shape) {
    reject("{} has shape {}, but must have {}, like {}", name, tensor.shape.text(), shape.text(),
           source);
  }
}

void require_rank(std::string_view name, const Tensor& tensor, size_t least) {
  if (tensor.rank() < least) {
    reject("{} has shape {}, but must have rank {} or more", name, tensor.shape.text(), least);
  }
}

double require_finite(std::string_view name, double value) {
  if (!std::isfinite(value)) {
    reject("{} is {}, but must be finite", name, value);
  }
  return value;
}

// ---- Building a plan ----

void add_input(Plan& plan, std::string_view name, Operand operand, const Tensor* tensor) {
  if (tensor == nullptr) {
    return;
  }
  if (!is_complex(plan.op.dtype) || !is_complex(tensor->dtype)) {
    require_real(name, *tensor);
  }
  plan.dtypes.of_operands[index_of(operand)] = tensor->dtype;
  plan.op.weight = plan.op.weight || operand == Operand::weight;
  plan.op.bias = plan.op.bias || operand == Operand::bias;
  plan.op.residual = plan.op.residual || operand == Operand::residual;
  plan.inputs.push_back({.name = name, .operand = operand, .tensor = *tensor});
}

void add_output(Plan& plan, std::string_view name, Operand operand, DType dtype, const Dims& shape,
                bool present) {
  std::optional<Argument>& output = plan.outputs.emplace_back();
  if (present) {
    output = {.name = name, .operand = operand, .tensor = dense_tensor(nullptr, dtype, shape)};
    plan.dtypes.of_operands[index_of(operand)] = dtype;
    plan.op.stats = operand == Operand::rstd ? Stats::output : plan.op.stats;
  }
}

Plan start(Norm norm, std::string_view name, const Tensor& x, size_t axes) {
  const int64_t hidden = x.shape.last(axes).product();
  if (hidden > kMaxHidden) {
    reject("{} has rows of {} elements, but may have at most {}", name, hidden, kMaxHidden);
  }
  Plan plan{.op = {.norm = norm, .hidden = hidden, .dtype = x.dtype, .weight = false},
            .rows = x.shape.first(x.rank() - axes)};
  plan.inputs.reserve(NORMJIT_MAX_INPUTS);
  plan.outputs.reserve(NORMJIT_MAX_OUTPUTS);
  return plan;
}

Dims kept_shape(const Plan& plan, const Tensor& x) {
  Dims shape = plan.rows;
  while (shape.size() < x.rank()) {
    shape.push_back(1);
  }
  return shape;
}

void add_statistic_input(Plan& plan, std::string_view name, Operand operand,
                         const Tensor& statistic, const Tensor& input) {
  const Dims kept = kept_shape(plan, input);
  if (statistic.shape != kept && statistic.shape != Dims{plan.rows.product()}) {
    reject("{} has shape {}, but must have {}, as the forward operator gives it", name,
           statistic.shape.text(), kept.text());
  }
  add_input(plan, name, operand, &statistic);
}

}  // namespace nj::operators
