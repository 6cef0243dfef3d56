// The one reference for the command, the tests and the benchmarks: the formulas of the manual in
// float64, with the op's own rounding points. It shares nothing with the row program.
#pragma once

#include "tools/harness/data.h"

namespace nj {

struct Expected {
  Matrix values;  // Rounded to the operand's type.
  // What each value's error is judged against: its largest term or, for a gradient, the sum of its
  // terms' magnitudes. For a short form's q, the error that y may pass on to it, in its units.
  Matrix sizes;
  // For a short form, the coarsest type that the values went through after the row's statistics
  // were known. A last-bit change in those can flip such a rounding.
  DType precision = DType::f64;
  // For steps, how far each value moves if every rounding that was too close to call flips.
  Matrix slacks = {};
};

using Expectations = std::map<Operand, Expected>;

struct Statistics {
  double mean;
  double rstd;
};

// The contract's bound on the error of a type of 32 bits or more, relative to a size.
constexpr double relative_tolerance(DType dtype) {
  return dtype == DType::f64 ? 1e-13 : 5e-6;
}

// A short form has formulas of its own, which check its expansion too. The gradients of its
// fusions, its quants with further keys, and all chains are evaluated step by step.
bool is_checked_by_steps(const Op& op);

Expectations reference(const Op& op, int64_t rows, const Data& inputs);

// The true statistics of each row of a real op, forward or backward, for the norm that reads them.
std::vector<Statistics> reference_statistics(const Op& op, int64_t rows, const Data& inputs);

}  // namespace nj
