// The op description as a C++ struct. Its fields are the JSON keys that docs/ops.md defines.
#ifndef NORMJIT_OP_HPP
#define NORMJIT_OP_HPP

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "normjit/detail/json_writer.hpp"

namespace normjit {

/// Numbered as normjit_dtype is.
enum class DType : uint8_t { f16, bf16, f32, f64, c64, c128, f8e4m3, f8e5m2, i8 };

/// Numbered as normjit_operand is.
enum class Operand : uint8_t {
  x,
  residual,
  pre_bias,
  gate,
  weight,
  bias,
  y,
  sum,
  mean,
  rstd,
  q,
  q_scale,
  dy,
  dsum,
  dx,
  dweight,
  dbias,
};

enum class Norm : uint8_t { rms, layer, l2 };
enum class Gate : uint8_t { none, before, after };
enum class Rounding : uint8_t { once, before_weight };
enum class SumRounding : uint8_t { stored, exact, input };
enum class OffsetRounding : uint8_t { exact, stored };
enum class Stats : uint8_t { none, output, input, partial };
/// `fixed` is JSON's "static": the caller supplies q_scale.
enum class QuantScale : uint8_t { fixed, row, group };

/// The name that descriptions use, such as "bf16".
inline std::string_view name_of(DType dtype) {
  return detail::enum_name(dtype,
                           {"f16", "bf16", "f32", "f64", "c64", "c128", "f8e4m3", "f8e5m2", "i8"});
}

/// A quantized output, q. `group` counts only with QuantScale::group, and `keep_y` stores y too.
struct Quant {
  DType dtype = DType::f8e4m3;
  QuantScale scale = QuantScale::row;
  int64_t group = 128;
  bool keep_y = false;
};

/// The gradients that a backward op computes. With none, the op is forward.
struct Gradients {
  bool x = false;
  bool weight = false;
  bool bias = false;
};

/// What a kernel computes. It is meant for designated initializers:
///
///     Op{.norm = Norm::rms, .hidden = 4096, .dtype = DType::bf16}
struct Op {
  Norm norm = Norm::rms;
  int64_t hidden = 0;
  DType dtype = DType::f32;
  /// Overrides, by the name of an operand or "n".
  std::map<std::string, DType> dtypes = {};
  double eps = 1e-5;
  bool weight = true;
  bool bias = false;
  bool residual = false;
  bool pre_bias = false;
  double x_scale = 1;
  double weight_offset = 0;
  Gate gate = Gate::none;
  Rounding rounding = Rounding::once;
  SumRounding sum_rounding = SumRounding::stored;
  OffsetRounding offset_rounding = OffsetRounding::exact;
  Stats stats = Stats::none;
  std::optional<Quant> quant = std::nullopt;
  Gradients backward = {};

  /// The description as JSON. It is checked when a kernel is created.
  std::string to_json() const;
};

namespace detail {

inline std::string quant_json(const Quant& quant) {
  JsonObject json;
  json.add("dtype", json_string(name_of(quant.dtype)));
  json.add("scale", json_enum(quant.scale, {"static", "row", "group"}));
  json.add("group", std::to_string(quant.group));
  json.add("keep_y", json_bool(quant.keep_y));
  return json.text();
}

inline std::string gradients_json(const Gradients& gradients) {
  std::string items;
  items += gradients.x ? R"(,"x")" : "";
  items += gradients.weight ? R"(,"weight")" : "";
  items += gradients.bias ? R"(,"bias")" : "";
  return items.empty() ? "null" : "[" + items.substr(1) + "]";
}

}  // namespace detail

inline std::string Op::to_json() const {
  detail::JsonObject overrides;
  for (const auto& [name, type] : dtypes) {
    overrides.add(name, detail::json_string(name_of(type)));
  }
  detail::JsonObject json;
  json.add("norm", detail::json_enum(norm, {"rms", "layer", "l2"}));
  json.add("hidden", std::to_string(hidden));
  json.add("dtype", detail::json_string(name_of(dtype)));
  json.add("dtypes", overrides.text());
  json.add("eps", detail::json_number(eps));
  json.add("weight", detail::json_bool(weight));
  json.add("bias", detail::json_bool(bias));
  json.add("residual", detail::json_bool(residual));
  json.add("pre_bias", detail::json_bool(pre_bias));
  json.add("x_scale", detail::json_number(x_scale));
  json.add("weight_offset", detail::json_number(weight_offset));
  json.add("gate", detail::json_enum(gate, {"none", "before", "after"}));
  json.add("rounding", detail::json_enum(rounding, {"once", "before_weight"}));
  json.add("sum_rounding", detail::json_enum(sum_rounding, {"stored", "exact", "input"}));
  json.add("offset_rounding", detail::json_enum(offset_rounding, {"exact", "stored"}));
  json.add("stats", detail::json_enum(stats, {"none", "output", "input", "partial"}));
  json.add("quant", quant ? detail::quant_json(*quant) : "null");
  json.add("backward", detail::gradients_json(backward));
  return json.text();
}

}  // namespace normjit

#endif  // NORMJIT_OP_HPP
