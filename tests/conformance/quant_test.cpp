// Quantized outputs, in every format and layout.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "tests/support/recipes.h"
#include "tests/support/target.h"
#include "tools/harness/numbers.h"

namespace nj::testing {
namespace {

const double kNan = std::nan("");

Op after_norm(int64_t width, std::string_view quant, std::string_view dtype = "bf16") {
  return make_op(width, fmt::format(R"("norm": "rms", "dtype": "{}", "residual": true,
                                       "quant": {{{}}})",
                                    dtype, quant));
}

Op alone(int64_t width, std::string_view quant, std::string_view dtype = "f32") {
  return make_op(width,
                 fmt::format(R"("dtype": "{}", "steps": [{{"quant": {{{}}}}}])", dtype, quant));
}

// One row that starts with these values, and goes on with zeros. NVFP4's global scale is 1.
Data quantize_row(const Op& op, std::vector<double> x) {
  x.resize(static_cast<size_t>(op.hidden));
  Data inputs = random_inputs(op, 1);
  for (auto& [slot, matrix] : inputs) {
    matrix = slot == Operand::x ? Matrix(x) : Matrix({1});
  }
  return launch(op, 1, inputs);
}

void expect_start(const Matrix& got, const std::vector<double>& wanted) {
  for (size_t index = 0; index < wanted.size(); ++index) {
    INFO(index, ": ", got.values()[index], ", not ", wanted[index]);
    CHECK(
        same_bits(std::span(got.values()).subspan(index, 1), std::span(wanted).subspan(index, 1)));
  }
}

TEST_CASE("every kind of quant meets the contract after a norm") {
  for (const char* quant : kQuants) {
    // More than one tile of rows, and scales that end inside a word.
    check_op(after_norm(768, quant), 131);
    check_op(after_norm(7168, quant, "f16"), 3);
  }
}

TEST_CASE("narrow rows end inside a tile's columns, and a stretch's") {
  for (const auto& [quant, width] :
       {std::pair(R"("format": "nvfp4", "scale_layout": "128x4")", 16),
        std::pair(R"("format": "nvfp4", "scale_layout": "128x4")", 176),
        std::pair(R"("format": "mxfp4")", 32), std::pair(R"("format": "q8_1")", 96),
        std::pair(R"("format": "mxfp8", "scale_layout": "128x4")", 2880)}) {
    for (const int64_t rows : {1, 128, 257}) {
      check_op(after_norm(width, quant), width > 1000 ? rows / 64 + 1 : rows);
    }
  }
}

TEST_CASE("every kind of quant takes gaps, two row axes and odd addresses, with the same bits") {
  for (const char* quant : kQuants) {
    const Op op = make_op(256, fmt::format(R"("dtype": "bf16", "steps": [
        {{"act": "silu"}}, {{"mul": "up"}}, {{"quant": {{{}}}}}])",
                                           quant));
    if (!supported(op)) {
      continue;
    }
    INFO(std::string(quant));
    const Data inputs = random_inputs(op, 42);
    const Data outputs = launch(op, 42, inputs);
    expect_contract(op, 42, inputs, outputs);
    Placement placement = misaligned(op);
    placement.inner = 7;
    placement.row_gap = 3;
    placement.outer_gap = 5;
    CHECK(same_bits(launch(op, 42, inputs, placement), outputs));
  }
}

// Its rows run through every binade, and the last few have an infinity or a NaN in each block.
Data hard_inputs(const Op& op, int64_t rows) {
  Data inputs = random_inputs(op, rows);
  const DType dtype = dtype_of(op, "x");
  for (int64_t row = 0; row < rows; ++row) {
    const std::span<double> values = inputs[Operand::x].row(row);
    for (size_t column = 0; column < values.size(); ++column) {
      const auto exponent = static_cast<int>(2 * row) - 155 - static_cast<int>(column % 16);
      values[column] = round_to(dtype, std::ldexp(values[column], std::min(exponent, 126)));
      if (row >= rows - 4 && column % 16 == 5) {
        values[column] = std::array{HUGE_VAL, -HUGE_VAL, kNan, 0.0}.at(rows - 1 - row);
      }
    }
  }
  return inputs;
}

TEST_CASE("every kind of quant holds from subnormal rows to infinite ones") {
  constexpr int64_t kRows = 146;
  for (const char* quant : kQuants) {
    const Op op = alone(256, quant, "bf16");
    // Ascend's manual leaves its results for subnormal numbers and NaN open.
    if (target().family != Family::ascend) {
      const Data inputs = hard_inputs(op, kRows);
      expect_contract(op, kRows, inputs, launch(op, kRows, inputs));
    } else {
      check_op(op, kRows);
    }
  }
}

TEST_CASE("fp4 rounds ties to the even code, and keeps the sign of a zero") {
  const Op op = alone(32, R"("format": "mxfp4")");
  if (supported(op)) {
    const Data outputs = quantize_row(op, {6, 0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5, -0.1, -0.26});
    expect_start(outputs.at(Operand::q), {6, 0, 1, 1, 2, 2, 4, 4, -0.0, -0.5});
    expect_start(outputs.at(Operand::q_scale), {1});
  }
}

TEST_CASE("MX's rules give known scales") {
  const std::vector<double> sizes = {0, 0x1p-140, 448, 449, 495, 496, 512, HUGE_VAL, kNan};
  const std::map<std::string, std::vector<double>> scales = {
      {"rceil", {0x1p-127, 0x1p-127, 1, 2, 2, 2, 2, 0x1p127, kNan}},
      {"floor", {0x1p-127, 0x1p-127, 1, 1, 1, 1, 2, 0x1p120, kNan}},
      {"even", {0x1p-127, 0x1p-127, 1, 1, 1, 2, 2, 0x1p120, kNan}}};
  for (const auto& [rule, wanted] : scales) {
    const Op op = alone(32 * std::ssize(sizes),
                        fmt::format(R"("format": "mxfp8", "scale_rule": "{}")", rule));
    std::vector<double> x(static_cast<size_t>(op.hidden));
    for (size_t block = 0; block < sizes.size(); ++block) {
      x[(32 * block) + block] = -sizes[block];
    }
    if (supported(op)) {
      expect_start(quantize_row(op, x).at(Operand::q_scale), wanted);
    }
  }
}

TEST_CASE("a scale at its least still stands for its block") {
  const Op mx = alone(32, R"("format": "mxfp8")");
  const Op nv = alone(16, R"("format": "nvfp4")");
  if (!supported(mx) || !supported(nv)) {
    return;
  }
  expect_start(quantize_row(mx, {0x1.8p-126, -0x1p-130}).at(Operand::q), {3, -0.125});
  const Data subnormal = quantize_row(nv, {6 * 0x1p-9, -0x1p-9});
  expect_start(subnormal.at(Operand::q_scale), {0x1p-9});
  expect_start(subnormal.at(Operand::q), {6, -1});
  const Data vanished = quantize_row(nv, {0x1p-9});
  expect_start(vanished.at(Operand::q_scale), {0});
  expect_start(vanished.at(Operand::q), {0, 0});
}

TEST_CASE("ggml's blocks have known values") {
  const Op q8_1 = alone(32, R"("format": "q8_1")");
  const Op q8_k = alone(256, R"("format": "q8_k")");
  if (!supported(q8_1) || !supported(q8_k)) {
    return;
  }
  expect_start(quantize_row(q8_1, {254, 1, 3, -5}).at(Operand::q), {2, 254, 127, 0, 2, -2});
  expect_start(quantize_row(q8_1, {}).at(Operand::q), std::vector<double>(34));
  expect_start(quantize_row(q8_k, {}).at(Operand::q), std::vector<double>(273));
  // Of two that are as large, the first gives the sign.
  for (const double sign : {1, -1}) {
    std::vector<double> x(256);
    x[3] = sign * 127;
    x[200] = -sign * 127;
    const Data outputs = quantize_row(q8_k, x);
    expect_start(outputs.at(Operand::q), {-sign, 0, 0, 0, -127});
    CHECK(outputs.at(Operand::q).values()[1 + 256] == -127);
    CHECK(outputs.at(Operand::q).values()[1 + 256 + 12] == 127);
  }
}

TEST_CASE("a launch places columns of scales where its extent says") {
  const Op op = alone(256, R"("dtype": "f8e4m3", "scale": "group", "scale_layout": "columns")");
  if (!supported(op)) {
    return;
  }
  const normjit::Kernel kernel = make_kernel(op);
  PlacedLaunch placed(session(), kernel, 6, random_inputs(op, 6));
  const auto launch_with = [&](int64_t count, int64_t stride) {
    const normjit_extent extent{NORMJIT_Q_SCALE, count, stride, 0, 0};
    kernel.launch(normjit::Launch(placed.args()).set_extents({&extent, 1}));
  };
  CHECK_THROWS_WITH(launch_with(5, 8), doctest::Contains("a count of at least the 6 rows"));
  CHECK_THROWS_WITH(launch_with(6, 5), doctest::Contains("q_scale overlap"));
  launch_with(6, 8);
  CHECK_THROWS_WITH(placed.read_outputs(), doctest::Contains("left out its padding"));
  launch_with(8, 8);
  CHECK_NOTHROW(placed.read_outputs());
  placed.args().operands[NORMJIT_Q_SCALE].outer_stride = 2;
  CHECK_THROWS_WITH(launch_with(8, 8), doctest::Contains("both its strides must be 0"));
}

TEST_CASE("ggml's blocks must be aligned as its structs are") {
  const Op op = alone(32, R"("format": "q8_1")");
  if (supported(op)) {
    const normjit::Kernel kernel = make_kernel(op);
    PlacedLaunch placed(session(), kernel, 2, random_inputs(op, 2));
    placed.args().operands[NORMJIT_Q].outer_stride = 38;
    CHECK_THROWS_WITH(kernel.launch(placed.args()), doctest::Contains("aligned to the 4 bytes"));
  }
}

}  // namespace
}  // namespace nj::testing
