#include <doctest/doctest.h>
#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "compiler/ir/sweeps.h"
#include "compiler/ops/lower.h"
#include "compiler/targets/template.h"
#include "tests/support/random_chain.h"
#include "tests/support/random_op.h"

namespace nj {
namespace {

TEST_CASE("Llama's fused norm lowers to its formula, with every rounding in view") {
  const Op op{
      .hidden = 4, .dtype = DType::bf16, .residual = true, .rounding = Rounding::before_weight};
  CHECK(ir::print(ops::lower(op).back().program) == R"(row program: width 4, f32 arithmetic
  in0: bf16[4], per element
  in1: bf16[4], per element
  in2: bf16[4], per column
  out3: bf16[4], per element
  out4: bf16[4], per element
  element  %0 = load(in0)
  element  %1 = load(in1)
  element  %2 = add(%0, %1)
  element  %3 = round(bf16, %2)
  element       store(out4, %3)
  row      %5 = sum(%3, %3)
  scalar   %6 = constant(0.25)
  row      %7 = mul(%5, %6)
  scalar   %8 = epsilon(0)
  row      %9 = add(%7, %8)
  row     %10 = sqrt(%9)
  scalar  %11 = constant(1)
  row     %12 = div(%11, %10)
  element %13 = mul(%3, %12)
  element %14 = round(bf16, %13)
  column  %15 = load(in2)
  element %16 = mul(%14, %15)
  element       store(out3, %16)
)");
}

TEST_CASE("a rounding that changes nothing is dropped") {
  const Op op{
      .hidden = 4, .dtype = DType::f32, .residual = true, .rounding = Rounding::before_weight};
  CHECK(ops::lower(op).back().program.all(ir::Kind::round).empty());
}

// Whether each node finds its arguments when the sweeps run in order.
bool is_well_ordered(const ir::Program& program, const std::vector<ir::Sweep>& sweeps) {
  std::set<ir::Value> lasting;
  std::set<ir::Value> saved;
  bool holds = true;
  for (const ir::Sweep& sweep : sweeps) {
    std::set<ir::Value> local(sweep.restored.begin(), sweep.restored.end());
    holds = holds && std::ranges::includes(saved, local);
    const auto run = [&](const std::vector<ir::Value>& values, std::set<ir::Value>& results) {
      for (const ir::Value value : values) {
        for (const ir::Value arg : program[value].args) {
          holds = holds && (lasting.contains(arg) || local.contains(arg));
        }
        results.insert(value);
      }
    };
    run(sweep.before, lasting);
    run(sweep.body, local);
    run(sweep.effects, local);
    run(sweep.reductions, lasting);
    saved.insert(sweep.saved.begin(), sweep.saved.end());
    holds = holds && (sweep.effects.empty() || &sweep == &sweeps.back());
  }
  return holds;
}

void check_sweeps(const ir::Program& program) {
  CHECK(is_well_ordered(program, ir::plan_sweeps(program, {})));
  const std::vector<ir::Sweep> keeping = ir::plan_sweeps(program, ir::crossing_values(program));
  CHECK(is_well_ordered(program, keeping));
  std::vector<ir::Value> with_groups = ir::group_results(program);
  std::ranges::copy(ir::crossing_values(program, with_groups), std::back_inserter(with_groups));
  CHECK(is_well_ordered(program, ir::plan_sweeps(program, with_groups)));
  std::set<ir::Value> evaluated;
  for (const ir::Sweep& sweep : keeping) {
    for (const ir::Value value : sweep.body) {
      CHECK((program[value].shape != ir::Shape::element || evaluated.insert(value).second));
    }
  }
}

// Lowering verifies each program.
TEST_CASE("any op writes each output in one pass, and cuts into sweeps that can run") {
  std::mt19937_64 engine(11);
  for (int count = 0; count < 1000; ++count) {
    const Op op = count % 2 == 0 ? testing::random_op(engine) : testing::random_chain(engine);
    INFO(to_json(op).dump());
    std::vector<OperandSpec> used;
    for (const ops::Pass& pass : ops::lower(op)) {
      used.insert(used.end(), pass.operands.begin(), pass.operands.end());
      check_sweeps(pass.program);
    }
    // A chain's backward is given every input of its forward, and may not need them all.
    for (const OperandSpec& spec : operands_of(op)) {
      if (spec.is_output || op.steps.empty() || !op.backward.any()) {
        CHECK(std::ranges::count(used, spec) == 1);
      }
    }
  }
}

TEST_CASE("templates escape nothing, and indent the lines of a value") {
  const Json values = Json::Object{{"body", "a < b\n  && c\n"}, {"none", ""}};
  CHECK(render("{\n  {{body}}\n  {{none}}\n}\n", values) == "{\n  a < b\n    && c\n}\n");
}

}  // namespace
}  // namespace nj
