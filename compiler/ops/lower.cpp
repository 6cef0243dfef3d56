#include "compiler/ops/lower.h"

#include <map>

#include "compiler/ir/moments.h"
#include "compiler/ir/verify.h"
#include "compiler/ops/backward.h"
#include "compiler/ops/complex.h"
#include "compiler/ops/forward.h"

namespace nj::ops {
namespace {

using Names = std::vector<std::string>;

// The inputs whose gradients each pass computes.
std::vector<Names> share_out(const Chain& chain, const Names& wanted) {
  std::map<Layout, Names> summed;
  Names others;
  for (const std::string& name : wanted) {
    const OperandSpec& gradient = chain.operand(gradient_name(name));
    (gradient.is_column_sum() ? summed[gradient.layout] : others).push_back(name);
  }
  std::vector<Names> passes;
  for (const auto& [layout, names] : summed) {
    passes.push_back(names);
  }
  passes.resize(std::max<size_t>(passes.size(), 1));
  passes.back().insert(passes.back().end(), others.begin(), others.end());
  return passes;
}

Pass lower_pass(const Chain& chain, const Names& gradients) {
  ir::Builder b(chain.hidden, chain.arithmetic, {chain.operands.begin(), chain.operands.end()});
  if (!gradients.empty()) {
    build_backward(chain, gradients, b);
  } else if (is_complex(chain.operand("x").dtype)) {
    build_complex(chain, b);
  } else {
    Forward(chain, b).store_outputs();
  }
  Pass pass{.program = ir::expand_moments(b.program(), ir::WhichMoments::of_first_columns),
            .operands = {}};
  for (const size_t origin : ir::drop_unused(pass.program)) {
    pass.operands.push_back(chain.operands[origin]);
  }
  ir::verify(pass.program);
  return pass;
}

}  // namespace

std::vector<Pass> lower(const Op& op) {
  const Chain chain(op);
  std::vector<Pass> passes;
  for (const Names& gradients : share_out(chain, op.backward.names())) {
    passes.push_back(lower_pass(chain, gradients));
  }
  return passes;
}

}  // namespace nj::ops
