// Row programs that are legal, but that no op lowers to yet.
#include <doctest/doctest.h>

#include <algorithm>
#include <numeric>

#include "compiler/ir/builder.h"
#include "compiler/targets/cpu/emit.h"
#include "compiler/toolchains/mlir/toolchain.h"
#include "runtime/devices/cpu/host.h"
#include "runtime/devices/cpu/image.h"
#include "tests/cpu/kernel_arguments.h"
#include "tests/support/target.h"

namespace nj::testing {
namespace {

TEST_CASE("a row's input can be combined with the result of a reduction") {
  constexpr int64_t kWidth = 24;
  constexpr int64_t kRows = 37;
  const Op op =
      make_op(kWidth, R"("norm": "rms", "dtype": "f32", "weight": false, "stats": "input")");
  ir::Builder b(kWidth, DType::f32, operands_of(op));
  const ir::Value x = b.load(Operand::x);
  b.store(Operand::y, b.add(x, b.mul(b.sum(x), b.load(Operand::rstd))));
  const ir::Program program = b.finish();

  // Small whole numbers, which keep every result exact.
  Data inputs = {{Operand::x, Matrix(kRows, kWidth)}, {Operand::rstd, Matrix(kRows, 1)}};
  Data expected = {{Operand::y, Matrix(kRows, kWidth)}};
  for (int64_t row = 0; row < kRows; ++row) {
    const std::span<double> values = inputs.at(Operand::x).row(row);
    std::iota(values.begin(), values.end(), static_cast<double>(row));
    const double factor = inputs.at(Operand::rstd).row(row)[0] = static_cast<double>(row + 2);
    const double shift = factor * std::accumulate(values.begin(), values.end(), 0.0);
    std::ranges::transform(values, expected.at(Operand::y).row(row).begin(),
                           [&](double value) { return value + shift; });
  }

  const cpu::Processor& processor = cpu::processor_for(cpu::host_arch());
  for (const int64_t batch_rows : {1, 3, 16}) {
    const cpu::Source source = cpu::emit(
        program, processor, cpu::choose_schedule(program, processor, {{"batch_rows", batch_rows}}));
    const mlir_toolchain::Image compiled = mlir_toolchain::compile_to_image(
        source.text, {.triple = std::string(processor.triple), .cpu = std::string(processor.cpu)});
    PlacedLaunch placed(session(), make_kernel(op), kRows, inputs);
    const cpu::KernelArguments arguments = arguments_for(op, placed.args());
    const cpu::Image image(compiled.bytes);
    image.function_at<cpu::RowsFunction>(compiled.entries.at("rows"))(&arguments, 0, kRows,
                                                                      nullptr);
    CHECK(same_bits(placed.read_outputs(), expected));
  }
}

}  // namespace
}  // namespace nj::testing
