#pragma once

#include "compiler/targets/cuda/writer.h"

namespace nj::cuda {

// Writes all the kernels of the writer's parts, and returns the launch rules of each. The last part
// also has those of the kernels themselves.
std::vector<Settings> write_kernels(Writer& writer);

}  // namespace nj::cuda
