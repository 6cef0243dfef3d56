// A quantized output, as a C++ struct. Its fields are the JSON keys that docs/quantization.md
// defines.
#ifndef NORMJIT_QUANT_HPP
#define NORMJIT_QUANT_HPP

#include <cstdint>
#include <optional>

#include "normjit/detail/keys.hpp"
#include "normjit/dtype.hpp"

namespace normjit {

/// What has a scale. The caller supplies those of `fixed` (JSON's "static") and `column`.
enum class QuantScale : uint8_t { fixed, row, group, column };
/// The formats that fix their own element type, group and scale.
enum class QuantFormat : uint8_t { mxfp8, mxfp4, nvfp4, q8_0, q8_1, q8_k };
/// How a computed scale becomes a power of two, unless it stays `exact`.
enum class ScaleRule : uint8_t { exact, rceil, floor, even };
/// Where the scales of groups lie. `tiles` is JSON's "128x4".
enum class ScaleLayout : uint8_t { rows, tiles, columns, packed };
/// How the scale s is applied: v / s, v * (1 / s), or v * (qmax / amax).
enum class Scaling : uint8_t { divide, reciprocal, ratio };

/// A quantized output, q. Give either `dtype` and `scale`, or `format`.
struct Quant {
  DType dtype = DType::f8e4m3;
  QuantScale scale = QuantScale::row;
  /// Counts only with QuantScale::group.
  int64_t group = 128;
  /// Stores y too. It is for the short form alone.
  bool keep_y = false;
  std::optional<QuantFormat> format = std::nullopt;
  /// By default `rceil` where a scale is one byte of exponent, and otherwise `exact`.
  std::optional<ScaleRule> scale_rule = std::nullopt;
  ScaleLayout scale_layout = ScaleLayout::rows;
  /// A computed scale is max(max(amax, amax_floor) / qmax, scale_floor).
  double amax_floor = 1e-10;
  double scale_floor = 0;
  /// Caps amax at the input q_scale_ub.
  bool scale_ub = false;
  Scaling scaling = Scaling::divide;
  /// First multiplies each column by the input q_smooth.
  bool smooth = false;
  /// Adds the input q_offset after a scale that the caller supplies.
  bool offset = false;

  bool operator==(const Quant&) const = default;
};

namespace detail {

template <>
inline constexpr auto kNames<QuantScale> = names("static", "row", "group", "column");
template <>
inline constexpr auto kNames<QuantFormat> =
    names("mxfp8", "mxfp4", "nvfp4", "q8_0", "q8_1", "q8_k");
template <>
inline constexpr auto kNames<ScaleRule> = names("exact", "rceil", "floor", "even");
template <>
inline constexpr auto kNames<ScaleLayout> = names("rows", "128x4", "columns", "packed");
template <>
inline constexpr auto kNames<Scaling> = names("divide", "reciprocal", "ratio");

template <>
inline constexpr auto kKeys<Quant> =
    keys(required("dtype", &Quant::dtype), required("scale", &Quant::scale),
         key("group", &Quant::group), key("keep_y", &Quant::keep_y), key("format", &Quant::format),
         key("scale_rule", &Quant::scale_rule), key("scale_layout", &Quant::scale_layout),
         key("amax_floor", &Quant::amax_floor), key("scale_floor", &Quant::scale_floor),
         key("scale_ub", &Quant::scale_ub), key("scaling", &Quant::scaling),
         key("smooth", &Quant::smooth), key("offset", &Quant::offset));

template <>
inline bool is_replaced(const Quant& value, std::string_view key) {
  return value.format && (key == "dtype" || key == "scale" || key == "group");
}

}  // namespace detail
}  // namespace normjit

#endif  // NORMJIT_QUANT_HPP
