// Cheaper ways to compute a few nodes of a row program on a GPU.
#pragma once

#include "compiler/targets/cuda/chunks.h"

namespace nj::cuda {

// A divisor that many elements share, so that one true division serves them all.
struct Divisor {
  Term value;
  Term reciprocal;
};

Divisor prepare_divisor(const Term& value);

// Whether the node is a division that can overflow, or divide an infinity by a finite number.
bool can_overflow(const ir::Program& program, ir::Value quotient);

// A correction by the exact remainder rounds each product with the reciprocal as a division would.
Term divide_by_shared(const Term& dividends, const Divisor& divisor, bool can_overflow);

// Of f32 reals, to about two units in the last place.
Term quick_exp(const Term& reals);

// Whether an `if_negative` tests a magnitude less something else. The sign of that difference is a
// comparison of the `two`, which takes one instruction less.
bool compares_magnitude(const ir::Program& program, const ir::Node& node);
Term choose_if_less(const std::vector<Term>& two, const Term& then, const Term& otherwise);

// The rounding of a sum or a product of two numbers of the type that it rounds to, with one
// instruction for every two elements. It is packed; there is none if the node is anything else.
std::optional<Term> round_in_pairs(Writer& writer, const ir::Node& round, const Chunk& chunk);

}  // namespace nj::cuda
