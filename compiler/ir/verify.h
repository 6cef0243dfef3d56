// Says which row programs are legal. Targets may rely on all that it checks.
#pragma once

#include "compiler/ir/program.h"

namespace nj::ir {

// Fails with NORMJIT_INTERNAL_ERROR, naming the node and the rule that it breaks.
void verify(const Program& program);

}  // namespace nj::ir
