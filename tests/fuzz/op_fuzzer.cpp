// Any text is either refused as a bad description, or is an op that has one canonical form and a
// row program.
#include "compiler/ir/sweeps.h"
#include "compiler/ops/lower.h"
#include "runtime/core/op.h"
#include "tests/fuzz/fuzzer.h"

namespace nj::fuzz {
namespace {

void check_op(const Op& op) {
  const std::string canonical = to_json(op).dump();
  const Op again = parse_op_text(canonical);
  require(to_json(again).dump() == canonical, "the canonical form is its own canonical form");
  require(operands_of(again) == operands_of(op), "the canonical form has the same operands");

  const std::vector<ops::Pass> passes = ops::lower(op);
  const std::vector<ops::Pass> without_eps = ops::lower(parse_op(to_code_json(op)));
  for (size_t index = 0; index < passes.size(); ++index) {
    const ir::Program& program = passes[index].program;
    require(ir::print(without_eps.at(index).program) == ir::print(program),
            "ops that share a key share a program");
    require(!ir::plan_sweeps(program, ir::crossing_values(program)).empty(), "there is a sweep");
  }
}

}  // namespace
}  // namespace nj::fuzz

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto parse = [&] { return nj::parse_op_text(nj::fuzz::as_text(data, size)); };
  if (const auto op = nj::fuzz::unless_refused(NORMJIT_INVALID_ARGUMENT, parse)) {
    nj::fuzz::check_op(*op);
  }
  return 0;
}
