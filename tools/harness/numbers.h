// Every dtype as a double, from the formats' definitions and with no code from the kernels.
#pragma once

#include "runtime/core/dtype.h"

namespace nj {

// The nearest value of a real dtype, ties to even. Quantized types saturate; others overflow.
double round_to(DType dtype, double value);

// The largest finite value of a real dtype.
double largest_of(DType dtype);

// The distance between neighbouring values of a real dtype, at the size of `value`.
double step_at(DType dtype, double value);

// Between a double and the size_of(dtype) bytes of a real dtype. Writing rounds. An fp4 number
// is read from the lower half of its byte.
double read_number(DType dtype, const void* bytes);
void write_number(DType dtype, double value, void* bytes);

}  // namespace nj
