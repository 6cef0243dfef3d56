// Launches that have too few rows, or too few heads, for the usual loops.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include <algorithm>

#include "tests/support/recipes.h"
#include "tests/support/target.h"

namespace nj::testing {
namespace {

constexpr const char* kBackward =
    R"("norm": "layer", "dtype": "bf16", "bias": true, "backward": ["x", "weight", "bias"])";

// A parallel_for that runs the tasks last to first, and notes the most that it was given.
void run_backwards(void* most_tasks, normjit_task task, void* task_data, size_t count) {
  size_t& most = *static_cast<size_t*>(most_tasks);
  most = std::max(most, count);
  for (size_t index = count; index-- > 0;) {
    task(task_data, index);
  }
}

void check_shared(const Op& op, int64_t rows, const DataOptions& data = {},
                  const Placement& placement = {}) {
  INFO(to_json(op).dump(), ", ", rows, " rows");
  const Data inputs = random_inputs(op, rows, data);
  const Data alone = launch(make_kernel(op, {.threads = 1}), rows, inputs, placement);
  expect_contract(op, rows, inputs, alone);
  CHECK(same_bits(launch(make_kernel(op, {.threads = 2}), rows, inputs, placement), alone));

  const normjit::Kernel kernel = make_kernel(op, {.threads = 16});
  PlacedLaunch placed(session(), kernel, rows, inputs, placement);
  size_t most_tasks = 0;
  placed.args().parallel_for = run_backwards;
  placed.args().parallel_for_data = &most_tasks;
  kernel.launch(placed.args());
  CHECK(most_tasks >= 8);
  CHECK(same_bits(placed.read_outputs(), alone));
}

TEST_CASE("threads share a very wide row, with the bits that one thread gives") {
  // The last slice is whole, is a tail alone, and has stretches and a tail.
  for (const int64_t width : {65'536, 65'537, 70'003}) {
    check_shared(make_op(width, R"("norm": "rms", "dtype": "f32", "stats": "output")"), 1);
  }
  check_shared(make_op(70'003, kSandwich), 2);
  check_shared(make_op(70'003, R"("dtype": "bf16", "steps": [{"act": "silu"}, {"store": "y"}])"),
               1);
  for (const char* quant : {R"("dtype": "f8e4m3", "scale": "row")", R"("format": "q8_1")",
                            R"("format": "nvfp4", "scale_layout": "128x4")"}) {
    const std::string members =
        fmt::format(R"("norm": "rms", "dtype": "bf16", "quant": {{{}}})", quant);
    check_shared(make_op(98'336, members), 1);
  }
}

TEST_CASE("a shared row may be written in place, even if it has to be summed again") {
  check_shared(make_op(140'001, R"("norm": "layer", "dtype": "f32", "residual": true)"), 3,
               {.distribution = Distribution::offset},
               {.in_place = {{Operand::y, Operand::x}, {Operand::sum, Operand::residual}}});
}

TEST_CASE("threads share very wide rows in backward") {
  for (const int64_t rows : {1, 3}) {
    check_shared(make_op(70'003, kBackward), rows);
  }
}

TEST_CASE("backward of one row needs no workspace, and has the bits of that row beside zeros") {
  for (const int64_t width : {5, 768, 4109}) {
    const Op op = make_op(width, kBackward);
    const normjit::Kernel kernel = make_kernel(op);
    CHECK(kernel.workspace_size(1) == 0);
    Data inputs = random_inputs(op, 2);
    std::ranges::fill(inputs.at(Operand::dy).row(1), 0);
    CHECK(
        same_bits(launch(kernel, 1, take_row(inputs, 0)), take_row(launch(kernel, 2, inputs), 0)));
  }
}

TEST_CASE("a few heads in each of many packed rows have the bits of dense rows") {
  constexpr int64_t kRows = 3 * 700;
  const Op op = make_op(64, R"("dtype": "bf16", "steps": [{"norm": "rms"},
      {"mul": "weight", "per": "inner"}, {"add": "shift", "per": "outer"}, {"store": "y"}])");
  const Data inputs = random_inputs(op, kRows, {.inner = 3});
  const Placement packed{.inner = 3, .outer_gap = 200};
  const Data outputs = launch(op, kRows, inputs, packed);
  expect_contract(op, kRows, inputs, outputs);
  // Without batches, the heads do not take turns.
  const normjit::Kernel plain = make_kernel(op, {.threads = 1, .schedule = {{"batch_rows", 1}}});
  CHECK(same_bits(launch(plain, kRows, inputs, {.inner = 3}), outputs));
}

}  // namespace
}  // namespace nj::testing
