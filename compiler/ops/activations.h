// Each activation, and its derivative.
#pragma once

#include "compiler/ir/builder.h"
#include "runtime/core/op.h"

namespace nj::ops {

struct Activated {
  ir::Value value;
  ir::Value slope;
};

// Whichever of the two is not used is dropped from the program.
Activated activate(ir::Builder& b, Activation activation, ir::Value a);

}  // namespace nj::ops
