#include "compiler/targets/cpu/chunks.h"

#include <fmt/core.h>

#include <bit>
#include <cmath>
#include <functional>
#include <numeric>

#include "runtime/core/cpu_abi.h"

namespace nj::cpu {

using mlir_text::Type;

// With the constant last, LLVM folds all of it into each instruction, and chunks share a register.
Val address_of(mlir_text::Writer& writer, const Val& row, const Chunk& chunk, int64_t size) {
  return writer.advance(writer.advance(row, chunk.stretch_column, size), chunk.offset * size);
}

Val fold_lanes(mlir_text::Writer& writer, std::string_view operation, Val value, int64_t parts) {
  for (int64_t half = value.type.lanes / parts / 2; half > 0; half /= 2) {
    const auto halves = [&](int64_t first) {
      const auto source_of = [&](int64_t lane) {
        return (lane / half * 2 * half) + first + (lane % half);
      };
      return writer.shuffle(value, value, lanes_from(parts * half, source_of));
    };
    value = writer.apply(operation, {halves(0), halves(half)});
  }
  return value;
}

Val magnitude_bits(mlir_text::Writer& writer, const Val& value) {
  return writer.cast("arith.bitcast", writer.apply("math.absf", {value}),
                     value.type.with_element(value.type.element == "f64" ? "i64" : "i32"));
}

// If LLVM knew these, it would turn each masked instruction into two or three others.
void ChunkAccess::write_setup() {
  if (!processor_.has_masks || !schedule_.paired) {
    return;
  }
  const auto hidden = [&](int64_t bits) {
    return writer_.define({"i64"}, fmt::format(R"(llvm.inline_asm "", "=r,0" {} : (i64) -> i64)",
                                               writer_.index(bits).name));
  };
  constexpr int64_t kLowerBytes = 0x3333'3333'3333'3333;
  const Type flags{"i1", processor_.vector_bytes};
  half_masks_[kLower] = writer_.cast("llvm.bitcast", hidden(kLowerBytes), flags);
  half_masks_[kUpper] = writer_.cast("llvm.bitcast", hidden(~kLowerBytes), flags);
  const Val one = writer_.cast("arith.trunci", hidden(1), {"i16"});
  ones_ = writer_.splat(writer_.cast("llvm.bitcast", one, {"i16", 1}), schedule_.chunk_lanes);
}

// Without a mask, a count is moved in a piece for each of its bits.
bool ChunkAccess::needs_mask(int64_t count) const {
  return processor_.has_masks && !std::has_single_bit(static_cast<uint64_t>(count));
}

Val ChunkAccess::first_lanes(int64_t count, int64_t lanes) {
  return writer_.is_under(lanes_from(lanes, std::identity()), writer_.index(count));
}

int64_t ChunkAccess::column_of(int64_t lane) const {
  const int64_t half = schedule_.chunk_lanes / 2;
  return schedule_.paired ? (2 * (lane % half)) + (lane / half) : lane;
}

int64_t ChunkAccess::lane_of(int64_t column) const {
  return schedule_.paired ? (column / 2) + ((column % 2) * schedule_.chunk_lanes / 2) : column;
}

Val ChunkAccess::in_column_order(const Val& value) {
  if (!schedule_.paired) {
    return value;
  }
  return writer_.shuffle(value, value, lanes_from(schedule_.chunk_lanes, [&](int64_t column) {
                           return lane_of(column);
                         }));
}

Val ChunkAccess::load(const Val& row, const Chunk& chunk, DType dtype, int part) {
  const int64_t lanes = schedule_.chunk_lanes;
  const int64_t parts = parts_of(dtype);
  const bool is_masked = needs_mask(chunk.count);
  const Type type{mlir_text::storage_element(dtype), (is_masked ? lanes : chunk.count) * parts};
  const Val address = address_of(writer_, row, chunk, size_of(dtype));
  const int64_t alignment = size_of(real_type(dtype));
  Val stored = is_masked ? writer_.masked_load(address, type, alignment,
                                               first_lanes(chunk.count * parts, type.lanes))
                         : writer_.load(address, type, alignment);
  if (type.lanes < lanes || parts > 1) {
    const auto source_of = [&](int64_t column) {
      return column < chunk.count ? (column * parts) + part : type.lanes;
    };
    stored = writer_.shuffle(stored, writer_.constant(type, 0), lanes_from(lanes, source_of));
  }
  return decode(stored, real_type(dtype));
}

Val ChunkAccess::decode(const Val& stored, DType dtype) {
  if (schedule_.paired && dtype == DType::bf16) {
    return unpack_bf16_pairs(stored);
  }
  Val value = expressions_.decode(stored, dtype);
  if (!schedule_.paired) {
    return value;
  }
  const auto lanes =
      lanes_from(schedule_.chunk_lanes, [&](int64_t lane) { return column_of(lane); });
  return writer_.shuffle(value, value, lanes);
}

Val ChunkAccess::encode(const Vals& parts, DType dtype, bool bounded) {
  if (is_quantized(dtype) && parts.front().type.element == "f32") {
    return is_quantized_float(dtype) ? encode_quantized_float(parts.front(), dtype, bounded)
                                     : encode_quantized_integer(parts.front(), dtype, bounded);
  }
  return schedule_.paired && dtype == DType::bf16 ? pack_bf16_pairs(parts.front())
                                                  : encode_in_column_order(parts, dtype);
}

// 16 bits of each f32, in column order. Work on those takes half as many instructions.
Val ChunkAccess::halves(const Val& value, Half which) {
  const int64_t lanes = schedule_.chunk_lanes;
  const Val all = writer_.cast("llvm.bitcast", value, {"i16", 2 * lanes});
  return writer_.shuffle(
      all, all, lanes_from(lanes, [&](int64_t column) { return (2 * lane_of(column)) + which; }));
}

// Adding a power of two whose last bit is worth one step of the narrow type rounds to that step.
// The sum's lower half then counts the steps, and its upper half tells the binade.
Val ChunkAccess::encode_quantized_float(const Val& value, DType dtype, bool bounded) {
  const Format& format = format_of(dtype);
  const Type words = value.type.with_element("i32");
  const int least_exponent = 128 - format.exponent_bias;
  const int raise = 23 - format.mantissa_bits;
  const auto with = [&](const char* operation, const Val& a, double b) {
    return writer_.apply(operation, {a, writer_.constant(a.type, b)});
  };
  Val size = writer_.apply("math.absf", {value});
  // What overflows gets the last code, which is NaN in a type that has one.
  if (!bounded && mlir_text::has_nan(dtype)) {
    size = expressions_.evaluate({.kind = ir::Kind::min},
                                 {size, writer_.constant(size.type, format.largest)});
  }
  const Val own_power = with("arith.andi", writer_.cast("arith.bitcast", size, words), 0x7F800000);
  const Val power = with("arith.maxsi", own_power, least_exponent << 23);
  const Val sum = expressions_.mul_add(writer_.cast("arith.bitcast", power, size.type),
                                       writer_.constant(size.type, std::ldexp(1.0, raise)), size);

  const Val binades = with("arith.subi", halves(sum, kUpper), (least_exponent + raise) << 7);
  const Val steps = writer_.intrinsic(
      "uadd.sat", {with("arith.shrui", binades, 7 - format.mantissa_bits), halves(sum, kLower)});
  const int sign_bit = 1 << (format.bits - 1);
  const Val sign =
      with("arith.andi", with("arith.shrui", halves(value, kUpper), 16 - format.bits), sign_bit);
  const Val codes = writer_.apply("arith.ori", {with("arith.minui", steps, sign_bit - 1), sign});
  return format.bits == 8 ? writer_.cast("arith.trunci", codes, codes.type.with_element("i8"))
                          : expressions_.pack_nibbles(codes);
}

// Near 1.5 * 2^23, neighbouring floats are one apart, so the addition does the rounding. A NaN
// keeps its lowest bits, and those must be zero.
Val ChunkAccess::encode_quantized_integer(Val value, DType dtype, bool bounded) {
  const double largest = format_of(dtype).largest;
  const auto with = [&](ir::Kind kind, const Val& a, double b) {
    return expressions_.evaluate({.kind = kind}, {a, writer_.constant(a.type, b)});
  };
  if (!expressions_.conversions().nans_fit_bf16) {
    value = writer_.select(writer_.compare("ord", value, value), value,
                           writer_.constant(value.type, 0));
  }
  if (!bounded) {
    value = with(ir::Kind::min, with(ir::Kind::max, value, -largest - 1), largest);
  }
  const Val codes = halves(with(ir::Kind::add, value, 0x1.8p23), kLower);
  return writer_.cast("arith.trunci", codes, codes.type.with_element("i8"));
}

void ChunkAccess::store(const Val& row, const Chunk& chunk, DType dtype, const Val& encoded,
                        int64_t stream_alignment) {
  const int64_t count = chunk.count * parts_of(dtype);
  const Val address = address_of(writer_, row, chunk, size_of(dtype));
  const int64_t alignment =
      std::gcd(stream_alignment, std::gcd(chunk.count, schedule_.chunk_lanes) * size_of(dtype));
  if (stream_alignment > 0 && alignment >= kStreamAlignment) {
    writer_.store(address, writer_.slice(encoded, 0, count), alignment, true);
  } else if (needs_mask(count)) {
    writer_.masked_store(address, encoded, size_of(real_type(dtype)),
                         first_lanes(count, encoded.type.lanes));
  } else {
    writer_.store(address, writer_.slice(encoded, 0, count), size_of(real_type(dtype)));
  }
}

Val ChunkAccess::mask(const Val& value, const Chunk& chunk) {
  const int64_t lanes = schedule_.chunk_lanes;
  if (chunk.count == lanes) {
    return value;
  }
  const auto source_of = [&](int64_t lane) {
    return column_of(lane) < chunk.count ? lane : lanes + lane;
  };
  return writer_.shuffle(value, writer_.constant(value.type, 0), lanes_from(lanes, source_of));
}

Val ChunkAccess::keep_first(const Val& value, const Chunk& chunk, int64_t columns,
                            const Val& rest) {
  const int64_t lanes = schedule_.chunk_lanes;
  const Val left =
      writer_.apply("arith.subi", {writer_.index(columns - chunk.offset), chunk.stretch_column});
  const auto own = lanes_from(lanes, [&](int64_t lane) { return column_of(lane); });
  return writer_.select(writer_.is_under(own, left), value, rest);
}

Val ChunkAccess::unpack_bf16_pairs(const Val& stored) {
  const Type words{"i32", schedule_.chunk_lanes / 2};
  const Val pairs = writer_.cast("llvm.bitcast", stored, words);
  const Val even = writer_.apply("arith.shli", {pairs, writer_.constant(words, 16)});
  const Val odd = writer_.apply("arith.andi", {pairs, writer_.constant(words, -0x10000)});
  return writer_.cast("arith.bitcast", writer_.concatenate(even, odd),
                      expressions_.type(schedule_.chunk_lanes));
}

// One half of each f32 of a paired chunk's two vectors, in column order.
Val ChunkAccess::join_halves(const Val& even, const Val& odd, Half which) {
  const int64_t lanes = schedule_.chunk_lanes;
  const Type shorts{"i16", lanes};
  if (processor_.has_masks) {
    const Type bytes{"i8", 2 * lanes};
    const Val all = writer_.cast("llvm.bitcast", which == kUpper ? even : odd, bytes);
    const Val moved = writer_.shuffle(all, all, lanes_from(bytes.lanes, [&](int64_t byte) {
                                        return (byte / 4 * 4) + (2 * which) + (byte % 2);
                                      }));
    const Val in_place = writer_.cast("llvm.bitcast", which == kUpper ? odd : even, bytes);
    const Val& places = half_masks_[which == kUpper ? kLower : kUpper];
    return writer_.cast("llvm.bitcast", writer_.select(places, moved, in_place), shorts);
  }
  const Val sixteen = writer_.constant(even.type, 16);
  const Val lower = which == kUpper ? writer_.apply("arith.shrui", {even, sixteen}) : even;
  const Val upper = which == kUpper ? odd : writer_.apply("arith.shli", {odd, sixteen});
  const Val from_lower = writer_.cast("llvm.bitcast", lower, shorts);
  const auto source_of = [&](int64_t column) { return column + ((column % 2) * lanes); };
  return writer_.shuffle(from_lower, writer_.cast("llvm.bitcast", upper, shorts),
                         lanes_from(lanes, source_of));
}

// Rounding after packing handles both vectors of a chunk at once. A NaN must be quiet or fit bf16.
Val ChunkAccess::pack_bf16_pairs(const Val& value) {
  const int64_t lanes = schedule_.chunk_lanes;
  const Val bits = writer_.cast("arith.bitcast", value, {"i32", lanes});
  const Val even = writer_.slice(bits, 0, lanes / 2);
  const Val odd = writer_.slice(bits, lanes / 2, lanes / 2);
  const Val kept = join_halves(even, odd, kUpper);
  const Val dropped = join_halves(even, odd, kLower);
  const auto with = [&](const char* operation, const Val& a, double b) {
    return writer_.apply(operation, {a, writer_.constant(a.type, b)});
  };
  // The last NaN of either sign must not be rounded up to a zero.
  const bool guards = !expressions_.conversions().nans_fit_bf16;
  const Val base = guards ? with("arith.minui", kept, -2) : kept;
  const auto raised_by = [&](const Val& carry) {
    return guards ? writer_.intrinsic("sadd.sat", {base, carry})
                  : writer_.apply("arith.addi", {base, carry});
  };
  const Val is_odd = with("arith.andi", kept, 1);
  if (processor_.has_masks) {
    const Val rounds_up = writer_.compare("ugt", writer_.apply("arith.ori", {dropped, is_odd}),
                                          writer_.constant(kept.type, -0x8000));
    return writer_.select(rounds_up, raised_by(ones_), base);
  }
  // The top bit of what is dropped rounds up. Taking one from it first turns a tie down.
  const Val deciding = writer_.intrinsic("usub.sat", {dropped, with("arith.xori", is_odd, 1)});
  return raised_by(with("arith.shrui", deciding, 15));
}

Val ChunkAccess::encode_in_column_order(const Vals& parts, DType dtype) {
  const int64_t lanes = schedule_.chunk_lanes;
  Val encoded = expressions_.encode(parts.front(), real_type(dtype));
  if (dtype == DType::f16 && expressions_.conversions().native_f16) {
    encoded = keep_in_registers(encoded);
  }
  if (is_complex(dtype)) {
    const auto interleave = [&](int64_t real) { return (real / 2) + ((real % 2) * lanes); };
    return writer_.shuffle(encoded, expressions_.encode(parts.back(), real_type(dtype)),
                           lanes_from(2 * lanes, interleave));
  }
  return in_column_order(encoded);
}

// LLVM would merge the conversion to f16 into each store of its result. Zen 3 takes twice as long
// over that form, and a value that is stored twice would be converted twice. The fence's
// type is f32, because on AVX-512 LLVM turns a non-temporal store of f16 into an ordinary one.
Val ChunkAccess::keep_in_registers(const Val& encoded) {
  const auto fence = [&](int64_t first) {
    const Val half = writer_.slice(encoded, first, encoded.type.lanes / 2);
    const Val floats = writer_.cast("llvm.bitcast", half, {"f32", half.type.lanes / 2});
    const Val fenced = writer_.define(
        floats.type,
        fmt::format(R"(llvm.call_intrinsic "llvm.arithmetic.fence"({0}) : ({1}) -> {1})",
                    floats.name, floats.type.text()));
    return writer_.cast("llvm.bitcast", fenced, half.type);
  };
  const Val lower = fence(0);
  return writer_.concatenate(lower, fence(encoded.type.lanes / 2));
}

}  // namespace nj::cpu
