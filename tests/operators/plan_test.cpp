// A thread remembers the kernels of its calls, and must tell them apart by every option.
#include "runtime/operators/plan.h"

#include <doctest/doctest.h>

#include "tests/support/target.h"

namespace nj::testing {
namespace {

// Returns whether an op can be planned on x and y alone.
bool needs_only_x_and_y(const Op& op) {
  const Tensor tensor = dense_tensor(nullptr, op.dtype, {2, op.hidden});
  const operators::Plan plan{
      .op = op,
      .rows = {2},
      .inputs = {{.name = "x", .operand = Operand::x, .tensor = tensor}},
      .outputs = {operators::Argument{.name = "y", .operand = Operand::y, .tensor = tensor}}};
  try {
    const operators::Execution execution(plan, target());
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

TEST_CASE("ops that differ in an option which no operator sets get kernels of their own") {
  const Op plain = make_op(32, R"("norm": "rms", "dtype": "f32", "weight": false)");
  REQUIRE(needs_only_x_and_y(plain));

  Op gated = plain;
  gated.gate = Gate::after;
  CHECK_FALSE(needs_only_x_and_y(gated));

  Op biased = plain;
  biased.pre_bias = true;
  CHECK_FALSE(needs_only_x_and_y(biased));

  Op quantized = plain;
  quantized.quant = Quant();
  CHECK_FALSE(needs_only_x_and_y(quantized));
}

}  // namespace
}  // namespace nj::testing
