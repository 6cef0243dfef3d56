#include "tools/harness/quant_formulas.h"

#include <limits>

#include "tools/harness/reference.h"

namespace nj {
namespace {

using Group = std::span<const Estimate>;

size_t group_size(const Quant& quant, size_t width) {
  if (!quant.format) {
    return quant.scale == QuantScale::group ? static_cast<size_t>(quant.group) : width;
  }
  if (quant.format == QuantFormat::nvfp4) {
    return 16;
  }
  return quant.format == QuantFormat::q8_k ? 256 : 32;
}

// A NaN wins.
Estimate amax_of(Group group) {
  Estimate amax;
  for (const Estimate& each : group) {
    const bool is_larger = std::isnan(each.value) || std::abs(each.value) > amax.value;
    amax = {.value = is_larger ? std::abs(each.value) : amax.value,
            .size = std::max(amax.size, each.size),
            .slack = std::max(amax.slack, each.slack)};
  }
  return amax;
}

Estimate at_least(Estimate a, double floor) {
  a.value = a.value < floor ? floor : a.value;
  return a;
}

Estimate at_most(Estimate a, Wide cap) {
  a.value = a.value > cap ? cap : a.value;
  return a;
}

Estimate reciprocal(const Estimate& a) {
  const double inverse = 1 / a.magnitude();
  return {.value = 1 / a.value,
          .size = a.largest_term() * inverse * inverse,
          .slack = a.slack > 0 ? (1 / std::max(a.magnitude() - a.slack, 0.0)) - inverse : 0};
}

double power_at_or_above(double value) {
  if (!std::isfinite(value) || value <= 0) {
    return std::max(value, 0.0);
  }
  const double below = std::ldexp(1.0, std::ilogb(value));
  return below == value ? below : 2 * below;
}

double mx_scale(DType element, ScaleRule rule, double amax) {
  if (std::isnan(amax)) {
    return amax;
  }
  const double largest = largest_of(element);
  if (rule == ScaleRule::rceil) {
    return std::clamp(power_at_or_above(amax / largest), 0x1p-127, 0x1p127);
  }
  // An infinity has the exponent 128.
  const double size = std::clamp(amax, 0x1p-200, 0x1p128);
  int exponent = std::ilogb(size);
  if (rule == ScaleRule::even && std::ldexp(size, -exponent) >= 2 - (step_at(element, 1) / 2)) {
    ++exponent;
  }
  return std::ldexp(1.0, std::max(exponent - std::ilogb(largest), -127));
}

class Formulas {
 public:
  Formulas(const Quant& quant, const QuantInputs& inputs)
      : quant_(quant), inputs_(inputs), tolerance_(relative_tolerance(inputs.arithmetic)) {}

  void add(Group group) {
    if (!quant_.format) {
      const bool is_given = quant_.scale == QuantScale::fixed || quant_.scale == QuantScale::column;
      is_given ? with_given_scale(group) : with_computed_scale(group);
    } else if (quant_.format == QuantFormat::mxfp8 || quant_.format == QuantFormat::mxfp4) {
      as_mx(group, quant_.format == QuantFormat::mxfp8 ? DType::f8e4m3 : DType::f4e2m1);
    } else if (quant_.format == QuantFormat::nvfp4) {
      as_nvfp4(group);
    } else if (quant_.format == QuantFormat::q8_k) {
      as_q8_k(group);
    } else {
      as_q8(group);
    }
  }

  const Quantized& result() const { return result_; }

 private:
  // Many a quotient of two short numbers is a tie, which the last bit of a step on the way breaks.
  // So each of those is rounded as the kernel's is.
  Estimate computed(Estimate a) const {
    a.value = round_to(inputs_.arithmetic, static_cast<double>(a.value));
    return a;
  }

  Estimate over(const Estimate& a, const Estimate& b) const {
    Estimate quotient = a * reciprocal(b);
    quotient.value = a.value / b.value;
    return computed(quotient);
  }

  Estimate scaled(const Estimate& a, const Estimate& scale) const {
    return quant_.scaling == Scaling::divide ? over(a, scale)
                                             : computed(a * over({.value = 1}, scale));
  }

  void add_products(Group group, const Estimate& factor) {
    for (const Estimate& each : group) {
      result_.q.push_back(computed(each * factor));
    }
  }

  // Of elements as they are stored. It is NaN if one was before that.
  Estimate sum_of_codes(Group elements) const {
    Estimate total;
    for (const Estimate& each : elements) {
      accumulate(total, std::isnan(each.value) ? each : rounded(each, DType::i8, tolerance_));
    }
    total.size = 0;
    return total;
  }

  void with_given_scale(Group row) {
    for (size_t column = 0; column < row.size(); ++column) {
      const Estimate quotient = scaled(row[column], inputs_.scale[column]);
      result_.q.push_back(quant_.offset ? computed(quotient + inputs_.offset[column]) : quotient);
    }
  }

  void with_computed_scale(Group group) {
    const Estimate largest{.value = largest_of(quant_.dtype)};
    Estimate range = amax_of(group);
    range = quant_.scale_ub ? at_most(range, inputs_.cap[0].value) : range;
    range = computed(at_least(range, quant_.amax_floor));
    Estimate scale = computed(at_least(over(range, largest), quant_.scale_floor));
    if (quant_.scale_rule == ScaleRule::rceil || inputs_.scale_dtype == DType::e8m0) {
      scale = stepped(scale, tolerance_, power_at_or_above);
    } else if (size_of(inputs_.scale_dtype) < size_of(inputs_.arithmetic)) {
      scale = rounded(scale, inputs_.scale_dtype, tolerance_);
    }
    result_.scales.push_back(scale);
    for (const Estimate& each : group) {
      result_.q.push_back(quant_.scaling == Scaling::ratio ? computed(each * over(largest, range))
                                                           : scaled(each, scale));
    }
  }

  void as_mx(Group group, DType element) {
    const ScaleRule rule = quant_.scale_rule.value_or(ScaleRule::rceil);
    result_.scales.push_back(stepped(amax_of(group), tolerance_,
                                     [&](double amax) { return mx_scale(element, rule, amax); }));
    add_products(group, reciprocal(result_.scales.back()));
  }

  void as_nvfp4(Group group) {
    const Estimate& global = inputs_.global[0];
    const Estimate sixth = computed(amax_of(group) * computed({.value = Wide{1} / 6}));
    const Estimate scale = rounded(computed(global * sixth), DType::f8e4m3, tolerance_);
    result_.scales.push_back(scale);
    const Estimate none{.slack = scale.slack > 0 ? std::numeric_limits<double>::infinity() : 0};
    add_products(group, scale.value == 0 ? none : over(global, scale));
  }

  // Zero for a block whose factor would overflow.
  Estimate q8_factor(double numerator, const Estimate& extreme) const {
    const Estimate factor = over({.value = numerator}, extreme);
    return std::isinf(factor.value) ? Estimate() : factor;
  }

  void as_q8(Group group) {
    const Estimate amax = amax_of(group);
    const Estimate scale = over(amax, {.value = 127});
    result_.q.push_back(scale);
    add_products(group, q8_factor(127, amax));
    if (quant_.format == QuantFormat::q8_1) {
      const Estimate sum = sum_of_codes(Group(result_.q).last(group.size()));
      result_.q.insert(result_.q.end() - std::ssize(group), computed(scale * sum));
    }
  }

  // The first of the largest. If one of the other sign comes too close, either may be the kernel's.
  Estimate extreme_of(Group group) const {
    Estimate extreme = amax_of(group);
    const auto first = std::ranges::find(group, extreme.magnitude(), &Estimate::magnitude);
    if (first == group.end()) {
      return extreme;
    }
    extreme.value = first->value;
    const double reach = 2 * ((tolerance_ * extreme.size) + extreme.slack);
    for (const Estimate& each : group) {
      if (reach > 0 && each.value * extreme.value < 0 &&
          each.magnitude() + reach >= extreme.magnitude()) {
        extreme.slack = 3 * extreme.magnitude();
      }
    }
    return extreme;
  }

  void as_q8_k(Group group) {
    const Estimate extreme = extreme_of(group);
    const Estimate factor = q8_factor(-127, extreme);
    Estimate scale = extreme * Estimate{.value = Wide{-1} / 127};
    scale.value = factor.value == 0 && std::isfinite(extreme.value) ? 0 : 1 / factor.value;
    result_.q.push_back(computed(scale));
    const size_t first = result_.q.size();
    add_products(group, factor);
    for (size_t start = 0; start < group.size(); start += 16) {
      const Estimate sum = sum_of_codes(Group(result_.q).subspan(first + start, 16));
      result_.q.push_back(sum);
    }
  }

  const Quant& quant_;
  const QuantInputs& inputs_;
  double tolerance_;
  Quantized result_;
};

}  // namespace

Quantized quantize(const Quant& quant, const QuantInputs& inputs, Estimates v) {
  for (size_t column = 0; quant.smooth && column < v.size(); ++column) {
    v[column] = v[column] * inputs.smooth[column];
    v[column].value = round_to(inputs.arithmetic, static_cast<double>(v[column].value));
  }
  Formulas formulas(quant, inputs);
  const size_t size = group_size(quant, v.size());
  for (size_t first = 0; first < v.size(); first += size) {
    formulas.add(Group(v).subspan(first, size));
  }
  return formulas.result();
}

}  // namespace nj
