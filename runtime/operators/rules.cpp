#include "runtime/operators/rules.h"

#include <cmath>
#include <limits>

#include "runtime/core/error.h"

namespace nj::operators {
namespace {

constexpr double kDefaultEps = 1e-5;
constexpr double kDefaultNpuEps = 1e-6;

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
                bool present = true) {
  std::optional<Argument>& output = plan.outputs.emplace_back();
  if (present) {
    output = {.name = name, .operand = operand, .tensor = dense_tensor(nullptr, dtype, shape)};
    plan.dtypes.of_operands[index_of(operand)] = dtype;
    plan.op.stats = operand == Operand::rstd ? Stats::output : plan.op.stats;
  }
}

// A plan that normalizes the last `axes` axes of `x`, and has no operands yet.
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

// The shape of `x` with its normalized axes set to 1.
Dims kept_shape(const Plan& plan, const Tensor& x) {
  Dims shape = plan.rows;
  while (shape.size() < x.rank()) {
    shape.push_back(1);
  }
  return shape;
}

// ---- What PyTorch's operators share ----

// These messages begin as PyTorch's do, because callers match them.
void check_torch_shapes(const TorchArguments& arguments) {
  const Dims& normalized = arguments.normalized_shape;
  if (normalized.empty()) {
    reject("Expected normalized_shape to be at least 1-dimensional, but it is []");
  }
  for (const auto& [name, parameter] :
       {std::pair("weight", arguments.weight), std::pair("bias", arguments.bias)}) {
    if (parameter != nullptr && parameter->shape != normalized) {
      reject("Expected {0} to be of same shape as normalized_shape, {1}, but {0} has shape {2}",
             name, normalized.text(), parameter->shape.text());
    }
  }
  const Dims& shape = arguments.input.shape;
  if (shape.size() < normalized.size() || shape.last(normalized.size()) != normalized) {
    reject("Given normalized_shape={}, the shape of input must end in it, but is {}",
           normalized.text(), shape.text());
  }
}

Plan start_torch(Norm norm, const TorchArguments& arguments) {
  check_torch_shapes(arguments);
  Plan plan = start(norm, "input", arguments.input, arguments.normalized_shape.size());
  add_input(plan, "input", Operand::x, &arguments.input);
  add_input(plan, "weight", Operand::weight, arguments.weight);
  add_input(plan, "bias", Operand::bias, arguments.bias);
  return plan;
}

Plan start_torch_forward(Norm norm, const TorchArguments& arguments) {
  const Tensor& input = arguments.input;
  double default_eps = kDefaultEps;
  if (norm == Norm::rms) {
    default_eps = real_type(input.dtype) == DType::f64 ? std::numeric_limits<double>::epsilon()
                                                       : std::numeric_limits<float>::epsilon();
  } else {
    require_real("input", input);
  }
  Plan plan = start_torch(norm, arguments);
  plan.op.eps = require_finite("eps", arguments.eps.value_or(default_eps));
  add_output(plan, "y", Operand::y, input.dtype, input.shape);
  return plan;
}

// Checks ATen's rule for LayerNorm, and returns the dtype of the parameters and the statistics.
DType layer_norm_parameter_dtype(const TorchArguments& arguments) {
  const DType input = arguments.input.dtype;
  const Tensor* first = arguments.weight != nullptr ? arguments.weight : arguments.bias;
  if (first == nullptr) {
    return input;
  }
  const bool is_half = size_of(input) == 2;
  if (first->dtype != input && (!is_half || first->dtype != DType::f32)) {
    reject("{} has dtype {}, but must have {}{} when input has {}",
           first == arguments.weight ? "weight" : "bias", name_of(first->dtype), name_of(input),
           is_half ? " or f32" : "", name_of(input));
  }
  if (arguments.bias != nullptr) {
    require_dtype("bias", *arguments.bias, first->dtype, "weight");
  }
  return first->dtype;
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

void add_parameter_gradient(Plan& plan, Operand gradient, const Tensor* parameter, bool wanted) {
  if (!wanted) {
    plan.outputs.emplace_back();
  } else if (parameter == nullptr) {
    reject("output_mask asks for {}, but there is no {}", fixed_name(gradient),
           gradient == Operand::dweight ? "weight" : "bias");
  } else {
    add_output(plan, fixed_name(gradient), gradient, parameter->dtype, parameter->shape);
  }
}

}  // namespace

Plan fused_rms_norm_ext(const Tensor& x, const Tensor& scale, std::optional<double> epsilon) {
  require_real("x", x);
  require_rank("x", x, 1);
  require_shape("scale", scale, x.shape.last(1), "the last axis of x");
  Plan plan = start(Norm::rms, "x", x, 1);
  plan.op.eps = require_finite("epsilon", epsilon.value_or(kDefaultEps));
  add_input(plan, "x", Operand::x, &x);
  add_input(plan, "scale", Operand::weight, &scale);
  add_output(plan, "y", Operand::y, x.dtype, x.shape);
  add_output(plan, "invvar", Operand::rstd, DType::f32, {plan.rows.product()});
  return plan;
}

Plan fast_ln(const Tensor& x, const Tensor& scale, const Tensor& bias,
             std::optional<double> epsilon) {
  require_real("x", x);
  require_rank("x", x, 2);
  require_real("scale", scale);
  if (scale.shape.product() != x.shape.back()) {
    reject("scale has shape {}, but must have {} elements, like the last axis of x",
           scale.shape.text(), x.shape.back());
  }
  require_shape("bias", bias, scale.shape, "scale");
  require_dtype("bias", bias, scale.dtype, "scale");
  Plan plan = start(Norm::layer, "x", x, 1);
  plan.op.eps = require_finite("epsilon", epsilon.value_or(kDefaultEps));
  if (plan.op.eps < 0) {
    reject("epsilon is {}, but must be zero or more", plan.op.eps);
  }
  add_input(plan, "x", Operand::x, &x);
  add_input(plan, "scale", Operand::weight, &scale);
  add_input(plan, "bias", Operand::bias, &bias);
  add_output(plan, "y", Operand::y, scale.dtype, x.shape);
  add_output(plan, "mean", Operand::mean, DType::f32, {plan.rows.product()});
  add_output(plan, "invvar", Operand::rstd, DType::f32, {plan.rows.product()});
  return plan;
}

Plan npu_add_rms_norm(const Tensor& x1, const Tensor& x2, const Tensor& gamma,
                      std::optional<double> epsilon) {
  require_real("x1", x1);
  require_rank("gamma", gamma, 1);
  if (gamma.rank() > x1.rank()) {
    reject("gamma has shape {}, but may have no more axes than x1, which has shape {}",
           gamma.shape.text(), x1.shape.text());
  }
  require_shape("x2", x2, x1.shape, "x1");
  require_shape("gamma", gamma, x1.shape.last(gamma.rank()), "the last axes of x1");
  Plan plan = start(Norm::rms, "x1", x1, gamma.rank());
  plan.op.eps = require_finite("epsilon", epsilon.value_or(kDefaultNpuEps));
  plan.op.rounding = Rounding::before_weight;
  plan.dtypes.normalized = gamma.dtype;
  add_input(plan, "x1", Operand::x, &x1);
  add_input(plan, "x2", Operand::residual, &x2);
  add_input(plan, "gamma", Operand::weight, &gamma);
  add_output(plan, "y", Operand::y, gamma.dtype, x1.shape);
  add_output(plan, "rstd", Operand::rstd, DType::f32, kept_shape(plan, x1));
  add_output(plan, "x", Operand::sum, gamma.dtype, x1.shape);
  return plan;
}

Plan layer_norm(const TorchArguments& arguments) {
  Plan plan = start_torch_forward(Norm::layer, arguments);
  layer_norm_parameter_dtype(arguments);
  return plan;
}

Plan native_layer_norm(const TorchArguments& arguments) {
  Plan plan = start_torch_forward(Norm::layer, arguments);
  const DType dtype = layer_norm_parameter_dtype(arguments);
  add_output(plan, "mean", Operand::mean, dtype, kept_shape(plan, arguments.input));
  add_output(plan, "rstd", Operand::rstd, dtype, kept_shape(plan, arguments.input));
  return plan;
}

Plan native_layer_norm_backward(const TorchArguments& arguments, const Tensor& grad_out,
                                const Tensor& mean, const Tensor& rstd,
                                const Gradients& output_mask) {
  const Tensor& input = arguments.input;
  require_real("input", input);
  require_dtype("grad_out", grad_out, input.dtype, "input");
  const DType dtype = layer_norm_parameter_dtype(arguments);
  // On CUDA, PyTorch's own forward operator gives f32 statistics for all f16 and bf16 input.
  if (size_of(dtype) != 2 || mean.dtype != DType::f32) {
    require_dtype("mean", mean, dtype, "the forward operator's");
  }
  require_dtype("rstd", rstd, mean.dtype, "mean");
  Plan plan = start_torch(Norm::layer, arguments);
  plan.op.backward = output_mask;
  require_shape("grad_out", grad_out, input.shape, "input");
  add_input(plan, "grad_out", Operand::dy, &grad_out);
  add_statistic_input(plan, "mean", Operand::mean, mean, input);
  add_statistic_input(plan, "rstd", Operand::rstd, rstd, input);
  add_output(plan, "dx", Operand::dx, input.dtype, input.shape, output_mask.x);
  add_parameter_gradient(plan, Operand::dweight, arguments.weight, output_mask.weight);
  add_parameter_gradient(plan, Operand::dbias, arguments.bias, output_mask.bias);
  return plan;
}

Plan rms_norm(const TorchArguments& arguments) {
  return start_torch_forward(Norm::rms, arguments);
}

}  // namespace nj::operators
