// The places where the GPU's way of computing differs from the plain one.
#include <doctest/doctest.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "tests/cuda/support.h"
#include "tools/harness/numbers.h"

namespace nj::testing {
namespace {

Matrix filled(int64_t rows, int64_t columns, double value) {
  Matrix matrix(rows, columns);
  for (int64_t row = 0; row < rows; ++row) {
    std::ranges::fill(matrix.row(row), value);
  }
  return matrix;
}

// Every bf16 value, ties and specials of the narrower types among them, in rows of 256.
Matrix every_bf16() {
  constexpr int64_t kSide = 256;
  Matrix matrix(kSide, kSide);
  for (uint32_t bits = 0; bits < kSide * kSide; ++bits) {
    matrix.row(bits / kSide)[bits % kSide] = std::bit_cast<float>(bits << 16);
  }
  return matrix;
}

// The inputs of an op with supplied statistics that leave x as it is.
Data passing_through(const Matrix& x) {
  return {{Operand::x, x}, {Operand::rstd, filled(x.rows(), 1, 1)}};
}

void expect_each(const Matrix& x, const Matrix& result, const std::function<double(double)>& of) {
  std::vector<double> expected(x.values().size());
  std::ranges::transform(x.values(), expected.begin(), of);
  CHECK(same_bits(expected, result.values()));
}

}  // namespace

TEST_CASE("a thread's error does not grow over thousands of stretches") {
  // Each thread takes 4096 stretches, more than in the widest row that the op allows.
  constexpr int64_t kWidth = (1 << 19) + 4;
  for (const char* members : {R"("norm": "layer", "dtype": "f32", "weight": false)",
                              R"("norm": "rms", "dtype": "f32", "weight": false)"}) {
    const Op op = make_op(kWidth, members);
    const normjit::Kernel kernel =
        cuda_kernel(op, quick_toolchain(), {{"threads", 32}, {"rows", 1}, {"batch", 1}});
    check_kernel(kernel, op, 1, {.distribution = Distribution::offset});
    check_kernel(kernel, op, 2, {.distribution = Distribution::outlier});

    // The first stretch says nothing about the mean of the rest, which are all alike.
    Data inputs = {{Operand::x, filled(1, kWidth, 0.1F)}};
    std::ranges::fill(inputs[Operand::x].row(0).first(128), 1000);
    expect_contract(op, 1, inputs, launch(kernel, 1, inputs));
  }
}

TEST_CASE("a row of equal values normalizes to exactly zero") {
  for (const int64_t width : {24, 1000, 5000}) {
    const Op op = make_op(width, R"("norm": "layer", "dtype": "f32", "weight": false)");
    const normjit::Kernel kernel = cuda_kernel(op, quick_toolchain());
    for (const float value : {0.1F, 12345.678F, 1e8F}) {
      const Data outputs = launch(kernel, 1, {{Operand::x, filled(1, width, value)}});
      CHECK(outputs.at(Operand::y).values() == filled(1, width, 0).values());
    }
  }
}

TEST_CASE("a worker's column sums stay accurate over very many equal rows") {
  constexpr int64_t kRows = 40'001;
  const Op op =
      make_op(4, R"("norm": "layer", "dtype": "f32", "bias": true, "backward": ["bias"])");
  const Data inputs = {{Operand::dy, filled(kRows, 4, 0.1F)}};
  const normjit::Kernel kernel = cuda_kernel(op, quick_toolchain(), {{"rows", 32}, {"workers", 2}});
  expect_contract(op, kRows, inputs, launch(kernel, kRows, inputs));
}

TEST_CASE("the workspace is bounded, whatever the rows and the width") {
  for (const int64_t width : {64, 4096, 1 << 20}) {
    const Op op = make_op(width, R"("norm": "rms", "dtype": "bf16", "backward": ["weight"])");
    const normjit::Kernel kernel = cuda_kernel(op, quick_toolchain());
    CHECK(kernel.workspace_size(1) == static_cast<size_t>(width) * 2 * sizeof(float));
    CHECK(kernel.workspace_size(int64_t{1} << 40) <= size_t{64} << 20);
  }
}

// sm_75 has neither bf16 nor fp8 instructions, and every GPU runs its PTX.
TEST_CASE("quantization is that of a true division, with or without conversion instructions") {
  const Matrix x = every_bf16();
  for (const DType dtype : {DType::f8e4m3, DType::f8e5m2, DType::i8}) {
    Op op = make_op(x.columns(), R"("norm": "rms", "dtype": "bf16", "weight": false,
        "stats": "input", "quant": {"dtype": "i8", "scale": "static"})");
    op.quant->dtype = dtype;
    for (const std::string& toolchain : cuda_toolchains()) {
      for (const char* target : {"cuda", "cuda:sm_75"}) {
        const normjit::Kernel kernel = cuda_kernel(op, toolchain, {}, target);
        for (const float scale : {1.0F, 3.0F, 0.0137F}) {
          INFO(name_of(dtype), " ", toolchain, " ", std::string(target), " ", scale);
          Data inputs = passing_through(x);
          inputs[Operand::q_scale] = filled(1, 1, scale);
          expect_each(x, launch(kernel, x.rows(), inputs).at(Operand::q), [&](double value) {
            const double rounded = round_to(dtype, static_cast<float>(value) / scale);
            return dtype == DType::i8 && rounded == 0 ? 0.0 : rounded;  // It has no minus zero.
          });
        }
      }
    }
  }
}

TEST_CASE("f64 is rounded to f16 and bf16 once, with or without conversion instructions") {
  for (const DType dtype : {DType::f16, DType::bf16}) {
    // Halfway between two neighbours, and closer to there than f32 can tell.
    const double tie = 1 + (dtype == DType::f16 ? 0x1p-11 : 0x1p-8);
    const Matrix x({tie, tie + 0x1p-40, tie - 0x1p-40, -tie - 0x1p-40, 1e300, 1e-300, NAN, -0.0});
    Op op =
        make_op(x.columns(), R"("norm": "rms", "dtype": "f64", "weight": false, "stats": "input")");
    op.dtypes["y"] = dtype;
    for (const std::string& toolchain : cuda_toolchains()) {
      for (const char* target : {"cuda", "cuda:sm_75"}) {
        const Data outputs = launch(cuda_kernel(op, toolchain, {}, target), 1, passing_through(x));
        expect_each(x, outputs.at(Operand::y),
                    [&](double value) { return round_to(dtype, value); });
      }
    }
  }
}

}  // namespace nj::testing
