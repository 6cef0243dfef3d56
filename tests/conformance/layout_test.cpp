// Where the data lies, and what lies beside it, changes no bit of a row.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "tests/support/target.h"

namespace nj::testing {
namespace {

constexpr const char* kAddRms =
    R"("norm": "rms", "dtype": "bf16", "residual": true, "stats": "output")";
constexpr const char* kLayer =
    R"("norm": "layer", "dtype": "f16", "bias": true, "stats": "output")";
constexpr const char* kLayerF32 = R"("norm": "layer", "dtype": "f32", "stats": "output")";

void expect_same_as_dense(const Op& op, int64_t rows, const Placement& placement,
                          const DataOptions& data = {}) {
  if (supported(op)) {
    INFO(to_json(op).dump());
    const Data inputs = random_inputs(op, rows, data);
    const Data dense = launch(op, rows, inputs, {.inner = data.parameter_rows});
    expect_contract(op, rows, inputs, dense);
    CHECK(same_bits(launch(op, rows, inputs, placement), dense));
  }
}

TEST_CASE("a row has the same bits alone, and anywhere in a batch of any size") {
  for (const Op& op : {make_op(4096, kLayerF32), make_op(128, kLayer), make_op(111, kAddRms)}) {
    if (!supported(op)) {
      continue;
    }
    const Data inputs = random_inputs(op, 257);
    const Data all = launch(op, 257, inputs);
    for (const int64_t rows : {255, 256}) {
      CHECK(same_bits(take_row(launch(op, rows, inputs), rows - 1), take_row(all, rows - 1)));
    }
    for (const int64_t row : {0, 5, 256}) {
      CHECK(same_bits(launch(op, 1, take_row(inputs, row)), take_row(all, row)));
    }
  }
}

TEST_CASE("any one operand may start a single element into its buffer") {
  for (const int64_t hidden : {128, 3584, 100'000}) {
    for (const Operand operand : {Operand::x, Operand::weight, Operand::y}) {
      expect_same_as_dense(make_op(hidden, kLayer), 3, {.offsets = {{operand, 1}}});
    }
  }
  for (const Operand operand : {Operand::residual, Operand::sum, Operand::rstd}) {
    expect_same_as_dense(make_op(768, kAddRms), 5, {.offsets = {{operand, 1}}});
  }
}

TEST_CASE("rows may be any distance apart") {
  expect_same_as_dense(make_op(768, kLayer), 9, {.row_gap = 3});
  expect_same_as_dense(make_op(111, kAddRms), 9, {.row_gap = 1});
}

TEST_CASE("the heads of q in a packed qkv tensor are normalized, and k and v are left alone") {
  const Placement packed{.inner = 4, .outer_gap = 1024, .in_place = {{Operand::y, Operand::x}}};
  expect_same_as_dense(make_op(128, kLayer), 20, packed);
}

TEST_CASE("each head may have its own weight, and each row its own scale and shift") {
  expect_same_as_dense(make_op(768, kLayer), 40, {.inner = 8, .row_gap = 16},
                       {.parameter_rows = 8});
  check_op(make_op(128, kLayer), 35, {.parameter_rows = 35}, {.inner = 7});
}

TEST_CASE("y may be x, and sum may be residual") {
  const Placement in_place{
      .in_place = {{Operand::y, Operand::x}, {Operand::sum, Operand::residual}}};
  const Placement crossed{
      .in_place = {{Operand::y, Operand::residual}, {Operand::sum, Operand::x}}};
  for (const int64_t hidden : {7, 3584, 100'000}) {
    expect_same_as_dense(make_op(hidden, kAddRms), 3, in_place);
    expect_same_as_dense(make_op(hidden, kAddRms), 3, crossed);
  }
  const Op repeated = make_op(100'000, R"("norm": "layer", "dtype": "f32", "residual": true,
                                          "sum_rounding": "exact")");
  expect_same_as_dense(repeated, 2, in_place, {.distribution = Distribution::offset});
}

TEST_CASE("offsets past 2^32 do not wrap") {
  constexpr int64_t kHuge = int64_t{1} << 31;
  const Op op = make_op(128, R"("norm": "rms", "dtype": "f16")");
  const Placement in_place{.row_gap = kHuge, .in_place = {{Operand::y, Operand::x}}};
  expect_same_as_dense(op, 3, in_place);
  expect_same_as_dense(op, 4, {.inner = 2, .outer_gap = 2 * kHuge});
  expect_same_as_dense(op, 1, {.row_gap = kHuge});
}

TEST_CASE("more than 65,535 rows are all normalized, on either axis") {
  constexpr int64_t kRows = 65'540;
  const Op op = make_op(8, R"("norm": "rms", "dtype": "f32")");
  check_op(op, kRows);
  check_op(op, kRows, {}, {.inner = kRows});
}

TEST_CASE("a launch of no rows succeeds, even with null pointers") {
  const normjit::Kernel kernel = make_kernel(make_op(128, kLayer));
  CHECK_NOTHROW(kernel.launch(normjit::Launch(0)));
  CHECK_NOTHROW(kernel.launch(normjit::Launch(5, 0)));
}

TEST_CASE("a NaN or an infinity stays in its own row") {
  constexpr int64_t kRows = 12;
  for (const Op& op : {make_op(128, kLayer), make_op(111, kAddRms), make_op(4096, kLayerF32)}) {
    if (!supported(op)) {
      continue;
    }
    Data inputs = random_inputs(op, kRows);
    const Data clean = launch(op, kRows, inputs);
    inputs[Operand::x].row(3).back() = std::nan("");
    inputs[Operand::x].row(6).front() = std::numeric_limits<double>::infinity();
    const Data poisoned = launch(op, kRows, inputs);
    for (int64_t row = 0; row < kRows; ++row) {
      CHECK(same_bits(take_row(poisoned, row), take_row(clean, row)) == (row != 3 && row != 6));
    }
    const Matrix& y = poisoned.at(Operand::y);
    if (saturates()) {
      CHECK(std::ranges::all_of(y.values(), [](double value) { return std::isfinite(value); }));
    } else {
      CHECK(std::isnan(y.row(3).front()));
      CHECK(std::isnan(y.row(6).front()));
    }
  }
}

}  // namespace
}  // namespace nj::testing
