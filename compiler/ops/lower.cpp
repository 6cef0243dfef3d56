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
  ir::Builder b(chain.hidden, chain.arithmetic, chain.operand_types());
  if (!gradients.empty()) {
    build_backward(chain, gradients, b);
  } else if (is_complex(chain.operand(chain.from).dtype)) {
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
  const std::vector<Part> chains = chains_of(op);
  std::vector<Pass> passes;
  for (size_t part = 0; part < chains.size(); ++part) {
    Names wanted = op.backward.names();
    std::erase_if(wanted, [&](const std::string& name) { return !reads(chains[part], name); });
    if (wanted.empty() && op.backward.any()) {
      continue;
    }
    const Chain chain(op, part);
    for (const Names& gradients : share_out(chain, wanted)) {
      passes.push_back(lower_pass(chain, gradients));
      passes.back().part = part;
    }
  }
  return passes;
}

}  // namespace nj::ops
