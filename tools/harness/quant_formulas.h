// What each quantized format makes of one row, on values with their error bounds.
#pragma once

#include "tools/harness/step_formulas.h"

namespace nj {

// A value for each column, of those inputs that the quant has.
struct QuantInputs {
  Estimates scale;
  Estimates cap;
  Estimates global;
  Estimates smooth;
  Estimates offset;
  DType scale_dtype;
  DType arithmetic;
};

// The numbers of both outputs, in the order of their bytes. The elements are not rounded yet.
struct Quantized {
  Estimates q;
  Estimates scales;
};

Quantized quantize(const Quant& quant, const QuantInputs& inputs, Estimates v);

}  // namespace nj
