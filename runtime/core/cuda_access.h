// How wide a CUDA kernel's accesses to each operand are. The generator and the launcher must agree
// on it, for the kernels of released bundles too.
#pragma once

#include <algorithm>

#include "runtime/core/cuda_abi.h"
#include "runtime/core/layout.h"

namespace nj::cuda {

// The alignment that all of an operand's rows need for kRowsEntry.
constexpr int64_t access_bytes(const OperandType& spec, int64_t chunk) {
  const bool in_chunks = spec.is_wide() && !spec.is_column_sum();
  return in_chunks ? std::min(chunk * size_of(spec.dtype), kWidestAccess)
                   : size_of(real_type(spec.dtype));
}

constexpr bool can_be_unaligned(const OperandType& spec, int64_t chunk) {
  return access_bytes(spec, chunk) > size_of(real_type(spec.dtype));
}

}  // namespace nj::cuda
