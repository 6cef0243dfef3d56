// The rules of torch_npu's operators, in the manner of rules.h.
#pragma once

#include <array>

#include "runtime/operators/plan.h"

namespace nj::operators {

Plan npu_rms_norm(const Tensor& self, const Tensor& gamma, std::optional<double> epsilon);
Plan npu_gemma_rms_norm(const Tensor& self, const Tensor& gamma, std::optional<double> epsilon);
Plan npu_rms_norm_backward(const Tensor& dy, const Tensor& self, const Tensor& gamma,
                           const Tensor& rstd);

Plan npu_add_rms_norm(const Tensor& x1, const Tensor& x2, const Tensor& gamma,
                      std::optional<double> epsilon);

// What the operators that quantize share. Each has two branches, with an output of its own.
struct NormOfSum {
  const Tensor& x1;
  const Tensor& x2;
  const Tensor& gamma;
  const Tensor* beta = nullptr;
  std::optional<double> epsilon = {};
};

template <typename Value>
using ByBranch = std::array<Value, 2>;

// It divides by the scales, and takes floating zero points. The first branch must have scales.
Plan npu_add_rms_norm_quant(const NormOfSum& norm, ByBranch<const Tensor*> scales,
                            ByBranch<const Tensor*> zero_points);

Plan npu_add_rms_norm_dynamic_quant(const NormOfSum& norm, ByBranch<const Tensor*> smooth_scales,
                                    std::optional<ByBranch<bool>> output_mask);

}  // namespace nj::operators
