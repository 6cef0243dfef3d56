// Conversions between f16 and f32 for processors that have no instruction for them. Each operation
// here is one instruction of SSE2, and as many as can work on 16-bit lanes.
#pragma once

#include "compiler/targets/mlir/writer.h"

namespace nj::mlir_text {

// From i16 lanes.
Val emulate_f16_decoding(Writer& writer, const Val& stored);

// To i16 lanes, rounding to nearest even.
Val emulate_f16_encoding(Writer& writer, const Val& value);

}  // namespace nj::mlir_text
