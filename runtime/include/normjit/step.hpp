// The steps of a chain, as C++ structs. Each works on one running value, v, which starts as x.
#ifndef NORMJIT_STEP_HPP
#define NORMJIT_STEP_HPP

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "normjit/detail/keys.hpp"
#include "normjit/dtype.hpp"
#include "normjit/quant.hpp"

namespace normjit {

enum class Norm : uint8_t { rms, layer, l2 };
enum class Stats : uint8_t { none, output, input, partial };
enum class Activation : uint8_t { silu, sigmoid, gelu_tanh };
/// What an operand has a value for: each element or column, each column of each outer or inner
/// index, or each row.
enum class Per : uint8_t { element, column, outer, inner, row };
enum class OffsetRounding : uint8_t { exact, stored };
/// Which columns a rotation pairs: i with i + width / 2, or 2i with 2i + 1.
enum class Pairs : uint8_t { neox, interleaved };
/// Whether mRoPE's three sections follow each other, or take turns.
enum class SectionOrder : uint8_t { chunked, interleaved };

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
  /// The integer input that says where in the output each row goes, if any does.
  std::optional<std::string> at = std::nullopt;

  bool operator==(const Store&) const = default;
};

/// Stores v quantized, with its scale in the operand `to` + "_scale"; v goes on.
struct Quant {
  normjit::Quant quant = {};
  std::string to = "q";
  /// As for Store.
  std::optional<std::string> at = std::nullopt;

  bool operator==(const Quant&) const = default;
};

/// Rotates pairs of v by the row of the input cos_sin that the input positions names.
struct Rope {
  Pairs pairs = Pairs::neox;
  /// Only the first so many columns are rotated; zero for all.
  int64_t width = 0;
  /// For mRoPE: how many pairs follow each of three positions.
  std::optional<std::vector<int64_t>> sections = std::nullopt;
  SectionOrder section_order = SectionOrder::chunked;
  /// Rounds both products before they are added, as transformers does.
  std::optional<DType> round_products = std::nullopt;

  bool operator==(const Rope&) const = default;
};

}  // namespace step

using Step = std::variant<step::Norm, step::Add, step::Mul, step::Act, step::Round, step::Store,
                          step::Quant, step::Rope>;

/// One of several chains that a kernel runs over the same outer rows, such as that of the Q heads.
struct Part {
  /// The input that v starts as.
  std::string from = "x";
  int64_t hidden = 0;
  /// Its rows for each outer index. Like eps, it causes no compilation.
  int64_t inner = 1;
  std::vector<Step> steps = {};

  bool operator==(const Part&) const = default;
};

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
inline constexpr auto kNames<Pairs> = names("neox", "interleaved");
template <>
inline constexpr auto kNames<SectionOrder> = names("chunked", "interleaved");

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
inline constexpr auto kKeys<step::Store> =
    keys(required("store", &step::Store::name), key("at", &step::Store::at));
template <>
inline constexpr auto kKeys<step::Quant> =
    keys(required("quant", &step::Quant::quant), key("to", &step::Quant::to),
         key("at", &step::Quant::at));
template <>
inline constexpr auto kKeys<step::Rope> =
    keys(required("rope", &step::Rope::pairs), key("width", &step::Rope::width),
         key("sections", &step::Rope::sections), key("section_order", &step::Rope::section_order),
         key("round_products", &step::Rope::round_products));

template <>
inline constexpr auto kKeys<Part> =
    keys(key("from", &Part::from), required("hidden", &Part::hidden), key("inner", &Part::inner),
         required("steps", &Part::steps));

}  // namespace detail
}  // namespace normjit

#endif  // NORMJIT_STEP_HPP
