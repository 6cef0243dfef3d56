// What the compiler knows about each architecture.
#pragma once

#include <cstdint>

namespace nj::cuda {

struct Gpu {
  int capability;
  int first_ptx_version;    // That has all that kernels use: 78 for PTX 7.8.
  int64_t shared_kib;       // The most shared memory that one block can have.
  int64_t warps;            // The most that one multiprocessor holds.
  int64_t multiprocessors;  // Of the part that most often serves models.
};

// `capability` is that of one of architectures_of(Family::cuda).
const Gpu& gpu_of(int capability);

}  // namespace nj::cuda
