// The rules that every description must keep, and those of the short form.
#include <algorithm>

#include "runtime/core/error.h"
#include "runtime/core/op_operands.h"
#include "runtime/core/quant_validate.h"
#include "runtime/core/short_form.h"
#include "runtime/core/steps.h"
#include "runtime/core/steps_validate.h"
#include "runtime/core/text.h"

namespace nj {
namespace {

// The names that `dtypes` may have. The same object can then serve forward and backward.
std::vector<std::string> typed_names(const Op& op) {
  if (is_short_form(op)) {
    std::vector<std::string> names(kFixedNames.begin(), kFixedNames.end());
    names.insert(names.end(), {"dresidual", "dpre_bias", "dgate", "n"});
    for (const OperandSpec& spec : forward_operands(op)) {
      if (std::ranges::count(names, spec.name) == 0) {
        names.push_back(spec.name);
      }
    }
    return names;
  }
  std::vector<std::string> names;
  for (const OperandSpec& spec : forward_operands(op)) {
    names.push_back(spec.name);
    if (spec.role == Role::data) {
      names.push_back(gradient_name(spec.name));
    }
  }
  return names;
}

void check_override(const Op& op, const std::string& name, DType dtype) {
  const Role role = role_of(op, name);
  if (role == Role::quantized) {
    reject("the type of {0} is set by quant.dtype or quant.format, not by dtypes.{0}", name);
  }
  if (role == Role::index) {
    if (!is_index(dtype)) {
      reject("dtypes.{} must be i32 or i64, not {}", name, name_of(dtype));
    }
    return;
  }
  if (!is_plain(dtype)) {
    reject(
        "dtypes.{} cannot be {}: only the output of quant is quantized, and only an index is "
        "an integer",
        name, name_of(dtype));
  }
  const bool may_be_complex = !is_short_form(op) || name == "x" || name == "weight" || name == "y";
  if (is_complex(dtype) && !(may_be_complex && is_complex(op.dtype))) {
    reject("dtypes.{} cannot be {}: only {} of a complex op are complex", name, name_of(dtype),
           is_short_form(op) ? "x, weight and y" : "the operands");
  }
}

void check_dtypes(const Op& op) {
  Json given = Json::Object();
  for (const auto& [name, dtype] : op.dtypes) {
    given.set(name, true);
  }
  const std::vector<std::string> names = typed_names(op);
  given.check_keys("dtypes", std::vector<std::string_view>(names.begin(), names.end()));
  for (const auto& [name, dtype] : op.dtypes) {
    check_override(op, name, dtype);
  }
}

void check_gradients(const Op& op) {
  std::vector<std::string> inputs;
  for (const OperandSpec& spec : forward_operands(op)) {
    if (!spec.is_output && spec.role == Role::data) {
      inputs.push_back(spec.name);
    }
  }
  for (const std::string& name : op.backward.names()) {
    if (std::ranges::count(inputs, name) == 0) {
      reject("backward asks for the gradient of {}, but the op's inputs are {}", quote(name),
             join(inputs));
    }
  }
}

void refuse_with(std::string_view feature, std::string_view key, bool is_set) {
  if (is_set) {
    reject("{} cannot be combined with {}", key, feature);
  }
}

void check_complex(const Op& op) {
  constexpr std::string_view kFeature = "a complex dtype";
  refuse_with(kFeature, "pre_bias", op.pre_bias);
  refuse_with(kFeature, "x_scale", op.x_scale != 1);
  refuse_with(kFeature, "gate", op.gate != Gate::none);
  refuse_with(kFeature, "quant", op.quant.has_value());
  refuse_with(kFeature, "a norm other than rms", op.norm != Norm::rms);
  refuse_with(kFeature, "backward", op.backward.any());
  refuse_with(kFeature, "residual", op.residual);
  refuse_with(kFeature, "bias", op.bias);
  refuse_with(kFeature, "weight_offset", op.weight_offset != 0);
  refuse_with(kFeature, "rounding", op.rounding != Rounding::once);
  refuse_with(kFeature, "stats", op.stats != Stats::none);
  if (!is_complex(dtype_of(op, "x")) || !is_complex(dtype_of(op, "y"))) {
    reject("x and y must both be complex when dtype is {}", name_of(op.dtype));
  }
}

// What must hold before its steps and operands can be listed.
void check_short_form(const Op& op) {
  if (op.quant) {
    check_quant(*op.quant, op.hidden);
  }
  if (op.weight_offset != 0 && !op.weight) {
    reject("weight_offset needs a weight, but weight is false");
  }
  if (is_complex(op.dtype)) {
    check_complex(op);
  }
  if (op.backward.any()) {
    refuse_with("backward", "quant", op.quant.has_value());
    refuse_with("backward", "stats \"partial\"", op.stats == Stats::partial);
  }
}

void check_short_form_values(const Op& op) {
  const DType arithmetic = arithmetic_dtype(op);
  check_eps(op.eps, arithmetic);
  check_number("x_scale", op.x_scale, arithmetic);
  check_number("weight_offset", op.weight_offset, arithmetic);
  if (op.quant) {
    check_quant_types(op, {.quant = *op.quant});
  }
}

}  // namespace

void validate(const Op& op) {
  if (op.parts.empty()) {
    check_count("hidden", op.hidden);
  }
  if (!is_plain(op.dtype)) {
    reject("dtype cannot be {}; for a quantized output, use quant", name_of(op.dtype));
  }
  is_short_form(op) ? check_short_form(op) : check_steps(op);
  check_dtypes(op);
  check_gradients(op);
  is_short_form(op) ? check_short_form_values(op) : check_step_values(op);
}

}  // namespace nj
