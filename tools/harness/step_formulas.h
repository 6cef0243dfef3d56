// What each step does to one row, forward and backward, on values with their error bounds.
#pragma once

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

// The scale that maps the largest of these values to the largest of a quantized type, unrounded.
Estimate quant_scale(std::span<const Estimate> values, DType dtype);

Estimate reciprocal(const Estimate& a);

}  // namespace nj
