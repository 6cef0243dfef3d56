#include "runtime/core/quant_validate.h"

#include <cmath>
#include <limits>

#include "runtime/core/error.h"
#include "runtime/core/quant.h"
#include "runtime/core/text.h"

namespace nj {
namespace {

using normjit::detail::enum_name;

// Rejects a key that is set where it does not apply.
void only_for(std::string_view users, bool applies, std::string_view key, bool is_set) {
  if (is_set && !applies) {
    reject("quant.{} is only for {}", key, users);
  }
}

void check_kind(const Quant& quant) {
  const Quant usual;
  if (quant.format) {
    if (quant.dtype != usual.dtype || quant.scale != usual.scale || quant.group != usual.group) {
      reject("quant.format takes the place of quant.dtype, quant.scale and quant.group");
    }
    return;
  }
  if (!is_quantized_byte(quant.dtype)) {
    reject("quant.dtype must be one of {}, not {}", join(dtype_names(is_quantized_byte)),
           name_of(quant.dtype));
  }
  if (quant.scale == QuantScale::group && quant.group != 64 && quant.group != 128) {
    reject("quant.group must be 64 or 128, not {}", quant.group);
  }
}

void check_width(const Quant& quant, int64_t hidden) {
  const int64_t group = group_of(quant);
  if (group == 0 || hidden % group == 0) {
    return;
  }
  if (quant.format) {
    reject("hidden ({}) must be a multiple of the {} columns in a block of {}", hidden, group,
           enum_name(*quant.format));
  }
  reject("hidden ({}) must be a multiple of quant.group ({})", hidden, group);
}

void check_rule_and_layout(const Quant& quant) {
  const bool is_fp8_group =
      !quant.format && quant.scale == QuantScale::group && is_quantized_float(quant.dtype);
  const ScaleLayout layout = quant.scale_layout;
  only_for("fp8 groups, MX and nvfp4",
           is_fp8_group || is_mx(quant) || quant.format == QuantFormat::nvfp4,
           R"(scale_layout "128x4")", layout == ScaleLayout::tiles);
  only_for("fp8 groups", is_fp8_group, fmt::format("scale_layout \"{}\"", enum_name(layout)),
           layout == ScaleLayout::columns || layout == ScaleLayout::packed);

  const ScaleRule rule = scale_rule_of(quant);
  const std::string key = fmt::format("scale_rule \"{}\"", enum_name(rule));
  only_for("fp8 groups and MX", is_fp8_group || is_mx(quant), key, rule == ScaleRule::rceil);
  only_for("MX", is_mx(quant), key, rule == ScaleRule::floor || rule == ScaleRule::even);
  Quant by_default = quant;
  by_default.scale_rule.reset();
  if (rule == ScaleRule::exact && scale_rule_of(by_default) != rule) {
    reject("quant.scale_rule cannot be exact here: a scale of one byte is a power of two");
  }
}

void check_floors(const Quant& quant) {
  constexpr double kLargest = std::numeric_limits<float>::max();
  for (const auto& [key, floor] :
       {std::pair("amax_floor", quant.amax_floor), std::pair("scale_floor", quant.scale_floor)}) {
    if (std::isnan(floor) || floor < 0 || floor > kLargest) {
      reject("quant.{} must be from 0 to {:.1e}, not {}", key, kLargest, floor);
    }
  }
  const double least =
      std::max(quant.amax_floor / format_of(quant.dtype).largest, quant.scale_floor);
  if (least < std::numeric_limits<float>::min()) {
    reject(
        "quant.amax_floor and quant.scale_floor give a row of zeros the scale {}; raise one, so "
        "that it is at least 1.2e-38 and has a reciprocal",
        least);
  }
}

void check_formula(const Quant& quant) {
  const Quant usual;
  const bool is_computed = !quant.format && !is_static(quant);
  constexpr std::string_view kComputed = R"(the scales "row" and "group")";
  only_for(kComputed, is_computed, "amax_floor", quant.amax_floor != usual.amax_floor);
  only_for(kComputed, is_computed, "scale_floor", quant.scale_floor != usual.scale_floor);
  only_for(R"(fp8 with the scale "row" or "group")", is_computed && is_quantized_float(quant.dtype),
           "scale_ub", quant.scale_ub);
  only_for("a quant without a format", !quant.format, "scaling", quant.scaling != usual.scaling);
  only_for("a computed scale that is exactly amax / qmax, with no scale_floor or scale_rule",
           is_computed && quant.scale_floor == 0 && scale_rule_of(quant) == ScaleRule::exact,
           R"(scaling "ratio")", quant.scaling == Scaling::ratio);
  only_for(R"(i8 with the scale "static" or "column")",
           is_static(quant) && quant.dtype == DType::i8, "offset", quant.offset);
  check_floors(quant);
}

}  // namespace

void check_quant(const Quant& quant, int64_t hidden) {
  check_kind(quant);
  check_width(quant, hidden);
  check_rule_and_layout(quant);
  check_formula(quant);
}

void check_quant_types(const Op& op, const step::Quant& step) {
  const Quant& quant = step.quant;
  if (arithmetic_dtype(op) != DType::f32 &&
      (quant.format || scale_rule_of(quant) != ScaleRule::exact)) {
    reject("quant.{} is defined in f32 arithmetic, but this op has f64 data",
           quant.format ? "format" : "scale_rule");
  }
  const std::string name = QuantNames(step.to).scale;
  if (!quant.format && !is_static(quant) && dtype_of(op, name) == DType::f16) {
    reject("a computed {} cannot be f16, in which the scale of a small row would be zero", name);
  }
}

}  // namespace nj
