#include "runtime/operators/npu_rules.h"

#include "runtime/core/error.h"
#include "runtime/core/quant.h"
#include "runtime/operators/rule_parts.h"

namespace nj::operators {
namespace {

constexpr double kDefaultEps = 1e-6;

constexpr ByBranch<std::string_view> kQuantized = {"y1", "y2"};

// A plan for an RMSNorm of `x` over the axes of `gamma`.
Plan start_over_gamma(std::string_view name, const Tensor& x, const Tensor& gamma,
                      std::optional<double> epsilon) {
  require_real(name, x);
  require_rank("gamma", gamma, 1);
  if (gamma.rank() > x.rank()) {
    reject("gamma has shape {}, but may have no more axes than {}, which has shape {}",
           gamma.shape.text(), name, x.shape.text());
  }
  if (const Dims last = x.shape.last(gamma.rank()); gamma.shape != last) {
    require_shape("gamma", gamma, last, fmt::format("the last axes of {}", name));
  }
  Plan plan = start(Norm::rms, name, x, gamma.rank());
  plan.op.eps = require_finite("epsilon", epsilon.value_or(kDefaultEps));
  return plan;
}

// Writes the chain of an operator that quantizes.
class Quantizer {
 public:
  explicit Quantizer(const NormOfSum& norm)
      : norm_(norm), plan_(start_over_gamma("x1", norm.x1, norm.gamma, norm.epsilon)) {
    require_shape("x2", norm.x2, norm.x1.shape, "x1");
    require_dtype("x2", norm.x2, norm.x1.dtype, "x1");
    if (plan_.op.hidden == 0) {
      reject("gamma has shape {}, but must have elements", norm.gamma.shape.text());
    }
    plan_.op = {.hidden = plan_.op.hidden, .dtype = norm.x1.dtype, .eps = plan_.op.eps};
    add_input("x1", "x", norm.x1);
    add_input("x2", "residual", norm.x2);
  }

  // Huawei's kernels differ in what they round to the type of x1.
  void normalize(bool rounds_sum, bool rounds_products) {
    add(step::Add{"residual"});
    round_if(rounds_sum);
    add(step::Store{"sum"});
    add(step::Norm{});
    round_if(rounds_products);
    add_parameter("gamma", "weight", &norm_.gamma);
    add(step::Mul{.operand = "weight", .per = Per::column});
    round_if(rounds_products);
    if (add_parameter("beta", "bias", norm_.beta)) {
      add(step::Add{.operand = "bias", .per = Per::column});
    }
  }

  // Returns whether there is one.
  bool add_parameter(std::string_view name, const std::string& operand, const Tensor* tensor) {
    if (tensor != nullptr) {
      require_shape(name, *tensor, norm_.gamma.shape, "gamma");
      add_input(name, operand, *tensor);
    }
    return tensor != nullptr;
  }

  void quantize(size_t branch, const Quant& quant) {
    add(step::Quant{.quant = quant, .to = std::string(kQuantized.at(branch))});
  }

  void add_output(std::string_view name, const std::string& operand, DType dtype, const Dims& shape,
                  bool present = true) {
    std::optional<Argument>& output = plan_.outputs.emplace_back();
    if (present) {
      output = {.name = name, .tensor = dense_tensor(nullptr, dtype, shape), .in_chain = operand};
      if (is_real(dtype)) {
        plan_.op.dtypes[operand] = dtype;
      }
    }
  }

  // y1, y2 and x.
  void add_row_outputs(ByBranch<bool> present) {
    for (size_t branch = 0; branch < present.size(); ++branch) {
      const std::string_view name = kQuantized.at(branch);
      add_output(name, std::string(name), DType::i8, norm_.x1.shape, present.at(branch));
    }
    add_output("x", "sum", norm_.x1.dtype, norm_.x1.shape);
  }

  const Dims& rows() const { return plan_.rows; }
  Plan take() { return std::move(plan_); }

 private:
  void add(Step step) { plan_.op.steps.push_back(std::move(step)); }

  void round_if(bool rounds) {
    if (rounds) {
      add(step::Round{norm_.x1.dtype});
    }
  }

  void add_input(std::string_view name, const std::string& operand, const Tensor& tensor) {
    require_real(name, tensor);
    plan_.op.dtypes[operand] = tensor.dtype;
    plan_.inputs.push_back({.name = name, .tensor = tensor, .in_chain = operand});
  }

  const NormOfSum& norm_;
  Plan plan_;
};

QuantNames names_of(size_t branch) {
  return QuantNames(std::string(kQuantized.at(branch)));
}

}  // namespace

Plan npu_rms_norm(const Tensor& self, const Tensor& gamma, std::optional<double> epsilon) {
  Plan plan = start_over_gamma("self", self, gamma, epsilon);
  add_input(plan, "self", Operand::x, &self);
  add_input(plan, "gamma", Operand::weight, &gamma);
  add_output(plan, "y", Operand::y, self.dtype, self.shape);
  add_output(plan, "rstd", Operand::rstd, DType::f32, kept_shape(plan, self));
  return plan;
}

Plan npu_gemma_rms_norm(const Tensor& self, const Tensor& gamma, std::optional<double> epsilon) {
  Plan plan = npu_rms_norm(self, gamma, epsilon);
  plan.op.weight_offset = 1;
  return plan;
}

Plan npu_rms_norm_backward(const Tensor& dy, const Tensor& self, const Tensor& gamma,
                           const Tensor& rstd) {
  Plan plan = start_over_gamma("self", self, gamma, std::nullopt);
  plan.op.backward = {.x = true, .weight = true};
  require_shape("dy", dy, self.shape, "self");
  require_dtype("dy", dy, self.dtype, "self");
  require_dtype("rstd", rstd, DType::f32, "the forward operator's");
  add_input(plan, "dy", Operand::dy, &dy);
  add_input(plan, "self", Operand::x, &self);
  add_input(plan, "gamma", Operand::weight, &gamma);
  if (rstd.shape == plan.rows) {
    add_input(plan, "rstd", Operand::rstd, &rstd);
  } else {
    add_statistic_input(plan, "rstd", Operand::rstd, rstd, self);
  }
  add_output(plan, "dx", Operand::dx, self.dtype, self.shape);
  add_output(plan, "dgamma", Operand::dweight, DType::f32, gamma.shape);
  return plan;
}

Plan npu_add_rms_norm(const Tensor& x1, const Tensor& x2, const Tensor& gamma,
                      std::optional<double> epsilon) {
  Plan plan = start_over_gamma("x1", x1, gamma, epsilon);
  require_shape("x2", x2, x1.shape, "x1");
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

Plan npu_add_rms_norm_quant(const NormOfSum& norm, ByBranch<const Tensor*> scales,
                            ByBranch<const Tensor*> zero_points) {
  constexpr ByBranch<std::string_view> kScales = {"scales1", "scales2"};
  constexpr ByBranch<std::string_view> kZeroPoints = {"zero_points1", "zero_points2"};
  Quantizer chain(norm);
  const bool is_f16 = norm.x1.dtype == DType::f16;
  chain.normalize(is_f16 || norm.beta != nullptr, is_f16);
  for (size_t branch = 0; branch < scales.size(); ++branch) {
    const QuantNames names = names_of(branch);
    if (chain.add_parameter(kScales.at(branch), names.scale, scales.at(branch))) {
      const bool offset =
          chain.add_parameter(kZeroPoints.at(branch), names.offset, zero_points.at(branch));
      chain.quantize(branch, {.dtype = DType::i8, .scale = QuantScale::column, .offset = offset});
    } else if (zero_points.at(branch) != nullptr) {
      reject("{} is given, but {} is not", kZeroPoints.at(branch), kScales.at(branch));
    }
  }
  chain.add_row_outputs({true, scales[1] != nullptr});
  return chain.take();
}

Plan npu_add_rms_norm_dynamic_quant(const NormOfSum& norm, ByBranch<const Tensor*> smooth_scales,
                                    std::optional<ByBranch<bool>> output_mask) {
  constexpr ByBranch<std::string_view> kSmooth = {"smooth_scale1", "smooth_scale2"};
  constexpr ByBranch<std::string_view> kScales = {"scale1", "scale2"};
  require_shape("gamma", norm.gamma, norm.x1.shape.last(std::min<size_t>(norm.x1.rank(), 1)),
                "the last axis of x1");
  const ByBranch<bool> wanted = output_mask.value_or(
      ByBranch<bool>{true, smooth_scales[0] != nullptr && smooth_scales[1] != nullptr});
  if (!wanted[0] && !wanted[1]) {
    reject("output_mask must ask for y1, y2 or both");
  }
  Quantizer chain(norm);
  chain.normalize(false, false);
  for (size_t branch = 0; branch < wanted.size(); ++branch) {
    if (wanted.at(branch)) {
      const bool smooth = chain.add_parameter(kSmooth.at(branch), names_of(branch).smooth,
                                              smooth_scales.at(branch));
      chain.quantize(branch, {.dtype = DType::i8, .scaling = Scaling::ratio, .smooth = smooth});
    } else if (smooth_scales.at(branch) != nullptr) {
      reject("{} is given, but {}", kSmooth.at(branch),
             output_mask ? "output_mask leaves its output out" : "smooth_scale1 is not");
    }
  }
  chain.add_row_outputs(wanted);
  for (size_t branch = 0; branch < wanted.size(); ++branch) {
    chain.add_output(kScales.at(branch), names_of(branch).scale, DType::f32, chain.rows(),
                     wanted.at(branch));
  }
  return chain.take();
}

}  // namespace nj::operators
