#include "compiler/ops/rope.h"

namespace nj::ops {
namespace {

using ir::Value;

enum Entry : uint8_t { kCosine, kSine };

ir::Pairing pairing_of(const Chain& chain, const step::Rope& rope) {
  const int64_t width = rotary_width(rope, chain.hidden);
  return {.width = width, .distance = rope.pairs == Pairs::neox ? width / 2 : 1};
}

// Of a small whole number.
Value quotient(ir::Builder& b, Value a, int divisor) {
  const Value shifter = b.constant(b.program().arithmetic == DType::f32 ? 0x1.8p23 : 0x1.8p52);
  const Value centered = b.sub(a, b.constant((divisor - 1) / 2.0));
  return b.sub(b.add(b.mul(centered, b.constant(1.0 / divisor)), shifter), shifter);
}

// Each column's cosine or sine. With sections, a pair's number says which position it follows.
Value from_table(const Chain& chain, ir::Builder& b, const step::Rope& rope, Entry part) {
  const ir::Pairing pairing = pairing_of(chain, rope);
  const auto by = [&](int plane) {
    return b.lookup(chain.index_of(kTableName), pairing, part, plane);
  };
  if (!rope.sections) {
    return by(0);
  }
  const std::vector<int64_t>& sections = *rope.sections;
  const Value pair = pairing.distance == 1 ? quotient(b, b.column_number(pairing.width), 2)
                                           : b.column_number(pairing.distance);
  const auto if_under = [&](Value a, int64_t limit, Value then, Value otherwise) {
    return b.if_negative(b.sub(a, b.constant(static_cast<double>(limit))), then, otherwise);
  };
  const Value time = by(0);
  const Value height = by(1);
  const Value width = by(2);
  if (rope.section_order == SectionOrder::chunked) {
    return if_under(pair, sections[0], time,
                    if_under(pair, sections[0] + sections[1], height, width));
  }
  const Value round = quotient(b, pair, kRopeSections);
  const Value turn = b.sub(pair, b.mul(round, b.constant(kRopeSections)));
  const Value second = if_under(round, sections[1], height, time);
  const Value third = if_under(round, sections[2], width, time);
  return if_under(turn, 1, time, if_under(turn, 2, second, third));
}

}  // namespace

Value rotate(const Chain& chain, ir::Builder& b, const step::Rope& rope, Value v) {
  const ir::Pairing pairing = pairing_of(chain, rope);
  const Value straight = b.mul(v, from_table(chain, b, rope, kCosine));
  const Value turned = b.turn(v, pairing);
  const Value sine = from_table(chain, b, rope, kSine);
  if (!rope.round_products) {
    return b.keep_first(b.mul_add(turned, sine, straight), pairing.width, v);
  }
  const Value first = b.round(straight, *rope.round_products);
  const Value second = b.round(b.mul(turned, sine), *rope.round_products);
  return b.keep_first(b.add(first, second), pairing.width, v);
}

Value rotate_back(const Chain& chain, ir::Builder& b, const step::Rope& rope, Value g) {
  const ir::Pairing pairing = pairing_of(chain, rope);
  const Value straight = b.mul(g, from_table(chain, b, rope, kCosine));
  const Value turned = b.turn(g, pairing);
  const Value minus_sine = b.negate(from_table(chain, b, rope, kSine));
  return b.keep_first(b.mul_add(turned, minus_sine, straight), pairing.width, g);
}

}  // namespace nj::ops
