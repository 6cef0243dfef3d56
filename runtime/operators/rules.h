// The shape and dtype rules of PaddlePaddle's and PyTorch's operators: see docs/operators.md. Each
// function checks its arguments and plans the call. A null pointer is an absent tensor.
#pragma once

#include "runtime/operators/plan.h"

namespace nj::operators {

Plan fused_rms_norm_ext(const Tensor& x, const Tensor& scale, std::optional<double> epsilon);

Plan fast_ln(const Tensor& x, const Tensor& scale, const Tensor& bias,
             std::optional<double> epsilon);

// What PyTorch's operators share.
struct TorchArguments {
  const Tensor& input;
  Dims normalized_shape;
  const Tensor* weight = nullptr;
  const Tensor* bias = nullptr;
  std::optional<double> eps = {};
};

Plan layer_norm(const TorchArguments& arguments);
Plan native_layer_norm(const TorchArguments& arguments);
Plan native_layer_norm_backward(const TorchArguments& arguments, const Tensor& grad_out,
                                const Tensor& mean, const Tensor& rstd,
                                const Gradients& output_mask);
Plan rms_norm(const TorchArguments& arguments);

}  // namespace nj::operators
