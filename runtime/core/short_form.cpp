#include "runtime/core/short_form.h"

#include <algorithm>

#include "runtime/core/quant.h"
#include "runtime/core/steps.h"

namespace nj {
namespace {

class Expansion {
 public:
  explicit Expansion(const Op& op) : op_(op), is_backward_(op.backward.any()) {
    add_sum();
    add_gate(Gate::before);
    steps_.emplace_back(step::Norm{
        .norm = op.norm, .eps = op.eps, .stats = is_backward_ ? Stats::input : op.stats});
    if (op.stats != Stats::partial) {
      add_affine();
      add_gate(Gate::after);
      add_outputs();
    }
  }

  const std::vector<Step>& steps() const { return steps_; }

 private:
  // s = x_scale * x + pre_bias + residual.
  void add_sum() {
    const bool rounds = op_.sum_rounding != SumRounding::exact;
    if (op_.x_scale != 1) {
      steps_.emplace_back(step::Mul{.operand = op_.x_scale});
      round_as("x", rounds);
    }
    if (op_.pre_bias) {
      steps_.emplace_back(step::Add{.operand = "pre_bias", .per = Per::column});
    }
    if (op_.residual) {
      steps_.emplace_back(step::Add{.operand = "residual"});
    }
    round_as("sum", rounds && (op_.pre_bias || op_.residual));
    if (op_.residual && op_.stats != Stats::partial) {
      steps_.emplace_back(step::Store{"sum"});
    }
    // Backward normalizes the sum as it was stored.
    round_as("x", op_.sum_rounding == SumRounding::input && !(is_backward_ && op_.residual));
  }

  void add_gate(Gate place) {
    if (op_.gate == place) {
      steps_.emplace_back(step::Mul{.operand = "gate", .through = Activation::silu});
    }
  }

  // y = n * (weight_offset + weight) + bias.
  void add_affine() {
    const bool rounds = op_.rounding == Rounding::before_weight && !is_backward_;
    round_as("n", rounds);
    if (op_.weight) {
      steps_.emplace_back(step::Mul{
          .operand = "weight",
          .per = Per::column,
          .offset = op_.weight_offset,
          .offset_rounding = op_.weight_offset == 0 ? OffsetRounding::exact : op_.offset_rounding});
    }
    round_as("y", rounds && (op_.bias || op_.gate == Gate::after));
    if (op_.bias) {
      steps_.emplace_back(step::Add{.operand = "bias", .per = Per::column});
    }
  }

  void add_outputs() {
    round_as("y", op_.quant.has_value());
    if (!op_.quant || op_.quant->keep_y) {
      steps_.emplace_back(step::Store{"y"});
    }
    if (op_.quant) {
      Quant quant = *op_.quant;
      quant.keep_y = false;
      steps_.emplace_back(step::Quant{.quant = quant});
    }
  }

  // A complex row is never rounded on its way.
  void round_as(std::string_view name, bool is_wanted) {
    if (is_wanted && !is_complex(op_.dtype)) {
      steps_.emplace_back(step::Round{dtype_of(op_, name)});
    }
  }

  const Op& op_;
  bool is_backward_;
  std::vector<Step> steps_;
};

using Candidates = std::vector<std::pair<std::string, bool>>;

Candidates forward_candidates(const Op& op) {
  const bool has_results = op.stats != Stats::partial;
  const bool is_layer = op.norm == Norm::layer;
  const bool reads_stats = op.stats == Stats::input;
  const bool stores_stats = op.stats == Stats::output || op.stats == Stats::partial;
  const std::vector<OperandSpec> of_quant =
      op.quant ? quant_operands({.quant = *op.quant}, op.hidden) : std::vector<OperandSpec>();
  Candidates candidates = {
      {"x", true},
      {"residual", op.residual},
      {"pre_bias", op.pre_bias},
      {"gate", op.gate == Gate::before || (op.gate == Gate::after && has_results)},
      {"weight", op.weight && has_results},
      {"bias", op.bias && has_results},
      {"mean", reads_stats && is_layer},
      {"rstd", reads_stats}};
  for (const OperandSpec& spec : of_quant) {
    candidates.emplace_back(spec.name, has_results && !spec.is_output);
  }
  candidates.emplace_back("y", has_results && (!op.quant || op.quant->keep_y));
  candidates.emplace_back("sum", op.residual && has_results);
  for (const OperandSpec& spec : of_quant) {
    candidates.emplace_back(spec.name, has_results && spec.is_output);
  }
  candidates.emplace_back("mean", stores_stats && is_layer);
  candidates.emplace_back("rstd", stores_stats);
  return candidates;
}

Candidates backward_candidates(const Op& op) {
  const std::vector<std::string> wanted = op.backward.names();
  const auto wants = [&](std::string_view name) { return std::ranges::count(wanted, name) > 0; };
  const bool reaches_sum = wants("x") || wants("residual") || wants("pre_bias");
  const bool passes_norm = reaches_sum || (op.gate == Gate::before && wants("gate"));
  const bool needs_y = op.gate == Gate::after && wants("gate");
  const bool needs_n = passes_norm || needs_y || wants("weight");
  Candidates candidates = {{"dy", true},
                           {op.residual ? "sum" : "x", needs_n},
                           {"dsum", op.residual && reaches_sum},
                           {"pre_bias", op.pre_bias && !op.residual && needs_n},
                           {"gate", op.gate == Gate::after || (op.gate == Gate::before && needs_n)},
                           {"weight", op.weight && (passes_norm || needs_y)},
                           {"bias", op.bias && needs_y},
                           {"mean", op.norm == Norm::layer && needs_n},
                           {"rstd", needs_n}};
  for (const std::string& name : wanted) {
    candidates.emplace_back(gradient_name(name), true);
  }
  return candidates;
}

}  // namespace

std::vector<Part> chains_of(const Op& op) {
  if (!op.parts.empty()) {
    return op.parts;
  }
  return {{.hidden = op.hidden,
           .inner = 0,
           .steps = is_short_form(op) ? Expansion(op).steps() : op.steps}};
}

std::vector<Step> steps_of(const Op& op) {
  std::vector<Step> steps;
  for (const Part& chain : chains_of(op)) {
    steps.insert(steps.end(), chain.steps.begin(), chain.steps.end());
  }
  return steps;
}

int64_t row_elements(const Op& op) {
  int64_t elements = op.hidden;
  for (const Part& part : op.parts) {
    elements += part.inner * part.hidden;
  }
  return elements;
}

std::vector<std::string> short_form_operands(const Op& op) {
  std::vector<std::string> names;
  for (const auto& [name, is_present] :
       op.backward.any() ? backward_candidates(op) : forward_candidates(op)) {
    if (is_present) {
      names.push_back(name);
    }
  }
  return names;
}

Op in_steps(const Op& op) {
  if (!is_short_form(op)) {
    return op;
  }
  Op chain{.hidden = op.hidden, .dtype = op.dtype, .backward = op.backward, .steps = steps_of(op)};
  Op forward = chain;
  forward.backward = {};
  for (const Op* form : {&forward, &chain}) {
    for (const OperandSpec& spec : operands_of(*form)) {
      if (spec.role != Role::quantized) {
        chain.dtypes[spec.name] = dtype_of(op, spec.name);
      }
    }
  }
  return chain;
}

}  // namespace nj
