// Chains of steps, forward and backward.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "runtime/core/numeric.h"
#include "tests/support/random_chain.h"
#include "tests/support/recipes.h"
#include "tests/support/target.h"

namespace nj::testing {
namespace {

void check_chain(const Op& op, int64_t outer, int64_t inner, uint64_t seed = 1) {
  check_op(op, outer * inner, {.seed = seed, .inner = inner}, {.inner = inner});
}

// One f32 row through the steps, and then into y.
std::vector<double> apply_steps(std::string_view steps, std::vector<double> x) {
  const size_t count = x.size();
  x.resize(8);
  const Op op =
      make_op(8, fmt::format(R"("dtype": "f32", "steps": [{}, {{"store": "y"}}])", steps));
  std::vector<double> y = launch(op, 1, {{Operand::x, Matrix(x)}}).at(Operand::y).values();
  y.resize(count);
  return y;
}

void expect_near(const std::vector<double>& got, const std::vector<double>& wanted) {
  for (size_t index = 0; index < wanted.size(); ++index) {
    CHECK(got[index] == doctest::Approx(wanted[index]).epsilon(1e-6));
  }
}

TEST_CASE("steps give known values") {
  expect_near(apply_steps(R"({"mul": 3}, {"add": -1}, {"add": "x"})", {1, 2}), {3, 7});
  expect_near(apply_steps(R"({"act": "sigmoid"})", {0, 1, -200, 200}), {0.5, 0.7310585786, 0, 1});
  expect_near(apply_steps(R"({"act": "gelu_tanh"})", {1, -2}), {0.8411919906, -0.0454023059});
  expect_near(apply_steps(R"({"round": "f16"})", {1 + 0x1p-11, 2049.5}), {1, 2050});
  expect_near(apply_steps(R"({"norm": "l2", "eps": 0, "over": 2})", {3, 4, 10}), {0.6, 0.8, 2});
  expect_near(apply_steps(R"({"norm": "layer", "eps": 0, "over": 2})", {3, 7, 15}), {-1, 1, 5});
  // Each norm has its own eps: 3 / 5, then 0.6 / 1, then 0.6 / 2, then 0.3 / 3.
  expect_near(apply_steps(R"({"norm": "l2", "eps": 16}, {"norm": "l2", "eps": 0.64},
                             {"norm": "l2", "eps": 3.64}, {"norm": "l2", "eps": 8.91})",
                          {3}),
              {0.1});
}

TEST_CASE("columns that have no part in the statistics may hold anything") {
  for (const char* norm : {"rms", "layer"}) {
    const std::string steps = fmt::format(R"({{"norm": "{}", "eps": 0, "over": 2}})", norm);
    expect_near(apply_steps(steps, {-2, 2, HUGE_VAL, std::nan("")}), {-1, 1});
  }
}

TEST_CASE("models' chains meet the contract, forward and backward") {
  for (const int64_t width : {2304, 5120}) {
    for (const std::string members : {kSandwich, kModulation, kThreeLiveValues}) {
      check_chain(make_op(width, members), 2, 3);
    }
  }
  check_chain(
      make_op(1152, kSandwich +
                        std::string(R"(, "backward": ["x", "residual", "weight", "post_weight"])")),
      3, 4);
  check_chain(
      make_op(1536,
              kModulation +
                  std::string(R"(, "backward": ["x", "residual", "gate", "scale", "shift"])")),
      3, 4);
}

TEST_CASE("a chain may quantize several times, in different formats and groups") {
  check_chain(make_op(384, R"("dtype": "f16", "steps": [
      {"quant": {"dtype": "i8", "scale": "group", "group": 64}, "to": "k"}, {"norm": "rms"},
      {"quant": {"dtype": "i8", "scale": "group", "group": 128}}])"),
              9, 3);
  check_chain(make_op(384, R"("dtype": "bf16", "steps": [
      {"act": "silu"}, {"mul": "up"}, {"quant": {"dtype": "f8e4m3", "scale": "row"}},
      {"quant": {"dtype": "f8e5m2", "scale": "group", "group": 64}, "to": "k"}])"),
              9, 3);
}

TEST_CASE("a launch takes as many operands as it has slots") {
  std::string steps;
  for (int index = 0; index < 11; ++index) {
    steps += fmt::format(R"({{"add": "a{0}"}}, {{"store": "s{0}"}}, )", index);
  }
  const Op op = make_op(64, fmt::format(R"("dtype": "f32", "steps": [{}
      {{"norm": "rms"}}, {{"norm": "layer", "eps": 0.25}}, {{"store": "y"}}])",
                                        steps));
  REQUIRE(operands_of(op).size() == kMaxOperands);
  check_chain(op, 5, 2);
}

TEST_CASE("complex rows take the steps of their short form") {
  check_chain(make_op(96, R"("dtype": "c64", "dtypes": {"b": "f32"}, "steps": [
      {"norm": "rms"}, {"mul": "a", "per": "outer"}, {"store": "s"}, {"mul": "b"}, {"store": "y"}])"),
              3, 2);
}

TEST_CASE("activations and their slopes hold at any size of input") {
  for (const char* act : {"silu", "sigmoid", "gelu_tanh"}) {
    for (const char* backward : {"null", R"(["x"])"}) {
      const Op op = make_op(64, fmt::format(R"("dtype": "f32", "backward": {},
          "steps": [{{"act": "{}"}}, {{"store": "y"}}])",
                                            backward, act));
      if (!supported(op)) {
        continue;
      }
      constexpr int64_t kRows = 160;
      Data inputs = random_inputs(op, kRows);
      for (int64_t row = 0; row < kRows; ++row) {
        for (double& value : inputs[Operand::x].row(row)) {
          value = std::ldexp(value, static_cast<int>(row) - 40);
        }
      }
      expect_contract(op, kRows, inputs, launch(op, kRows, inputs));
    }
  }
}

Op with_every_kind_of_gradient(int64_t width) {
  return make_op(width,
                 R"("dtype": "f32", "backward": ["x", "head", "scale", "bias", "gain"], "steps": [
      {"norm": "rms"}, {"mul": "head", "per": "inner"}, {"mul": "scale", "per": "outer", "offset": 1},
      {"mul": "gain", "per": "row"}, {"add": "bias", "per": "column"}, {"store": "y"}])");
}

TEST_CASE("sums over one row axis meet the contract, however the rows divide") {
  const Op op = with_every_kind_of_gradient(24);
  // The last two have more indices than any target has room for partial sums at once.
  for (const auto& [outer, inner] : std::vector<std::pair<int64_t, int64_t>>{
           {1, 1}, {1, 70}, {70, 1}, {3, 200}, {40, 5}, {700, 2}, {2, 700}}) {
    INFO(outer, " x ", inner);
    check_chain(op, outer, inner);
  }
  check_op(with_every_kind_of_gradient(4100), 12, {.inner = 4},
           {.inner = 4, .row_gap = 3, .outer_gap = 7});
}

TEST_CASE("sums over one row axis repeat bit for bit, on any threads and in place") {
  const Op op = with_every_kind_of_gradient(target().family == Family::cpu ? 1024 : 32);
  if (!supported(op)) {
    return;
  }
  for (const int64_t inner : {2, 150}) {
    const Data inputs = random_inputs(op, 300, {.inner = inner});
    const Data alone = launch(make_kernel(op, {.threads = 1}), 300, inputs, {.inner = inner});
    CHECK(same_bits(launch(op, 300, inputs, {.inner = inner}), alone));
    CHECK(same_bits(
        launch(op, 300, inputs, {.inner = inner, .in_place = {{Operand::dx, Operand::dy}}}),
        alone));
  }
}

TEST_CASE("without rows, a sum over one axis is zero at each index of the other") {
  const Op op = with_every_kind_of_gradient(16);
  if (!supported(op)) {
    return;
  }
  const Data outputs = launch(op, 0, random_inputs(op, 3, {.inner = 3}), {.inner = 3});
  CHECK(outputs.at(slot_of(op, "dhead")).values() == std::vector<double>(48, 0));
  CHECK(outputs.at(Operand::dbias).values() == std::vector<double>(16, 0));
  CHECK(outputs.at(slot_of(op, "dscale")).values().empty());
}

TEST_CASE("a stride along the axis that an operand is shared over is refused") {
  const Op op =
      make_op(32, R"("dtype": "f32", "steps": [{"mul": "scale", "per": "outer"}, {"store": "y"}])");
  const normjit::Kernel kernel = make_kernel(op);
  PlacedLaunch placed(session(), kernel, 6, random_inputs(op, 6, {.inner = 3}), {.inner = 3});
  placed.args().operands[index_of(kernel.operand("scale"))].inner_stride = 32;
  CHECK_THROWS_WITH(kernel.launch(placed.args()),
                    doctest::Contains("scale has a row for each outer index"));
  CHECK_THROWS_WITH(kernel.operand("shift"), doctest::Contains("no operand \"shift\""));
}

TEST_CASE("any chain meets the contract") {
  std::mt19937_64 engine(14);
  const uint64_t count = target().family == Family::cpu ? 200 : 50;
  uint64_t passed_at_once = 0;
  for (uint64_t seed = 0; seed < count; ++seed) {
    const Op op = random_op_for(target(), engine, random_chain);
    const auto inner = static_cast<int64_t>(1 + (seed % 5));
    const int64_t rows = round_up(rows_for(op), inner);
    INFO(to_json(op).dump());
    const Data inputs = random_inputs(op, rows, {.seed = seed, .inner = inner});
    const Data outputs = launch(op, rows, inputs, {.inner = inner});
    if (check_contract(op, rows, inputs, outputs, kSampleSize).passed()) {
      ++passed_at_once;
      continue;
    }
    // One close rounding before a norm moves its whole row, and these rows are few. So the share
    // is then taken over the contract's own sample, and all else must hold in both.
    const Verdict but_for_the_share = check_contract(op, rows, inputs, outputs);
    CHECK_MESSAGE(but_for_the_share.passed(), but_for_the_share.failure);
    check_chain(op, ceil_div(rows_for(op, kContractSampleSize), inner), inner, seed);
  }
  CHECK(passed_at_once > count / 2);
}

}  // namespace
}  // namespace nj::testing
