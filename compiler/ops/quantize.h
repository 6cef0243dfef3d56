// The rule of the quant step: each format's scales and elements.
#pragma once

#include "compiler/ir/builder.h"
#include "compiler/ops/chain.h"

namespace nj::ops {

void store_quantized(const Chain& chain, ir::Builder& b, const step::Quant& step, ir::Value v);

}  // namespace nj::ops
