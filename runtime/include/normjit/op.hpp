// The op description as a C++ struct. Its fields are the JSON keys that docs/ops.md defines.
#ifndef NORMJIT_OP_HPP
#define NORMJIT_OP_HPP

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "normjit/detail/json_writer.hpp"
#include "normjit/step.hpp"

namespace normjit {

/// A slot of a launch, numbered as normjit_operand is. An operand with one of these names has that
/// slot; Kernel::operand() finds any other.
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

enum class Gate : uint8_t { none, before, after };
enum class Rounding : uint8_t { once, before_weight };
enum class SumRounding : uint8_t { stored, exact, input };

/// The inputs whose gradients a backward op computes. With none, the op is forward.
struct Gradients {
  bool x = false;
  bool weight = false;
  bool bias = false;
  /// Any further ones, by name.
  std::vector<std::string> others = {};

  bool any() const { return x || weight || bias || !others.empty(); }

  /// All of them, by name.
  std::vector<std::string> names() const {
    std::vector<std::string> all;
    for (const auto& [name, is_wanted] :
         {std::pair("x", x), std::pair("weight", weight), std::pair("bias", bias)}) {
      if (is_wanted) {
        all.emplace_back(name);
      }
    }
    all.insert(all.end(), others.begin(), others.end());
    return all;
  }

  bool operator==(const Gradients&) const = default;
};

/// What a kernel computes. It is meant for designated initializers, either of the short form:
///
///     Op{.norm = Norm::rms, .hidden = 4096, .dtype = DType::bf16}
///
/// or of `steps`, beside which only `hidden`, `dtype`, `dtypes` and `backward` may be set:
///
///     Op{.hidden = 4096, .dtype = DType::bf16, .steps = {step::Act{}, step::Store{"y"}}}
///
/// or of `parts`, each with its own `hidden` and `steps`.
struct Op {
  Norm norm = Norm::rms;
  int64_t hidden = 0;
  DType dtype = DType::f32;
  /// Overrides, by the name of an operand or, in the short form, "n".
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
  std::vector<Step> steps = {};
  std::vector<Part> parts = {};

  /// The description as JSON. It is checked when a kernel is created.
  std::string to_json() const;

  bool operator==(const Op&) const = default;
};

namespace detail {

template <>
inline constexpr auto kNames<Gate> = names("none", "before", "after");
template <>
inline constexpr auto kNames<Rounding> = names("once", "before_weight");
template <>
inline constexpr auto kNames<SumRounding> = names("stored", "exact", "input");

template <>
inline constexpr auto kKeys<Op> = keys(
    key("norm", &Op::norm, "The kind of norm"),
    required("hidden", &Op::hidden, "The width of a row"),
    required("dtype", &Op::dtype, "The type of the data"),
    key("dtypes", &Op::dtypes, R"(Types of single operands, such as {"weight": "f32"})"),
    key("eps", &Op::eps, "Added under the root"), key("weight", &Op::weight, "Apply no weight"),
    key("bias", &Op::bias, "Add a bias"),
    key("residual", &Op::residual, "Add a residual first, and store the sum"),
    key("pre_bias", &Op::pre_bias, "Add a bias to x first"),
    key("x_scale", &Op::x_scale, "Multiply x by this first"),
    key("weight_offset", &Op::weight_offset, "Added to the weight"),
    key("gate", &Op::gate, "Where silu(gate) is multiplied in"),
    key("rounding", &Op::rounding, "Where y is rounded"),
    key("sum_rounding", &Op::sum_rounding, "How the sum is rounded"),
    key("offset_rounding", &Op::offset_rounding, "How weight_offset + weight is rounded"),
    key("stats", &Op::stats, "What becomes of mean and rstd"),
    key("quant", &Op::quant, R"(A quantized output, such as {"dtype": "i8", "scale": "row"})"),
    key("steps", &Op::steps, R"(A chain, such as [{"norm": "rms"}, {"store": "y"}])"),
    key("backward", &Op::backward, "The gradients wanted, such as x,weight,bias"),
    key("parts", &Op::parts, "Several chains, each an object with from, hidden, inner, steps"));

template <>
inline bool is_replaced(const Op& value, std::string_view key) {
  return !value.parts.empty() && key == "hidden";
}

template <>
inline std::string json_of(const Gradients& value, Defaults defaults) {
  return value.any() ? json_of(value.names(), defaults) : "null";
}

// A short form says which norm it has, even if that is the field's default.
inline std::string json_of_op(const Op& op, Defaults defaults) {
  const bool is_short = op.steps.empty() && op.parts.empty();
  JsonObject json;
  for_each_key<Op>([&](const auto& key) {
    const bool is_chain = key.name == "steps" || key.name == "parts";
    const bool is_written = key.name == "norm" || (!is_chain && defaults == Defaults::written);
    json.add_field(op, key, is_short && is_written ? Defaults::written : Defaults::left_out);
  });
  return json.text();
}

}  // namespace detail

inline std::string Op::to_json() const {
  return detail::json_of_op(*this, detail::Defaults::written);
}

}  // namespace normjit

#endif  // NORMJIT_OP_HPP
