#include "runtime/operators/rules.h"

#include <limits>

#include "runtime/core/error.h"
#include "runtime/operators/rule_parts.h"

namespace nj::operators {
namespace {

constexpr double kDefaultEps = 1e-5;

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
