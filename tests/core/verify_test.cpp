// Each kind of damage to a legal row program is found.
#include "compiler/ir/verify.h"

#include <doctest/doctest.h>

#include <functional>

#include "compiler/ir/builder.h"

namespace nj::ir {
namespace {

// %0 = load, %1 = sum, %2 = constant, %3 = mul, %4 = mul, store.
Program legal_program() {
  Builder b(128, DType::f32, {{.width = 128}, {.is_output = true, .width = 128}});
  const Value x = b.load(0);
  b.store(1, b.mul(x, b.average(b.sum(x), 128)));
  return b.program();
}

void expect_breach(const char* cause, const std::function<void(Program&)>& damage) {
  Program program = legal_program();
  damage(program);
  CHECK_THROWS_WITH(verify(program), doctest::Contains(cause));
}

TEST_CASE("the verifier names the node and the rule that it breaks") {
  CHECK_NOTHROW(verify(legal_program()));
  expect_breach("%3 (mul): it has the wrong number",
                [](Program& p) { p.nodes[3].args.pop_back(); });
  expect_breach("does not come before", [](Program& p) { p.nodes[3].args[0] = 4; });
  expect_breach("not that of its arguments", [](Program& p) { p.nodes[4].shape = Shape::row; });
  expect_breach("not per element", [](Program& p) {
    p.nodes[3] = {.kind = Kind::sum, .shape = Shape::row, .args = {1}};
  });
  expect_breach("moments are read by", [](Program& p) { p.nodes[1].kind = Kind::moments; });
  expect_breach("does not hold it", [](Program& p) { p.nodes[2].constant = 0.1; });
  expect_breach("does not exist", [](Program& p) { p.nodes[0].operand = 2; });
  expect_breach("loads an output", [](Program& p) { p.nodes[0].operand = 1; });
  expect_breach("not its operand's", [](Program& p) { p.nodes[0].dtype = DType::f16; });
  expect_breach("wrong shape", [](Program& p) { p.nodes[5].args = {3}; });
  expect_breach("exactly once", [](Program& p) { p.nodes.push_back(p.nodes.back()); });
  expect_breach("does not divide", [](Program& p) {
    p.nodes[1] = {.kind = Kind::max_abs, .shape = Shape::group, .args = {0}, .group = 256};
  });
  expect_breach("width does not suit", [](Program& p) { p.operands[0].width = 64; });
}

}  // namespace
}  // namespace nj::ir
