#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "tests/support/cuda/control.h"
#include "tests/support/cuda/ptx/global_memory.h"
#include "tests/support/cuda/ptx/program.h"

namespace nj::cuda_double {

struct Launch {
  std::shared_ptr<const Program> program;
  Dim3 grid{};
  Dim3 block{};
  uint32_t cluster_blocks = 1;  ///< Along the grid's first dimension.
  uint32_t dynamic_shared_bytes = 0;
  std::vector<std::byte> parameters;
  int device = 0;
  /// May start before the previous kernel of its stream has finished.
  bool dependent = false;

  uint64_t serial = 0;       ///< Counts the process's launches from 1.
  uint64_t predecessor = 0;  ///< The serial number of that previous kernel.
  GlobalMemory* memory = nullptr;
  Counters* counters = nullptr;
};

/// Runs a grid, cluster after cluster. Throws an Error that says which rule was broken, and where.
void interpret(const Launch& launch);

}  // namespace nj::cuda_double
