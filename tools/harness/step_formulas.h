// What each step does to one row, forward and backward, on values with their error bounds.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "runtime/core/op.h"
#include "tools/harness/estimate.h"

namespace nj {

using Estimates = std::vector<Estimate>;

Estimate activation_of(Activation activation, const Estimate& a);
Estimate slope_of(Activation activation, const Estimate& a);

struct NormStatistics {
  Estimate mean;           // Zero, except for LayerNorm.
  Estimate second_moment;  // What goes under the root, before eps is added.
  Estimate rstd;
  Estimates centered;  // The row, less the mean.
};

NormStatistics true_statistics(const step::Norm& norm, const Estimates& v);
NormStatistics given_statistics(double mean, double rstd, const Estimates& v);

// The gradient of a norm's input, from its result `n` and the gradient `g` of that.
Estimates norm_gradient(const step::Norm& norm, const Estimate& rstd, const Estimates& n,
                        const Estimates& g);

// `rows` are those of the table that the row's positions name; an empty one is missing. `sign` is
// -1 to rotate back, and `round_product` does what its name says.
Estimates rotated(const step::Rope& rope, const std::vector<std::span<const double>>& rows,
                  int sign, const Estimates& v,
                  const std::function<Estimate(const Estimate&)>& round_product);

}  // namespace nj
