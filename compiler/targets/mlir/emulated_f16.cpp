#include "compiler/targets/mlir/emulated_f16.h"

namespace nj::mlir_text {
namespace {

// f16 has this many fewer bits of mantissa than f32.
constexpr int kDroppedBits = 13;
// The exponent field of f32 that f16's smallest normal number has.
constexpr int kLeastExponent = 113;

Val with(Writer& writer, const char* operation, const Val& a, double b) {
  return writer.apply(operation, {a, writer.constant(a.type, b)});
}

// `limit` where `value` lies beyond it. A NaN stays.
Val held_at(Writer& writer, const Val& value, const char* beyond, double limit) {
  const Val bound = writer.constant(value.type, limit);
  return writer.select(writer.compare(beyond, value, bound), bound, value);
}

Val saturate_to_i16(Writer& writer, const Val& words) {
  const Val held = with(writer, "arith.minsi", with(writer, "arith.maxsi", words, -0x8000), 0x7FFF);
  return writer.cast("arith.trunci", held, held.type.with_element("i16"));
}

}  // namespace

Val emulate_f16_decoding(Writer& writer, const Val& stored) {
  const Val is_special = writer.compare("sgt", with(writer, "arith.andi", stored, 0x7FFF),
                                        writer.constant(stored.type, 0x7BFF));
  const Val top_exponent =
      with(writer, "arith.andi", writer.cast("arith.extsi", is_special, stored.type), 0x7000);
  const Val shifted = with(writer, "arith.shrsi", stored, 16 - kDroppedBits);
  const Val upper =
      writer.apply("arith.ori", {with(writer, "arith.andi", shifted, ~0x7000), top_exponent});
  const Val lower = with(writer, "arith.shli", stored, kDroppedBits);

  std::vector<int64_t> in_turns;
  for (int64_t lane = 0; lane < stored.type.lanes; ++lane) {
    in_turns.insert(in_turns.end(), {lane, stored.type.lanes + lane});
  }
  const Val unscaled = writer.cast("llvm.bitcast", writer.shuffle(lower, upper, in_turns),
                                   stored.type.with_element("f32"));
  // The product corrects the exponent's bias, for subnormal values too.
  return with(writer, "arith.mulf", unscaled, 0x1p112);
}

// Adding a power of two whose last bit is worth one step of f16 rounds to that step, and leaves the
// count of steps in the lowest bits. A NaN's code overflows, and saturates to another NaN.
Val emulate_f16_encoding(Writer& writer, const Val& value) {
  const auto bits_of = [&](const Val& floats) {
    return writer.cast("arith.bitcast", floats, value.type.with_element("i32"));
  };
  const Val size = held_at(writer, writer.apply("math.absf", {value}), "ogt", 0x1p16);
  const Val own_power = with(writer, "arith.andi", bits_of(size), 0x7F800000);
  const Val power =
      held_at(writer, writer.cast("arith.bitcast", own_power, value.type), "olt", 0x1p-14);
  const Val sum =
      writer.apply("arith.addf", {size, with(writer, "arith.mulf", power, 1 << kDroppedBits)});
  const Val binades =
      with(writer, "arith.subi", with(writer, "arith.shrui", bits_of(power), kDroppedBits),
           kLeastExponent << 10);
  const Val code =
      writer.apply("arith.addi", {binades, with(writer, "arith.andi", bits_of(sum), 0xFFF)});
  const Val sign = with(writer, "arith.andi", saturate_to_i16(writer, bits_of(value)), -0x8000);
  return writer.apply("arith.ori", {saturate_to_i16(writer, code), sign});
}

}  // namespace nj::mlir_text
