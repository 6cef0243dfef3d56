// The steps of a chain, as C++ structs. Each works on one running value, v, which starts as x.
#ifndef NORMJIT_STEP_HPP
#define NORMJIT_STEP_HPP

#include <cstdint>
#include <optional>
#include <string>
#include <variant>

#include "normjit/detail/keys.hpp"
#include "normjit/dtype.hpp"

namespace normjit {

enum class Norm : uint8_t { rms, layer, l2 };
enum class Stats : uint8_t { none, output, input, partial };
enum class Activation : uint8_t { silu, sigmoid, gelu_tanh };
/// What an operand has a value for: each element or column, each column of each outer or inner
/// index, or each row.
enum class Per : uint8_t { element, column, outer, inner, row };
enum class OffsetRounding : uint8_t { exact, stored };
/// `fixed` is JSON's "static": the caller supplies q_scale.
enum class QuantScale : uint8_t { fixed, row, group };

/// A quantized output, q. `group` counts only with QuantScale::group. `keep_y` stores y too, and is
/// for the short form alone.
struct Quant {
  DType dtype = DType::f8e4m3;
  QuantScale scale = QuantScale::row;
  int64_t group = 128;
  bool keep_y = false;

  bool operator==(const Quant&) const = default;
};

namespace step {

/// Normalizes v, with no weight.
struct Norm {
  normjit::Norm norm = normjit::Norm::rms;
  double eps = 1e-5;
  /// The statistics come from the first so many columns; zero for all.
  int64_t over = 0;
  /// Stores or reads the operands mean and rstd.
  Stats stats = Stats::none;

  bool operator==(const Norm&) const = default;
};

enum class Operation : uint8_t { add, mul };

/// Combines v with a number, or with through(offset + operand). Use it as Add or Mul.
template <Operation kOperation>
struct Combine {
  /// The name of an input, or a number.
  std::variant<std::string, double> operand = {};
  Per per = Per::element;
  double offset = 0;
  /// `stored` rounds offset + operand to the operand's type.
  OffsetRounding offset_rounding = OffsetRounding::exact;
  std::optional<Activation> through = std::nullopt;

  bool operator==(const Combine&) const = default;
};

using Add = Combine<Operation::add>;
using Mul = Combine<Operation::mul>;

/// Applies an activation to v.
struct Act {
  Activation act = Activation::silu;

  bool operator==(const Act&) const = default;
};

/// Rounds v to a type. No other step does.
struct Round {
  DType dtype = DType::f32;

  bool operator==(const Round&) const = default;
};

/// Stores v in an output's type; v goes on unrounded.
struct Store {
  std::string name = {};

  bool operator==(const Store&) const = default;
};

/// Stores v quantized, with its scale in the operand `to` + "_scale"; v goes on.
struct Quant {
  normjit::Quant quant = {};
  std::string to = "q";

  bool operator==(const Quant&) const = default;
};

}  // namespace step

using Step = std::variant<step::Norm, step::Add, step::Mul, step::Act, step::Round, step::Store,
                          step::Quant>;

namespace detail {

template <>
inline constexpr auto kNames<Norm> = names("rms", "layer", "l2");
template <>
inline constexpr auto kNames<Stats> = names("none", "output", "input", "partial");
template <>
inline constexpr auto kNames<Activation> = names("silu", "sigmoid", "gelu_tanh");
template <>
inline constexpr auto kNames<Per> = names("element", "column", "outer", "inner", "row");
template <>
inline constexpr auto kNames<OffsetRounding> = names("exact", "stored");
template <>
inline constexpr auto kNames<QuantScale> = names("static", "row", "group");

template <>
inline constexpr auto kKeys<Quant> =
    keys(required("dtype", &Quant::dtype), required("scale", &Quant::scale),
         key("group", &Quant::group), key("keep_y", &Quant::keep_y));

// A step's first key is its name.
template <>
inline constexpr auto kKeys<step::Norm> =
    keys(required("norm", &step::Norm::norm), key("eps", &step::Norm::eps),
         key("over", &step::Norm::over), key("stats", &step::Norm::stats));
template <step::Operation kOperation>
inline constexpr auto kKeys<step::Combine<kOperation>> = keys(
    required(kOperation == step::Operation::add ? "add" : "mul",
             &step::Combine<kOperation>::operand),
    key("per", &step::Combine<kOperation>::per), key("offset", &step::Combine<kOperation>::offset),
    key("offset_rounding", &step::Combine<kOperation>::offset_rounding),
    key("through", &step::Combine<kOperation>::through));
template <>
inline constexpr auto kKeys<step::Act> = keys(required("act", &step::Act::act));
template <>
inline constexpr auto kKeys<step::Round> = keys(required("round", &step::Round::dtype));
template <>
inline constexpr auto kKeys<step::Store> = keys(required("store", &step::Store::name));
template <>
inline constexpr auto kKeys<step::Quant> =
    keys(required("quant", &step::Quant::quant), key("to", &step::Quant::to));

}  // namespace detail
}  // namespace normjit

#endif  // NORMJIT_STEP_HPP
