// Which operands an op has, with their types and slots.
#include "runtime/core/op_operands.h"

#include <algorithm>

#include "runtime/core/short_form.h"
#include "runtime/core/step_errors.h"
#include "runtime/core/steps.h"
#include "runtime/core/text.h"

namespace nj {
namespace {

Layout layout_of(Per per) {
  constexpr std::array kLayouts = {Layout::element, Layout::column, Layout::outer, Layout::inner,
                                   Layout::row};
  return kLayouts.at(static_cast<size_t>(per));
}

std::string_view name_of(Layout layout) {
  return kLayoutNames.at(static_cast<size_t>(layout));
}

class ForwardOperands {
 public:
  explicit ForwardOperands(const Op& op) : hidden_(op.hidden) {
    add("x", Layout::element, false);
    const std::vector<Step> steps = steps_of(op);
    for (size_t position = 0; position < steps.size(); ++position) {
      in_step(position, [&] { add_those_of(steps[position]); });
    }
  }

  const std::vector<OperandSpec>& specs() const { return specs_; }

 private:
  void add_those_of(const Step& step) {
    std::visit(Cases{[&](const step::Norm& norm) { add_statistics(norm); },
                     [&]<step::Operation kOperation>(const step::Combine<kOperation>& combine) {
                       if (const std::string* name = input_of(step)) {
                         add(*name, layout_of(combine.per), false);
                       }
                     },
                     [](const step::Act& /*none*/) {}, [](const step::Round& /*none*/) {},
                     [&](const step::Store& store) { add(store.name, Layout::element, true); },
                     [&](const step::Quant& quant) { add_quantized(quant); }},
               step);
  }

  void add_statistics(const step::Norm& norm) {
    if (norm.stats == Stats::none) {
      return;
    }
    if (norm.norm == Norm::layer) {
      add_statistic("mean", Layout::row, norm.stats != Stats::input);
    }
    add_statistic("rstd", Layout::row, norm.stats != Stats::input);
  }

  void add_quantized(const step::Quant& step) {
    const Quant& quant = step.quant;
    add(step.to, Layout::element, true);
    const bool is_grouped = quant.scale == QuantScale::group;
    add_statistic(scale_name(step), is_grouped ? Layout::group : Layout::row,
                  quant.scale != QuantScale::fixed);
    specs_.back().width = is_grouped ? hidden_ / quant.group : 1;
  }

  void add_statistic(const std::string& name, Layout layout, bool is_output) {
    if (find_operand(specs_, name) != nullptr) {
      reject("it needs the name {} for an operand of its own, but an earlier step has taken it",
             quote(name));
    }
    add(name, layout, is_output);
    statistics_.push_back(name);
  }

  // An input may be used more than once.
  void add(const std::string& name, Layout layout, bool is_output) {
    const OperandSpec* earlier = find_operand(specs_, name);
    if (earlier == nullptr) {
      const int64_t width = layout == Layout::row ? 1 : hidden_;
      specs_.push_back({{.layout = layout, .is_output = is_output, .width = width}, name});
    } else if (std::ranges::count(statistics_, name) > 0) {
      reject("the name {} is taken by an operand of an earlier norm or quant", quote(name));
    } else if (earlier->is_output != is_output) {
      reject(
          "{} is used as both an input and an output. To write in place, give the output another "
          "name, and pass the same memory for both",
          quote(name));
    } else if (is_output) {
      reject("{} is stored twice", quote(name));
    } else if (earlier->layout != layout) {
      reject("{} is per {} here, but per {} before", quote(name), name_of(layout),
             name_of(earlier->layout));
    }
  }

  int64_t hidden_;
  std::vector<OperandSpec> specs_;
  std::vector<std::string> statistics_;
};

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
    if (spec.is_output && !is_statistic(op, spec.name)) {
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

// The operand whose type is this one's default; empty if there is none.
std::string_view model_of(const Op& op, std::string_view name) {
  const std::string_view rest = name.starts_with('d') ? name.substr(1) : "";
  if (is_short_form(op)) {
    if (name == "sum" || name == "n") {
      return name == "sum" ? "residual" : "x";
    }
    return rest;
  }
  const std::vector<OperandSpec> forward = forward_operands(op);
  return find_operand(forward, name) == nullptr ? rest : "";
}

}  // namespace

std::vector<OperandSpec> forward_operands(const Op& op) {
  return ForwardOperands(op).specs();
}

const OperandSpec* find_operand(const std::vector<OperandSpec>& operands, std::string_view name) {
  const auto found = std::ranges::find(operands, name, &OperandSpec::name);
  return found == operands.end() ? nullptr : &*found;
}

bool is_statistic(const Op& op, std::string_view name) {
  if (is_short_form(op)) {
    return name == "mean" || name == "rstd" || name == "q_scale";
  }
  return std::ranges::any_of(op.steps, [&](const Step& step) {
    if (const auto* norm = std::get_if<step::Norm>(&step)) {
      return norm->stats != Stats::none &&
             (name == "rstd" || (name == "mean" && norm->norm == Norm::layer));
    }
    const auto* quant = std::get_if<step::Quant>(&step);
    return quant != nullptr && name == scale_name(*quant);
  });
}

std::optional<DType> quantized_dtype(const Op& op, std::string_view name) {
  if (op.quant && name == "q") {
    return op.quant->dtype;
  }
  for (const Step& step : op.steps) {
    if (const auto* quant = std::get_if<step::Quant>(&step);
        quant != nullptr && quant->to == name) {
      return quant->quant.dtype;
    }
  }
  return std::nullopt;
}

DType default_dtype_of(const Op& op, std::string_view name) {
  if (is_statistic(op, name)) {
    return arithmetic_dtype(op);
  }
  if (const std::optional<DType> quantized = quantized_dtype(op, name)) {
    return *quantized;
  }
  const std::string_view model = model_of(op, name);
  return model.empty() ? op.dtype : dtype_of(op, model);
}

DType dtype_of(const Op& op, std::string_view name) {
  const auto chosen = op.dtypes.find(std::string(name));
  return chosen == op.dtypes.end() ? default_dtype_of(op, name) : chosen->second;
}

DType arithmetic_dtype(const Op& op) {
  const auto is_double = [&](std::string_view name) {
    return !is_statistic(op, name) && real_type(dtype_of(op, name)) == DType::f64;
  };
  const bool has_doubles =
      is_double("x") || std::ranges::any_of(list_operands(op), is_double, &OperandSpec::name);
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
