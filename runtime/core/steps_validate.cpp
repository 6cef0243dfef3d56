#include "runtime/core/steps_validate.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "runtime/core/op_operands.h"
#include "runtime/core/quant.h"
#include "runtime/core/quant_validate.h"
#include "runtime/core/step_errors.h"
#include "runtime/core/steps.h"
#include "runtime/core/text.h"

namespace nj {
namespace {

void check_name(const std::string& name) {
  const auto is_letter = [](char letter) { return letter >= 'a' && letter <= 'z'; };
  const auto may_follow = [&](char letter) {
    return is_letter(letter) || (letter >= '0' && letter <= '9') || letter == '_';
  };
  if (name.empty() || !is_letter(name[0]) || !std::ranges::all_of(name, may_follow)) {
    reject("{} is not a name: use a to z, and after the first letter also digits and _",
           quote(name));
  }
  if (name.size() > kMaxNameLength) {
    reject("the name {} is longer than {} characters", quote(name), kMaxNameLength);
  }
}

bool is_output(const Step& step) {
  if (const auto* norm = std::get_if<step::Norm>(&step)) {
    return norm->stats == Stats::output || norm->stats == Stats::partial;
  }
  return std::holds_alternative<step::Store>(step) || std::holds_alternative<step::Quant>(step);
}

// Of the rotated columns, in a chain with groups. Targets move that many columns together.
constexpr int64_t kRotationMultiple = 16;

void check_sections(const std::vector<int64_t>& sections, SectionOrder order, int64_t pairs) {
  if (std::ssize(sections) != kRopeSections || std::ranges::min(sections) < 0 ||
      std::ranges::max(sections) > pairs) {
    reject("sections must be three counts of pairs, for time, height and width");
  }
  const int64_t total = std::reduce(sections.begin(), sections.end());
  if (order == SectionOrder::chunked && total != pairs) {
    reject("sections add up to {}, but the rotation has {} pairs", total, pairs);
  }
}

class StepChecker {
 public:
  explicit StepChecker(bool is_backward) : is_backward_(is_backward) {}

  void check(const Part& chain) {
    chain_ = &chain;
    for (size_t position = 0; position < chain.steps.size(); ++position) {
      in_step(position, [&] { check_step(position); });
    }
  }

  void operator()(const step::Norm& norm) {
    if (++norms_ > kMaxNorms) {
      reject("a chain has at most {} norms", kMaxNorms);
    }
    if (norm.over < 0 || norm.over > chain_->hidden) {
      reject("over must be from 1 to hidden ({}), not {}", chain_->hidden, norm.over);
    }
    if (norm.stats == Stats::partial && (!is_last_ || is_backward_)) {
      reject("stats \"partial\" normalizes nothing, so it must end a forward chain");
    }
  }

  template <step::Operation kOperation>
  void operator()(const step::Combine<kOperation>& combine) const {
    if (const auto* name = std::get_if<std::string>(&combine.operand)) {
      check_name(*name);
    } else if (combine != step::Combine<kOperation>{.operand = combine.operand}) {
      reject("per, offset, offset_rounding and through are for a named input, not for a number");
    }
  }

  void operator()(const step::Act& /*any*/) const {}

  void operator()(const step::Round& round) const {
    if (!is_real(round.dtype)) {
      reject("v cannot be rounded to {}; for a quantized output, use quant", name_of(round.dtype));
    }
  }

  void operator()(const step::Store& store) const { check_name(store.name); }

  void operator()(const step::Quant& quant) const {
    check_name(quant.to);
    check_quant(quant.quant, chain_->hidden);
    if (quant.quant.keep_y) {
      reject(R"(keep_y belongs to the short form; add the step {{"store": "y"}})");
    }
    if (is_backward_) {
      reject("quant has no gradient, so it cannot be combined with backward");
    }
    if (quant.quant.scale_layout != ScaleLayout::rows && (quant.at || chain_->inner > 0)) {
      reject("quant.scale_layout must be rows {}", quant.at ? "with at" : "in a part");
    }
  }

  void operator()(const step::Rope& rope) const {
    if (chain_->hidden > kMaxRopeHidden) {
      reject("rope takes rows of at most {} columns, not {}; make each head a row", kMaxRopeHidden,
             chain_->hidden);
    }
    const int64_t width = rotary_width(rope, chain_->hidden);
    if (width < 0 || width > chain_->hidden || width % 2 != 0) {
      reject("width must be an even number from 2 to hidden ({}), not {}", chain_->hidden, width);
    }
    if (rope.sections) {
      check_sections(*rope.sections, rope.section_order, width / 2);
    } else if (rope.section_order != SectionOrder::chunked) {
      reject("section_order needs sections");
    }
    if (rope.round_products && !is_real(*rope.round_products)) {
      reject("the products cannot be rounded to {}", name_of(*rope.round_products));
    }
    if (width % kRotationMultiple != 0 && std::ranges::any_of(chain_->steps, has_groups)) {
      reject("width must be a multiple of {} in a chain that quantizes in groups, not {}",
             kRotationMultiple, width);
    }
  }

 private:
  static bool has_groups(const Step& step) {
    const auto* quant = std::get_if<step::Quant>(&step);
    return quant != nullptr && group_of(quant->quant) > 0;
  }

  void check_step(size_t position) {
    if (position == kMaxSteps) {
      reject("a chain has at most {} steps", kMaxSteps);
    }
    is_last_ = position + 1 == chain_->steps.size();
    const Step& step = chain_->steps[position];
    std::visit(*this, step);
    if (const std::string* index = index_of(step)) {
      check_name(*index);
      if (is_backward_) {
        reject("at has no gradient, so it cannot be combined with backward");
      }
    }
  }

  bool is_backward_;
  const Part* chain_ = nullptr;
  size_t norms_ = 0;  // In all the parts so far.
  bool is_last_ = false;
};

void check_ends_in_output(const std::vector<Step>& steps, bool is_backward) {
  const auto counts = [&](const Step& step) {
    return is_backward ? std::holds_alternative<step::Store>(step) : is_output(step);
  };
  const auto last = std::find_if(steps.rbegin(), steps.rend(), counts);
  if (last == steps.rend()) {
    reject(R"(step {}: the chain ends here with no output; add one such as {{"store": "y"}})",
           steps.size());
  }
  if (last != steps.rbegin()) {
    reject("step {}: its result is never stored, since the chain's last output comes before it",
           (steps.rend() - last) + 1);
  }
}

// Complex rows have the steps that PyTorch's rms_norm needs.
void check_complex_step(const Op& op, const Step& step) {
  const auto* norm = std::get_if<step::Norm>(&step);
  const auto* mul = std::get_if<step::Mul>(&step);
  const auto* store = std::get_if<step::Store>(&step);
  const bool is_plain_norm = norm != nullptr && *norm == step::Norm{.eps = norm->eps};
  const bool is_plain_mul = mul != nullptr && input_of(step) != nullptr && mul->per != Per::row &&
                            *mul == step::Mul{.operand = mul->operand, .per = mul->per};
  const bool is_plain_store = store != nullptr && !store->at;
  if ((!is_plain_norm && !is_plain_mul && !is_plain_store) || op.backward.any()) {
    reject("a complex dtype takes only a plain rms norm, a mul by a row, and store, all forward");
  }
  if (store != nullptr &&
      !(is_complex(dtype_of(op, "x")) && is_complex(dtype_of(op, store->name)))) {
    reject("x and {} must both be complex when dtype is {}", store->name, name_of(op.dtype));
  }
}

void check_values_of(const Op& op, const Step& step, DType arithmetic) {
  std::visit(Cases{[&](const step::Norm& norm) { check_eps(norm.eps, arithmetic); },
                   [&]<step::Operation kOperation>(const step::Combine<kOperation>& combine) {
                     check_number("offset", combine.offset, arithmetic);
                     if (const double* number = std::get_if<double>(&combine.operand)) {
                       check_number("its number", *number, arithmetic);
                     }
                   },
                   [](const step::Act& /*none*/) {}, [](const step::Round& /*none*/) {},
                   [](const step::Store& /*none*/) {}, [](const step::Rope& /*none*/) {},
                   [&](const step::Quant& quant) { check_quant_types(op, quant); }},
             step);
}

void check_parts(const Op& op) {
  if (op.hidden != 0 || !op.steps.empty()) {
    reject("hidden and steps cannot stand beside parts; each part has its own");
  }
  if (op.parts.size() > kMaxParts) {
    reject("an op has at most {} parts", kMaxParts);
  }
  if (is_complex(op.dtype)) {
    reject("parts cannot be combined with a complex dtype");
  }
  in_each_chain(op, [](const Part& part) {
    check_name(part.from);
    check_count("hidden", part.hidden);
    check_count("inner", part.inner);
  });
}

// Each part writes its gradients by itself.
void check_own_gradients(const Op& op) {
  for (const std::string& name : op.backward.names()) {
    if (std::ranges::count_if(op.parts, [&](const Part& part) { return reads(part, name); }) > 1) {
      reject("backward asks for the gradient of {}, which several parts read; give each its own",
             quote(name));
    }
  }
}

}  // namespace

void check_steps(const Op& op) {
  if (!op.parts.empty()) {
    check_parts(op);
  }
  StepChecker checker(op.backward.any());
  in_each_chain(op, [&](const Part& chain) { checker.check(chain); });
  forward_operands(op);
  in_each_chain(op,
                [&](const Part& chain) { check_ends_in_output(chain.steps, op.backward.any()); });
  check_own_gradients(op);
}

void check_step_values(const Op& op) {
  operands_of(op);  // Backward has more of them, whose names or count may not do.
  const DType arithmetic = arithmetic_dtype(op);
  in_each_chain(op, [&](const Part& chain) {
    for (size_t position = 0; position < chain.steps.size(); ++position) {
      in_step(position, [&] {
        check_values_of(op, chain.steps[position], arithmetic);
        if (is_complex(op.dtype)) {
          check_complex_step(op, chain.steps[position]);
        }
      });
    }
  });
}

void check_count(std::string_view key, int64_t value) {
  if (value < 1 || value > kMaxHidden) {
    reject("{} must be from 1 to {}, not {}", key, kMaxHidden, value);
  }
}

void check_number(std::string_view key, double value, DType arithmetic) {
  if (!std::isfinite(value)) {
    reject("{} must be finite, not {}", key, value);
  }
  if (std::abs(value) > format_of(arithmetic).largest) {
    reject("{} is {}, which is too large for {} arithmetic", key, value, name_of(arithmetic));
  }
}

void check_eps(double eps, DType arithmetic) {
  check_number("eps", eps, arithmetic);
  if (eps < 0) {
    reject("eps must be zero or more, not {}", eps);
  }
}

}  // namespace nj
