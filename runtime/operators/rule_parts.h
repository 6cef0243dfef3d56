// What the operators' rules are made of. A check rejects an argument by its name.
#pragma once

#include "runtime/operators/plan.h"

namespace nj::operators {

void require_real(std::string_view name, const Tensor& tensor);
// `source` is what the dtype or the shape follows from.
void require_dtype(std::string_view name, const Tensor& tensor, DType dtype,
                   std::string_view source);
void require_shape(std::string_view name, const Tensor& tensor, const Dims& shape,
                   std::string_view source);
void require_rank(std::string_view name, const Tensor& tensor, size_t least);
double require_finite(std::string_view name, double value);

// A plan that normalizes the last `axes` axes of `x`, and has no operands yet.
Plan start(Norm norm, std::string_view name, const Tensor& x, size_t axes);

// A null tensor is an absent one.
void add_input(Plan& plan, std::string_view name, Operand operand, const Tensor* tensor);
// It may be flat, or have the kept shape of `input`.
void add_statistic_input(Plan& plan, std::string_view name, Operand operand,
                         const Tensor& statistic, const Tensor& input);
void add_output(Plan& plan, std::string_view name, Operand operand, DType dtype, const Dims& shape,
                bool present = true);

// The shape of `x` with its normalized axes set to 1.
Dims kept_shape(const Plan& plan, const Tensor& x);

}  // namespace nj::operators
