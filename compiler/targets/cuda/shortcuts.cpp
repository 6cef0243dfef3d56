#include "compiler/targets/cuda/shortcuts.h"

#include <fmt/core.h>

#include <algorithm>
#include <numbers>

namespace nj::cuda {
namespace {

using ir::Kind;

constexpr int kBf16ArithmeticCapability = 90;

}  // namespace

// The remainder of a division by an infinity is multiplied by zero, and so must be finite.
Divisor prepare_divisor(const Term& value) {
  Writer& writer = *value.writer;
  const Term largest = writer.real(format_of(DType::f32).largest);
  const Term reciprocal = writer.let("reciprocal", writer.real(1) / value);
  const bool is_single = writer.program().arithmetic == DType::f32;
  return {.value = is_single ? writer.let("divisor", writer.arithmetic(Kind::min, {value, largest}))
                             : value,
          .reciprocal = reciprocal};
}

// What goes to a bounded store is no larger than the format's elements, by a positive scale.
bool can_overflow(const ir::Program& program, ir::Value quotient) {
  return program.arithmetic != DType::f32 ||
         std::ranges::any_of(program.nodes, [&](const ir::Node& node) {
           return std::ranges::count(node.args, quotient) > 0 &&
                  (node.kind != Kind::store || !node.bounded);
         });
}

Term divide_by_shared(const Term& dividends, const Divisor& divisor, bool can_overflow) {
  Writer& writer = *dividends.writer;
  const Term minus_one = writer.real(-1);
  const Term estimate = writer.let("estimate", dividends * divisor.reciprocal);
  const Term excess =
      writer.arithmetic(Kind::mul_add, {estimate, divisor.value, dividends * minus_one});
  Term quotient =
      writer.arithmetic(Kind::mul_add, {excess, divisor.reciprocal * minus_one, estimate});
  return can_overflow ? writer.unless_nan(quotient, estimate) : quotient;
}

// exp(x) is 2^n * 2^(x log2(e) - n), for a whole n near x log2(e). Saturation keeps n within 126 of
// zero, and adding the shifter leaves n + 127 in the lowest bits.
Term quick_exp(const Term& reals) {
  constexpr double kRange = 252;
  constexpr double kShifter = 0x1.8p23;
  constexpr double kHigh = std::numbers::log2e_v<float>;
  Ptx ptx{.name = "quick_exp", .lines = {".reg .b32 n, f;"}};
  for (int64_t index = 0; index < reals.count; ++index) {
    const int64_t x = reals.count + index;
    ptx.lines.insert(
        ptx.lines.end(),
        {fmt::format("fma.rn.sat.f32 n, ${}, {}, {}; fma.rn.f32 n, n, {}, {};", x,
                     ptx_literal(kHigh / kRange), ptx_literal(0.5), ptx_literal(kRange),
                     ptx_literal(kShifter + 1)),
         fmt::format(
             "sub.rn.f32 f, {1}, n; fma.rn.f32 f, ${0}, {2}, f; fma.rn.f32 f, ${0}, {3}, f;", x,
             ptx_literal(kShifter + 127), ptx_literal(kHigh),
             ptx_literal(std::numbers::log2e - kHigh)),
         fmt::format("ex2.approx.ftz.f32 f, f; shl.b32 n, n, 23; mul.rn.f32 ${}, f, n;", index)});
  }
  Writer& writer = *reals.writer;
  return writer.widen(
      writer.embed(ptx, {writer.singles(reals)}, packed_type(DType::f32, reals.count)));
}

bool compares_magnitude(const ir::Program& program, const ir::Node& node) {
  const ir::Node& tested = program[node.args[0]];
  return tested.kind == Kind::sub && program[tested.args[0]].kind == Kind::abs &&
         program[tested.args[0]].shape == ir::Shape::element;
}

Term choose_if_less(const std::vector<Term>& two, const Term& then, const Term& otherwise) {
  Writer& writer = *then.writer;
  std::vector<Term> all;
  for (int64_t index = 0; index < two[0].count; ++index) {
    const auto at = [&](const Term& term) {
      return term.type == Type::reals ? writer.element(term, index) : term;
    };
    all.push_back(writer.select(at(two[0]) < at(two[1]), at(then), at(otherwise)));
  }
  return writer.gather(all);
}

// f32 has over twice their digits, so rounding to it first makes no difference.
std::optional<Term> round_in_pairs(Writer& writer, const ir::Node& round, const Chunk& chunk) {
  const ir::Node& node = writer.program()[round.args[0]];
  const auto is_at_hand = [&](ir::Value arg) {
    return chunk.packed.contains(arg) && chunk.packed.at(arg).dtype == round.dtype;
  };
  const bool has_instruction =
      round.dtype == DType::f16 ||
      (round.dtype == DType::bf16 && writer.capability() >= kBf16ArithmeticCapability);
  if ((node.kind != Kind::add && node.kind != Kind::mul) || !has_instruction ||
      !std::ranges::all_of(node.args, is_at_hand)) {
    return std::nullopt;
  }
  const Term& first = chunk.packed.at(node.args[0]);
  const int64_t words = words_of(first);
  Ptx ptx{.name = fmt::format("{}_pairs", name_of(node.kind)), .lines = {}};
  for (int64_t word = 0; word < words; ++word) {
    ptx.lines.push_back(fmt::format("{}.rn.{}x2 ${}, ${}, ${};", name_of(node.kind),
                                    name_of(round.dtype), word, words + word, (2 * words) + word));
  }
  return writer.embed(ptx, {first, chunk.packed.at(node.args[1])}, first);
}

}  // namespace nj::cuda
