#include "runtime/core/steps_validate.h"

#include <algorithm>
#include <cmath>

#include "runtime/core/op_operands.h"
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

class StepChecker {
 public:
  explicit StepChecker(const Op& op) : op_(op) {}

  void check(size_t position) {
    if (position == kMaxSteps) {
      reject("a chain has at most {} steps", kMaxSteps);
    }
    is_last_ = position + 1 == op_.steps.size();
    std::visit(*this, op_.steps[position]);
  }

  void operator()(const step::Norm& norm) {
    if (++norms_ > kMaxNorms) {
      reject("a chain has at most {} norms", kMaxNorms);
    }
    if (norm.over < 0 || norm.over > op_.hidden) {
      reject("over must be from 1 to hidden ({}), not {}", op_.hidden, norm.over);
    }
    if (norm.stats == Stats::partial && (!is_last_ || op_.backward.any())) {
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
    check_quant(quant.quant, op_.hidden);
    if (quant.quant.keep_y) {
      reject(R"(keep_y belongs to the short form; add the step {{"store": "y"}})");
    }
    if (op_.backward.any()) {
      reject("quant has no gradient, so it cannot be combined with backward");
    }
  }

 private:
  const Op& op_;
  size_t norms_ = 0;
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
  if ((!is_plain_norm && !is_plain_mul && store == nullptr) || op.backward.any()) {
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
                   [](const step::Store& /*none*/) {},
                   [&](const step::Quant& quant) { check_scale_dtype(op, quant); }},
             step);
}

}  // namespace

void check_steps(const Op& op) {
  StepChecker checker(op);
  Op so_far{.hidden = op.hidden};
  for (size_t position = 0; position < op.steps.size(); ++position) {
    in_step(position, [&] { checker.check(position); });
    so_far.steps.push_back(op.steps[position]);
    if (forward_operands(so_far).size() > kMaxOperands) {
      reject("step {}: a chain has at most {} operands", position + 1, kMaxOperands);
    }
  }
  check_ends_in_output(op.steps, op.backward.any());
}

void check_step_values(const Op& op) {
  operands_of(op);  // Backward has more of them, whose names or count may not do.
  const DType arithmetic = arithmetic_dtype(op);
  for (size_t position = 0; position < op.steps.size(); ++position) {
    in_step(position, [&] {
      check_values_of(op, op.steps[position], arithmetic);
      if (is_complex(op.dtype)) {
        check_complex_step(op, op.steps[position]);
      }
    });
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

void check_quant(const Quant& quant, int64_t hidden) {
  if (!is_quantized(quant.dtype)) {
    reject("quant.dtype must be f8e4m3, f8e5m2 or i8, not {}", name_of(quant.dtype));
  }
  if (quant.scale != QuantScale::group) {
    return;
  }
  if (quant.group != 64 && quant.group != 128) {
    reject("quant.group must be 64 or 128, not {}", quant.group);
  }
  if (hidden % quant.group != 0) {
    reject("hidden ({}) must be a multiple of quant.group ({})", hidden, quant.group);
  }
}

void check_scale_dtype(const Op& op, const step::Quant& quant) {
  const std::string name = scale_name(quant);
  if (quant.quant.scale != QuantScale::fixed && dtype_of(op, name) == DType::f16) {
    reject("a computed {} cannot be f16, in which the scale of a small row would be zero", name);
  }
}

}  // namespace nj
