// The norm operators of PyTorch, PaddlePaddle and torch_npu: typed wrappers over operators.h.
//
//     const ops::Call call = ops::rms_norm(ops::tensor(x, DType::f32, {rows, 4096}), {4096});
//     ops::Outputs outputs = call.outputs();  // Shapes and dtypes.
//     outputs[0].data = y;
//     call.run(outputs);
#ifndef NORMJIT_OPERATORS_HPP
#define NORMJIT_OPERATORS_HPP

#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "normjit/normjit.hpp"
#include "normjit/operators.h"

namespace normjit::ops {

using Shape = std::vector<int64_t>;
using Tensor = normjit_tensor;
using OptionalTensor = std::optional<Tensor>;

/// An operator's outputs in order. The `ndim` of one that the call lacks is NORMJIT_ABSENT.
using Outputs = std::array<Tensor, NORMJIT_MAX_OUTPUTS>;

/// A view of `data`, which is dense unless there are `strides`.
inline Tensor tensor(const void* data, DType dtype, const Shape& shape, const Shape& strides = {}) {
  if (shape.size() > NORMJIT_MAX_RANK || (!strides.empty() && strides.size() != shape.size())) {
    throw Error(NORMJIT_INVALID_ARGUMENT, "a tensor has at most 16 axes, and a stride for each");
  }
  Tensor view = {};
  view.data = data;
  view.dtype = static_cast<normjit_dtype>(dtype);
  view.ndim = static_cast<int32_t>(shape.size());
  uint64_t dense_stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    view.shape[axis] = shape[axis];
    view.strides[axis] = strides.empty() ? static_cast<int64_t>(dense_stride) : strides[axis];
    dense_stride *= static_cast<uint64_t>(shape[axis]);
  }
  return view;
}

/// Where a call runs. The fields of normjit_run_options, such as `stream`, are set directly.
struct RunOptions : normjit_run_options {
  explicit RunOptions(const char* target_name = "cpu") : normjit_run_options{} {
    struct_size = sizeof(normjit_run_options);
    target = target_name;
  }
};

/// An operator with its arguments, as the functions below return it. Each method checks the
/// operator's rules.
struct Call {
  normjit_operator which;
  std::array<OptionalTensor, NORMJIT_MAX_INPUTS> inputs;
  Shape normalized_shape = {};
  std::optional<double> eps = std::nullopt;
  uint32_t output_mask = 0;

  /// See normjit_call_outputs().
  Outputs outputs() const {
    const normjit_call call = to_c();
    Outputs described = {};
    check(normjit_call_outputs(&call, described.data()));
    return described;
  }

  /// See normjit_call_workspace_size().
  size_t workspace_size(const Outputs& into, const RunOptions& options = RunOptions()) const {
    const normjit_call call = to_c();
    size_t size = 0;
    check(normjit_call_workspace_size(&call, into.data(), &options, &size));
    return size;
  }

  /// See normjit_call_run().
  void run(const Outputs& into, const RunOptions& options = RunOptions()) const {
    const normjit_call call = to_c();
    check(normjit_call_run(&call, into.data(), &options));
  }

 private:
  normjit_call to_c() const {
    normjit_call call = {};
    call.struct_size = sizeof call;
    call.which = which;
    for (size_t index = 0; index < inputs.size(); ++index) {
      const OptionalTensor& input = inputs[index];
      call.inputs[index] = input ? &*input : nullptr;
    }
    call.normalized_shape = normalized_shape.data();
    call.normalized_ndim = normalized_shape.size();
    call.eps = eps ? &*eps : nullptr;
    call.output_mask = output_mask;
    return call;
  }
};

/// PaddlePaddle's RMSNorm. Outputs: y, invvar.
inline Call fused_rms_norm_ext(const Tensor& x, const Tensor& scale, double epsilon = 1e-5) {
  return {.which = NORMJIT_FUSED_RMS_NORM_EXT, .inputs = {x, scale}, .eps = epsilon};
}

/// PaddlePaddle's LayerNorm. Outputs: y, mean, invvar.
inline Call fast_ln(const Tensor& x, const Tensor& scale, const Tensor& bias,
                    double epsilon = 1e-5) {
  return {.which = NORMJIT_FAST_LN, .inputs = {x, scale, bias}, .eps = epsilon};
}

/// torch_npu's RMSNorm of a sum. Outputs: y, rstd, x.
inline Call npu_add_rms_norm(const Tensor& x1, const Tensor& x2, const Tensor& gamma,
                             double epsilon = 1e-6) {
  return {.which = NORMJIT_NPU_ADD_RMS_NORM, .inputs = {x1, x2, gamma}, .eps = epsilon};
}

/// torch_npu's RMSNorm. Outputs: y, rstd.
inline Call npu_rms_norm(const Tensor& self, const Tensor& gamma, double epsilon = 1e-6) {
  return {.which = NORMJIT_NPU_RMS_NORM, .inputs = {self, gamma}, .eps = epsilon};
}

/// The same, times 1 + gamma.
inline Call npu_gemma_rms_norm(const Tensor& self, const Tensor& gamma, double epsilon = 1e-6) {
  return {.which = NORMJIT_NPU_GEMMA_RMS_NORM, .inputs = {self, gamma}, .eps = epsilon};
}

/// The gradients of npu_rms_norm(). Outputs: dx, dgamma.
inline Call npu_rms_norm_backward(const Tensor& dy, const Tensor& self, const Tensor& gamma,
                                  const Tensor& rstd) {
  return {.which = NORMJIT_NPU_RMS_NORM_BACKWARD, .inputs = {dy, self, gamma, rstd}};
}

/// PyTorch's LayerNorm. Output: y.
inline Call layer_norm(const Tensor& input, Shape normalized_shape,
                       const OptionalTensor& weight = {}, const OptionalTensor& bias = {},
                       double eps = 1e-5) {
  return {.which = NORMJIT_LAYER_NORM,
          .inputs = {input, weight, bias},
          .normalized_shape = std::move(normalized_shape),
          .eps = eps};
}

/// PyTorch's LayerNorm with its statistics. Outputs: y, mean, rstd.
inline Call native_layer_norm(const Tensor& input, Shape normalized_shape,
                              const OptionalTensor& weight, const OptionalTensor& bias,
                              double eps) {
  return {.which = NORMJIT_NATIVE_LAYER_NORM,
          .inputs = {input, weight, bias},
          .normalized_shape = std::move(normalized_shape),
          .eps = eps};
}

/// The gradients of native_layer_norm(). Outputs: dx, dweight, dbias, each if the mask asks for it.
inline Call native_layer_norm_backward(const Tensor& grad_out, const Tensor& input,
                                       Shape normalized_shape, const Tensor& mean,
                                       const Tensor& rstd, const OptionalTensor& weight,
                                       const OptionalTensor& bias,
                                       std::array<bool, 3> output_mask) {
  return {.which = NORMJIT_NATIVE_LAYER_NORM_BACKWARD,
          .inputs = {grad_out, input, mean, rstd, weight, bias},
          .normalized_shape = std::move(normalized_shape),
          .output_mask =
              (output_mask[0] ? 1U : 0U) | (output_mask[1] ? 2U : 0U) | (output_mask[2] ? 4U : 0U)};
}

/// PyTorch's RMSNorm; by default, `eps` is the arithmetic type's machine epsilon. Output: y.
inline Call rms_norm(const Tensor& input, Shape normalized_shape, const OptionalTensor& weight = {},
                     std::optional<double> eps = std::nullopt) {
  return {.which = NORMJIT_RMS_NORM,
          .inputs = {input, weight},
          .normalized_shape = std::move(normalized_shape),
          .eps = eps};
}

}  // namespace normjit::ops

#endif  // NORMJIT_OPERATORS_HPP
