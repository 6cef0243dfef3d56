#include "compiler/targets/mlir/expressions.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "compiler/targets/mlir/emulated_f16.h"
#include "compiler/targets/template.h"
#include "embedded/templates/mlir/encode_integer.mlir.h"
#include "embedded/templates/mlir/encode_small_float.mlir.h"
#include "embedded/templates/mlir/exp.mlir.h"
#include "embedded/templates/mlir/round_bf16.mlir.h"
#include "embedded/templates/mlir/round_to_odd.mlir.h"
#include "runtime/core/error.h"

namespace nj::mlir_text {
namespace {

using ir::Kind;

constexpr int kF32MantissaBits = 23;
constexpr int kF32Bias = 127;

std::string_view integer_like(std::string_view float_element) {
  return float_element == "f64" ? "i64" : "i32";
}

// Of a polynomial for exp(-r), where |r| <= ln(2) / 2, from the constant on.
std::vector<double> exp_coefficients(std::string_view element) {
  if (element == "f32") {
    // Fitted for the least relative error, which is 9.6e-8.
    return {1, -0x1.fffff6p-1, 0x1.fffdc6p-2, -0x1.555a6cp-3, 0x1.573a6cp-5, -0x1.0fa822p-7};
  }
  constexpr int kTaylorDegree = 12;
  std::vector<double> coefficients;
  for (int power = 0; power <= kTaylorDegree; ++power) {
    coefficients.push_back((power % 2 == 0 ? 1 : -1) / std::tgamma(power + 1));
  }
  return coefficients;
}

// Those of 2 * exp after the highest, for Horner's rule.
Json::Array exp_terms(const std::vector<double>& coefficients, std::string_view element) {
  Json::Array terms;
  for (size_t power = coefficients.size() - 1; power-- > 0;) {
    terms.emplace_back(
        Json::Object{{"power", power},
                     {"previous", power + 1},
                     {"coefficient", float_literal(2 * coefficients[power], element)}});
  }
  return terms;
}

}  // namespace

std::string storage_element(DType dtype) {
  if (size_of(dtype) < 4) {
    return size_of(dtype) == 1 ? "i8" : "i16";
  }
  return std::string(name_of(real_type(dtype)));
}

int32_t carry_from(double significand) {
  return static_cast<int32_t>(std::ldexp(2 - significand, kF32MantissaBits));
}

Expressions::Expressions(Writer& writer, DType arithmetic, Conversions conversions)
    : writer_(writer), arithmetic_(arithmetic), conversions_(conversions) {}

Type Expressions::type(int64_t lanes) const {
  return {std::string(name_of(arithmetic_)), lanes};
}

Val Expressions::evaluate(const ir::Node& node, Vals args) {
  int64_t lanes = 1;
  for (const Val& arg : args) {
    lanes = std::max(lanes, arg.type.lanes);
  }
  for (Val& arg : args) {
    arg = writer_.splat(arg, lanes);
  }
  switch (node.kind) {
    case Kind::constant:
      return writer_.constant(type(1), node.constant);
    case Kind::add:
      return writer_.apply("arith.addf", args);
    case Kind::sub:
      return writer_.apply("arith.subf", args);
    case Kind::mul:
      return writer_.apply("arith.mulf", args);
    case Kind::div:
    case Kind::quick_div:
      return writer_.apply("arith.divf", args);
    case Kind::mul_add:
      return mul_add(args[0], args[1], args[2]);
    case Kind::max:
      return writer_.select(writer_.compare("olt", args[0], args[1]), args[1], args[0]);
    case Kind::min:
      return writer_.select(writer_.compare("ogt", args[0], args[1]), args[1], args[0]);
    case Kind::abs:
      return writer_.apply("math.absf", args);
    case Kind::sqrt:
      return writer_.apply("math.sqrt", args);
    case Kind::exp:
      return exp(args[0]);
    case Kind::if_negative: {
      const Type integers = args[0].type.with_element(integer_like(args[0].type.element));
      const Val bits = writer_.cast("arith.bitcast", args[0], integers);
      const Val is_negative = writer_.compare("slt", bits, writer_.constant(integers, 0));
      return writer_.select(is_negative, args[1], args[2]);
    }
    case Kind::round:
      return round(args[0], node);
    case Kind::power_of_two:
      return power_of_two(args[0], node.constant);
    default:
      fail(NORMJIT_INTERNAL_ERROR, "{} is not an expression", name_of(node.kind));
  }
}

Val Expressions::mul_add(const Val& a, const Val& b, const Val& c) {
  return writer_.intrinsic("fmuladd", {a, b, c});
}

Val Expressions::convert(const Val& value, DType dtype) {
  return writer_.cast(dtype == DType::f64 ? "arith.extf" : "arith.truncf", value,
                      value.type.with_element(name_of(dtype)));
}

Val Expressions::decode(const Val& stored, DType dtype) {
  const Type floats = stored.type.with_element("f32");
  Val value = stored;
  if (dtype == DType::bf16) {
    const Val wide = writer_.cast("arith.extui", stored, stored.type.with_element("i32"));
    const Val bits = writer_.apply("arith.shli", {wide, writer_.constant(wide.type, 16)});
    value = writer_.cast("arith.bitcast", bits, floats);
  } else if (dtype == DType::f16 && conversions_.native_f16) {
    const Val halves = writer_.cast("arith.bitcast", stored, stored.type.with_element("f16"));
    value = writer_.cast("arith.extf", halves, floats);
  } else if (dtype == DType::f16) {
    value = emulate_f16_decoding(writer_, stored);
  }
  return convert(value, arithmetic_);
}

Val Expressions::encode(const Val& value, DType dtype) {
  if (size_of(dtype) >= 4) {
    return convert(value, real_type(dtype));
  }
  const Val single = value.type.element == "f64" ? round_to_odd(value) : value;
  const Type stored = value.type.with_element(storage_element(dtype));
  if ((dtype == DType::f16 && conversions_.native_f16) ||
      (dtype == DType::bf16 && conversions_.native_bf16)) {
    const Val narrow = writer_.cast("arith.truncf", single, stored.with_element(name_of(dtype)));
    return writer_.cast("arith.bitcast", narrow, stored);
  }
  if (dtype == DType::f16) {
    return emulate_f16_encoding(writer_, single);
  }
  Val code;
  if (dtype == DType::bf16) {
    const Val rounded = round_to_upper_half(single);
    code = writer_.apply("arith.shrui", {rounded, writer_.constant(rounded.type, 16)});
  } else if (dtype == DType::e8m0) {
    const Val bits = writer_.cast("arith.bitcast", single, stored.with_element("i32"));
    code = writer_.apply("arith.shrui", {bits, writer_.constant(bits.type, kF32MantissaBits)});
  } else if (is_quantized_float(dtype)) {
    code = encode_small_float(single, dtype);
  } else {
    const double largest = format_of(dtype).largest;
    code = call(fmt::format("encode_{}", name_of(dtype)),
                embedded::templates_mlir_encode_integer_mlir, single, "i32",
                Json::Object{{"lowest", float_literal(-largest - 1, "f32")},
                             {"highest", float_literal(largest, "f32")}});
  }
  return writer_.cast("arith.trunci", code, stored);
}

Val Expressions::without_payload(const Val& value) {
  const Val plain_nan = writer_.constant(value.type, std::numeric_limits<double>::quiet_NaN());
  return writer_.select(writer_.compare("uno", value, value), plain_nan, value);
}

Val Expressions::pack_nibbles(const Val& codes) {
  const int64_t bits = 8 * codes.type.with_lanes(1).bytes();
  const Type pairs{fmt::format("i{}", 2 * bits), codes.type.lanes / 2};
  const Val both =
      writer_.cast("llvm.bitcast",
                   writer_.apply("arith.andi", {codes, writer_.constant(codes.type, 15)}), pairs);
  const Val second =
      writer_.apply("arith.shrui", {both, writer_.constant(pairs, static_cast<double>(bits - 4))});
  return writer_.cast("arith.trunci", writer_.apply("arith.ori", {both, second}),
                      pairs.with_element("i8"));
}

Val Expressions::power_of_two(const Val& value, double threshold) {
  const Val bits = writer_.cast("arith.bitcast", value, value.type.with_element("i32"));
  const Val raised =
      writer_.apply("arith.addi", {bits, writer_.constant(bits.type, carry_from(threshold))});
  const Val power = writer_.apply("arith.andi", {raised, writer_.constant(bits.type, 0x7F800000)});
  return writer_.select(writer_.compare("uno", value, value), value,
                        writer_.cast("arith.bitcast", power, value.type));
}

Val Expressions::round_to_upper_half(const Val& value) {
  return call("round_bf16", embedded::templates_mlir_round_bf16_mlir, value, "i32",
              Json::Object{{"guard_nan", !conversions_.nans_fit_bf16}});
}

Val Expressions::round_to_odd(const Val& value) {
  return call("round_to_odd", embedded::templates_mlir_round_to_odd_mlir, value, "f32",
              Json::Object{{"singles", value.type.with_element("f32").text()},
                           {"words", value.type.with_element("i32").text()}});
}

Val Expressions::round(const Val& value, const ir::Node& node) {
  if (node.dtype != DType::bf16 || arithmetic_ != DType::f32 || conversions_.native_bf16) {
    return decode(encode(value, node.dtype), node.dtype);
  }
  if (node.bounded) {
    // Veltkamp's splitting: three operations, where the integer method takes five.
    const Val scaled =
        writer_.apply("arith.mulf", {value, writer_.constant(value.type, 0x1p16 + 1)});
    return writer_.apply("arith.subf", {scaled, writer_.apply("arith.subf", {scaled, value})});
  }
  const Val rounded = round_to_upper_half(value);
  const Val bits = writer_.apply("arith.andi", {rounded, writer_.constant(rounded.type, -0x10000)});
  return writer_.cast("arith.bitcast", bits, value.type);
}

Val Expressions::exp(const Val& value) {
  const std::string& element = value.type.element;
  const bool is_double = element == "f64";
  const std::vector<double> coefficients = exp_coefficients(element);
  const int mantissa_bits = is_double ? 52 : kF32MantissaBits;
  const int bias = is_double ? 1023 : kF32Bias;
  // The high part has so few digits that its product with any exponent is exact.
  constexpr double kLn2High = 0x1.62e4p-1;
  constexpr double kLn2Low = 1.4286068203094172e-06;
  const Json values =
      Json::Object{{"minus_lowest", float_literal((bias - 2) * std::numbers::ln2, element)},
                   {"minus_highest", float_literal(-(bias + 1.25) * std::numbers::ln2, element)},
                   {"minus_log2_e", float_literal(-std::numbers::log2e, element)},
                   {"ln2_high", float_literal(kLn2High, element)},
                   {"ln2_low", float_literal(kLn2Low, element)},
                   {"shifter", float_literal(std::ldexp(1.5, mantissa_bits) + bias - 1, element)},
                   {"mantissa_bits", mantissa_bits},
                   {"three_to_one", fmt::format("({0}, {0}, {0}) -> {0}", value.type.text())},
                   {"degree", coefficients.size() - 1},
                   {"highest_coefficient", float_literal(2 * coefficients.back(), element)},
                   {"terms", exp_terms(coefficients, element)}};
  return call("exp", embedded::templates_mlir_exp_mlir, value, element, values);
}

Val Expressions::encode_small_float(const Val& value, DType dtype) {
  const Format& format = format_of(dtype);
  const int smallest_exponent = kF32Bias + 1 - format.exponent_bias;
  const int dropped_bits = kF32MantissaBits - format.mantissa_bits;
  const Json values = Json::Object{
      {"ceiling", std::bit_cast<int32_t>(static_cast<float>(format.largest))},
      {"smallest_normal", smallest_exponent << kF32MantissaBits},
      {"dropped_bits", dropped_bits},
      {"offset", (dropped_bits << kF32MantissaBits) - (smallest_exponent << format.mantissa_bits)},
      {"has_nan", has_nan(dtype)},
      {"sign_shift", 32 - format.bits}};
  return call(fmt::format("encode_{}", name_of(dtype)),
              embedded::templates_mlir_encode_small_float_mlir, value, "i32", values);
}

Val Expressions::call(std::string_view name, std::string_view source, const Val& argument,
                      std::string_view result_element, Json values) {
  const Type& type = argument.type;
  const std::string symbol = fmt::format("{}_{}x{}", name, type.lanes, type.element);
  if (!primitives_.contains(symbol)) {
    const std::string_view floats = type.element == "f64" ? "f64" : "f32";
    values.set("name", symbol);
    values.set("argument", type.text());
    values.set("floats", type.with_element(floats).text());
    values.set("integers", type.with_element(integer_like(floats)).text());
    values.set("flags", type.with_element("i1").text());
    primitives_[symbol] = render(source, values);
  }
  return writer_.call(symbol, {argument}, type.with_element(result_element));
}

std::string Expressions::primitives() const {
  std::string text;
  for (const auto& [symbol, definition] : primitives_) {
    text += definition + "\n";
  }
  return text;
}

}  // namespace nj::mlir_text
