// What generated source has ahead of its own function.
#pragma once

#include <string>

#include "compiler/targets/ascend/tiling.h"

namespace nj::ascend {

// A comment.
std::string describe_tiling(const ir::Program& program, const Chip& chip, const Tiling& tiling);

// The files of templates/ascend/ that the plan calls into.
std::string primitives_for(const ir::Program& program, const Chip& chip, const Tiling& tiling);

// The names of the function's eps arguments. It has at least one.
std::vector<std::string> eps_names(const ir::Program& program);

}  // namespace nj::ascend
