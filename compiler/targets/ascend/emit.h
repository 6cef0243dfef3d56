// Ascend C source. Each text opens with a comment on its tiling.
#pragma once

#include <string>

#include "compiler/targets/ascend/tiling.h"

namespace nj::ascend {

// A kernel with the parameters of runtime/core/ascend_abi.h.
std::string emit_kernel(const ir::Program& program, const Chip& chip, const Tiling& tiling);

// A header with one device function over local tensors.
std::string emit_header(const ir::Program& program, const Chip& chip, const Tiling& tiling);

}  // namespace nj::ascend
