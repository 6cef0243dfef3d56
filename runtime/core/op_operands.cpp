// Which operands an op has, with their types and slots.
#include "runtime/core/op_operands.h"

#include <algorithm>

#include "runtime/core/error.h"
#include "runtime/core/quant.h"
#include "runtime/core/short_form.h"
#include "runtime/core/steps.h"
#include "runtime/core/text.h"

namespace nj {
namespace {

// The forward inputs, the statistics that forward stored, and the gradient of each stored value.
// Then come the gradients that are asked for.
std::vector<OperandSpec> backward_operands(const Op& op, const std::vector<OperandSpec>& forward) {
  std::vector<OperandSpec> specs;
  const auto add_gradient = [&](OperandSpec spec) {
    const std::string name = gradient_name(spec.name);
    if (find_operand(forward, name) != nullptr) {
      reject("the gradient of {} is called {}, but a step uses that name", quote(spec.name),
             quote(name));
    }
    spec.name = name;
    spec.is_output = !spec.is_output;
    specs.push_back(spec);
  };
  for (OperandSpec spec : forward) {
    if (spec.is_output && spec.role == Role::data) {
      add_gradient(spec);
    } else {
      spec.is_output = false;
      specs.push_back(spec);
    }
  }
  for (const std::string& name : op.backward.names()) {
    add_gradient(*find_operand(forward, name));
  }
  return specs;
}

// Without their types and slots.
std::vector<OperandSpec> list_operands(const Op& op) {
  const std::vector<OperandSpec> forward = forward_operands(op);
  std::vector<OperandSpec> specs = op.backward.any() ? backward_operands(op, forward) : forward;
  if (!is_short_form(op)) {
    std::ranges::stable_partition(specs, [](const OperandSpec& spec) { return !spec.is_output; });
    return specs;
  }
  std::vector<OperandSpec> chosen;
  for (const std::string& name : short_form_operands(op)) {
    if (const OperandSpec* spec = find_operand(specs, name)) {
      chosen.push_back(*spec);
    } else {
      // Backward reads what forward stored.
      chosen.push_back(*find_operand(forward, name));
      chosen.back().is_output = false;
    }
  }
  return chosen;
}

// A name without a slot of its own takes the last that is free. Stored kernels and the programs
// that launch them have seen these slots, so this rule never changes.
void assign_slots(std::vector<OperandSpec>& specs) {
  if (specs.size() > kMaxOperands) {
    reject("the op has {} operands, and a launch takes at most {}", specs.size(), kMaxOperands);
  }
  const auto is_taken = [&](size_t slot) {
    return slot < kFixedNames.size() && find_operand(specs, kFixedNames[slot]) != nullptr;
  };
  size_t next = kMaxOperands;
  for (OperandSpec& spec : specs) {
    if (const std::optional<Operand> slot = fixed_slot(spec.name)) {
      spec.slot = *slot;
      continue;
    }
    while (is_taken(--next)) {
    }
    spec.slot = static_cast<Operand>(next);
  }
}

// Those that are not data. A short form's steps depend on its types, so they are not asked.
std::vector<OperandSpec> special_operands(const Op& op) {
  if (!is_short_form(op)) {
    return forward_operands(op);
  }
  std::vector<OperandSpec> specs = quant_operands({.quant = op.quant.value_or(Quant())}, op.hidden);
  for (const char* name : {"mean", "rstd", "q_scale"}) {
    specs.push_back({{}, name, Operand::x, Role::statistic});
  }
  return specs;
}

// The operand whose type is the default of a piece of data; empty if there is none.
std::string_view model_of(const Op& op, std::string_view name) {
  if (is_short_form(op) && (name == "sum" || name == "n")) {
    return name == "sum" ? "residual" : "x";
  }
  return name.starts_with('d') ? name.substr(1) : "";
}

}  // namespace

const OperandSpec* find_operand(const std::vector<OperandSpec>& operands, std::string_view name) {
  const auto found = std::ranges::find(operands, name, &OperandSpec::name);
  return found == operands.end() ? nullptr : &*found;
}

Role role_of(const Op& op, std::string_view name) {
  const std::vector<OperandSpec> specs = special_operands(op);
  const OperandSpec* spec = find_operand(specs, name);
  return spec == nullptr ? Role::data : spec->role;
}

DType default_dtype_of(const Op& op, std::string_view name) {
  const std::vector<OperandSpec> specs = special_operands(op);
  const OperandSpec* spec = find_operand(specs, name);
  if (spec == nullptr) {
    const std::string_view model = model_of(op, name);
    return model.empty() ? op.dtype : dtype_of(op, model);
  }
  switch (spec->role) {
    case Role::statistic:
      return arithmetic_dtype(op);
    case Role::index:
      return DType::i64;
    case Role::quantized:
      return spec->dtype;
    case Role::data:
    case Role::table:
      break;
  }
  return op.dtype;
}

DType dtype_of(const Op& op, std::string_view name) {
  const auto chosen = op.dtypes.find(std::string(name));
  return chosen == op.dtypes.end() ? default_dtype_of(op, name) : chosen->second;
}

DType arithmetic_dtype(const Op& op) {
  const auto is_double = [&](std::string_view name) {
    return real_type(dtype_of(op, name)) == DType::f64;
  };
  const bool has_doubles = (is_short_form(op) && is_double("x")) ||
                           std::ranges::any_of(list_operands(op), [&](const OperandSpec& spec) {
                             return spec.role == Role::data && is_double(spec.name);
                           });
  return has_doubles ? DType::f64 : DType::f32;
}

std::vector<OperandSpec> operands_of(const Op& op) {
  std::vector<OperandSpec> specs = list_operands(op);
  assign_slots(specs);
  for (OperandSpec& spec : specs) {
    spec.dtype = dtype_of(op, spec.name);
  }
  return specs;
}

}  // namespace nj
