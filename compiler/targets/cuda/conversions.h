// From reals to elements as they lie in memory. The quantized types are PTX in both languages.
#pragma once

#include "compiler/targets/cuda/writer.h"

namespace nj::cuda {

// Rounds or saturates, as a store does.
Term convert(const Term& reals, DType dtype);

// Whether a kernel converts to fp4 with an instruction that ties it to one compute capability.
bool converts_to_fp4(std::span<const Part> parts);

bool stores_fp8(std::span<const Part> parts);

}  // namespace nj::cuda
