// The shared suite's random ops rarely have more rows than cores. These come with random budgets,
// row counts and layouts.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include <algorithm>

#include "tests/ascend/rig.h"
#include "tests/support/random_chain.h"
#include "tests/support/target.h"

namespace nj::testing {
namespace {

Op forward_op(std::mt19937_64& engine) {
  Op op = random_op(engine);
  while (op.backward.any()) {
    op = random_op(engine);
  }
  return op;
}

Op backward_op(std::mt19937_64& engine) {
  Op op = random_op(engine);
  while (!op.backward.any()) {
    op = random_op(engine);
  }
  return op;
}

void check_any_setups(const std::string& chip, std::mt19937_64& engine, uint64_t count,
                      Op (*draw)(std::mt19937_64&)) {
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(engine() % limit); };
  for (uint64_t seed = 0; seed < count; ++seed) {
    const Op op = random_op_for({.family = Family::ascend, .arch = chip}, engine, draw);
    Setup setup{.chip = chip, .op = to_json(op).dump(), .data = {.seed = seed}};
    setup.placement.inner = 1 + below(6);
    setup.rows = setup.placement.inner * (1 + below(std::min<int64_t>(100'000 / op.hidden, 300)));
    setup.placement.row_gap = below(3) == 0 ? 1 + below(40) : 0;
    setup.placement.outer_gap = below(3) == 0 ? 1 + below(40) : 0;
    if (!op.steps.empty()) {
      setup.data.inner = setup.placement.inner;
    } else if (!op.backward.any() && below(3) == 0) {
      setup.data.parameter_rows = setup.placement.inner;
    }
    const std::vector<OperandSpec> operands = operands_of(op);
    for (const OperandSpec& spec : operands) {
      setup.placement.offsets[spec.slot] = below(9);
    }
    // A rotation needs its whole row.
    if (below(2) == 0 && std::ranges::count(operands, Role::table, &OperandSpec::role) == 0) {
      setup.schedule["buffer_bytes"] = 8000 + below(60000);
    }
    INFO(chip, " ", seed, " ", setup.op);
    Rig(setup).run();
  }
}

TEST_CASE("any op meets the contract under any budget, row count and layout") {
  std::mt19937_64 engine(910);
  for (const std::string& chip : kChips) {
    check_any_setups(chip, engine, 20, forward_op);
  }
  check_any_setups("910b", engine, 8, backward_op);
  check_any_setups("910b", engine, 12, random_chain);
}

TEST_CASE("each width works with fewer rows than cores, and with more") {
  for (const std::string& chip : kChips) {
    for (const int64_t hidden : {1, 111, 128, 4096, 12288, 100'000}) {
      if (chip == "310p" && hidden % 16 != 0) {
        continue;  // Refused, as runtime_test.cpp checks.
      }
      const std::string op =
          fmt::format(R"({{"norm": "rms", "hidden": {}, "dtype": "f16"}})", hidden);
      INFO(chip, " ", op);
      Rig({.chip = chip, .op = op, .rows = 5}).run();
      Rig({.chip = chip, .op = op, .rows = chip == "310p" ? 11 : 53}).run();
    }
  }
}

}  // namespace
}  // namespace nj::testing
