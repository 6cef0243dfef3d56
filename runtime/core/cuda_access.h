// How wide a CUDA kernel's accesses to each operand are. The generator and the launcher must agree
// on it, for the kernels of released bundles too.
#pragma once

#include <algorithm>

#include "runtime/core/cuda_abi.h"
#include "runtime/core/layout.h"

namespace nj::cuda {

// The alignment that all of an operand's rows need for kRowsEntry.
constexpr int64_t access_bytes(const OperandType& spec, int64_t chunk) {
  if (!spec.is_wide() || spec.is_column_sum() || spec.block.has_scales()) {
    return spec.alignment();
  }
  const int64_t bytes = spec.block.columns > 0 ? chunk / spec.block.columns * spec.block.bytes
                                               : chunk * size_of(spec.dtype);
  return std::min(bytes, kWidestAccess);
}

constexpr bool can_be_unaligned(const OperandType& spec, int64_t chunk) {
  return access_bytes(spec, chunk) > spec.alignment();
}

}  // namespace nj::cuda
