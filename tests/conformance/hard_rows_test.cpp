// Rows, gates and weights on which a quick formula loses its digits.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "tests/support/target.h"
#include "tools/harness/numbers.h"
#include "tools/harness/reference.h"

namespace nj::testing {
namespace {

// Sizes from tiny up to near the largest of a type, each with a random mantissa and sign.
std::vector<double> levels_of(DType dtype, int64_t count, int highest_exponent) {
  std::mt19937_64 engine(7);
  const int lowest_exponent = dtype == DType::f16 ? -12 : -40;
  std::vector<double> levels;
  for (int64_t index = 0; index < count; ++index) {
    const double mantissa = 1 + (0.98 * static_cast<double>(engine() >> 11U) * 0x1p-53);
    const int64_t exponent =
        highest_exponent - (index * (highest_exponent - lowest_exponent) / (count - 1));
    const double size = round_to(dtype, std::ldexp(mantissa, static_cast<int>(exponent)));
    levels.push_back(engine() % 2 == 0 ? size : -size);
  }
  return levels;
}

Matrix constant_rows(const std::vector<double>& levels, int64_t width) {
  Matrix rows(std::ssize(levels), width);
  for (int64_t row = 0; row < rows.rows(); ++row) {
    std::ranges::fill(rows.row(row), levels[row]);
  }
  return rows;
}

struct Type {
  DType dtype;
  int highest_exponent;
  // Beyond it, the squares of a row's least possible deviations overflow.
  int highest_exponent_with_spread;
};

constexpr std::array<Type, 4> kTypes = {
    {{DType::f32, 127, 76}, {DType::bf16, 127, 60}, {DType::f16, 15, 14}, {DType::f64, 1023, 550}}};

// The first runs in a few lanes, and the last in many batches or chunks.
constexpr std::array<int64_t, 4> kWidths = {7, 768, 4112, 70'000};

Op plain_layer_norm(int64_t width, DType dtype) {
  return make_op(width, fmt::format(R"("norm": "layer", "dtype": "{}", "weight": false,
                                       "stats": "output")",
                                    name_of(dtype)));
}

int64_t count_levels(int64_t width) {
  return std::clamp<int64_t>(300'000 / width, 4, 200);
}

TEST_CASE("LayerNorm of a constant row of any size is exactly zero") {
  for (const Type& type : kTypes) {
    for (const int64_t width : kWidths) {
      const Op op = plain_layer_norm(width, type.dtype);
      if (!supported(op)) {
        continue;
      }
      INFO(to_json(op).dump());
      const std::vector<double> levels =
          levels_of(type.dtype, count_levels(width), type.highest_exponent);
      const Data outputs =
          launch(op, std::ssize(levels), {{Operand::x, constant_rows(levels, width)}});
      const std::vector<double>& y = outputs.at(Operand::y).values();
      CHECK(std::ranges::count(y, 0) == std::ssize(y));
      CHECK((outputs.at(Operand::mean).values() == levels));
    }
  }
}

// The mean of row 172 is 1e-7 of its spread, and so is one of its elements.
TEST_CASE("a mean near zero costs LayerNorm no more than f32's last bit of the spread") {
  const Op op = make_op(2384, R"("norm": "layer", "dtype": "bf16", "weight": false,
      "dtypes": {"residual": "f32", "gate": "f16"}, "residual": true, "gate": "before")");
  if (!supported(op)) {
    return;
  }
  const Data inputs = take_row(random_inputs(op, 173, {.seed = 2}), 172);
  const Expected expected = reference(op, 1, inputs).at(Operand::y);
  const std::vector<double> y = launch(op, 1, inputs).at(Operand::y).values();
  REQUIRE(std::ranges::min(expected.sizes.values()) < 3e-7);
  for (size_t column = 0; column < y.size(); ++column) {
    const double usual = 2 * step_at(DType::bf16, expected.sizes.values()[column]);
    CHECK(std::abs(y[column] - expected.values.values()[column]) <= usual + 0x1p-24);
  }
}

TEST_CASE("LayerNorm meets the contract on rows that differ only in their last bits") {
  std::mt19937_64 engine(11);
  for (const Type& type : kTypes) {
    for (const int64_t width : kWidths) {
      const Op op = plain_layer_norm(width, type.dtype);
      if (!supported(op)) {
        continue;
      }
      const std::vector<double> levels =
          levels_of(type.dtype, count_levels(width), type.highest_exponent_with_spread);
      Matrix x = constant_rows(levels, width);
      for (int64_t row = 0; row < x.rows(); ++row) {
        // In turn: the first element differs, one other does, a few do, and most do.
        const int64_t changes = std::array<int64_t, 4>{1, 1, 5, width}.at(row % 4);
        for (int64_t change = 0; change < changes; ++change) {
          double& value = x.row(row)[row % 4 == 0 ? 0 : engine() % width];
          value = round_to(type.dtype, value + step_at(type.dtype, value));
        }
      }
      const Data inputs = {{Operand::x, x}};
      expect_contract(op, x.rows(), inputs, launch(op, x.rows(), inputs));
    }
  }
}

// What a kernel makes of each gate, as the factor of a row of ones.
std::vector<double> silu_of(DType dtype, std::vector<double> gates) {
  const size_t count = gates.size();
  gates.resize(32);
  const Op op = make_op(32, fmt::format(R"("norm": "rms", "dtype": "{}", "weight": false, "eps": 0,
                                           "gate": "after")",
                                        name_of(dtype)));
  const Data inputs = {{Operand::x, Matrix(std::vector(32, 1.0))}, {Operand::gate, Matrix(gates)}};
  std::vector<double> results = launch(op, 1, inputs).at(Operand::y).values();
  results.resize(count);
  return results;
}

TEST_CASE("a gate keeps its digits until its exponential overflows, and is zero from there") {
  for (const auto& [dtype, limit] : {std::pair(DType::f32, 88.5), std::pair(DType::f64, 709.75)}) {
    if (target().family == Family::ascend && dtype == DType::f64) {
      continue;
    }
    const std::vector<double> gates = {-limit, 0.5 - limit, -40, -0x1p-100, 40, limit, 0x1p127};
    const std::vector<double> results = silu_of(dtype, gates);
    for (size_t index = 0; index < gates.size(); ++index) {
      const double expected = gates[index] / (1 + std::exp(-gates[index]));
      CHECK(std::abs((results[index] / expected) - 1) < (dtype == DType::f32 ? 1e-6 : 1e-14));
    }
    CHECK(silu_of(dtype, {-limit - 0.5, -1e4, -0x1p127}) == std::vector<double>(3, 0));
  }
}

TEST_CASE("gates of any size meet the contract") {
  for (const char* dtype : {"f16", "bf16", "f32", "f64"}) {
    for (const char* gate : {"before", "after"}) {
      const Op op =
          make_op(640, fmt::format(R"("norm": "rms", "dtype": "{}", "gate": "{}")", dtype, gate));
      if (!supported(op)) {
        continue;
      }
      const int64_t rows = rows_for(op);
      Data inputs = random_inputs(op, rows);
      for (int64_t row = 0; row < rows; ++row) {
        // Between -88.7 and -98, bf16 can hold what the kernel gives as zero.
        for (double& value : inputs[Operand::gate].row(row)) {
          value = std::ldexp(value, static_cast<int>(row) - 6);
          value = value < -88.5 && value > -110 ? -value : value;
        }
      }
      expect_contract(op, rows, inputs, launch(op, rows, inputs));
    }
  }
}

TEST_CASE("a weight may all but cancel an offset that f32 cannot hold") {
  constexpr int64_t kWidth = 1 << 18;
  const Op op = make_op(kWidth, R"("norm": "rms", "dtype": "f32", "eps": 0, "weight_offset": 0.3)");
  Matrix x(1, kWidth);
  x.row(0)[5] = 1;
  const double weight = round_to(DType::f32, -0.3);
  const Data inputs = {{Operand::x, x}, {Operand::weight, Matrix(std::vector(kWidth, weight))}};
  const double y = launch(op, 1, inputs).at(Operand::y).values()[5];
  CHECK(std::abs((y / (512 * (0.3 + weight))) - 1) < 1e-6);
}

}  // namespace
}  // namespace nj::testing
