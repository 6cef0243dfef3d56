// The code for launches that outgrow the caches, and the launcher's choice of what streams.
#include "runtime/devices/cpu/streaming.h"

#include <doctest/doctest.h>

#include <algorithm>

#include "runtime/cache/compiler_client.h"
#include "runtime/core/artifact.h"
#include "runtime/core/numeric.h"
#include "runtime/devices/cpu/image.h"
#include "tests/cpu/kernel_arguments.h"
#include "tests/support/random_op.h"
#include "tests/support/target.h"

namespace nj::testing {
namespace {

// Few enough for one partition, and enough for two batches.
constexpr int64_t kRows = 29;

// Launches a few rows as if they were many. Outputs lie `offset` bytes past a cache line.
Data launch_as_large(const Op& op, const Artifact& artifact, const Data& inputs, int64_t offset) {
  Placement placement{.row_gap = round_up(op.hidden, cpu::kCacheLineBytes) - op.hidden};
  for (const OperandSpec& spec : artifact.operands) {
    placement.offsets[spec.slot] = spec.is_output ? offset / size_of(spec.dtype) : 0;
  }
  PlacedLaunch placed(session(), make_kernel(op), kRows, inputs, placement);
  cpu::KernelArguments arguments = arguments_for(op, placed.args());
  arguments.is_large = 1;
  arguments.stream_alignments.fill(static_cast<uint8_t>(offset));

  const cpu::Image image(section(artifact.sections, "binary"));
  void* const partial = placed.args().workspace;
  image.function_at<cpu::RowsFunction>(artifact.rule(cpu::kRowsEntry))(&arguments, 0, kRows,
                                                                       partial);
  if (artifact.rule(cpu::kPartialBytes) > 0) {
    image.function_at<cpu::FinishFunction>(artifact.rule(cpu::kFinishEntry))(
        &arguments, 0, artifact.rule(cpu::kFinishChunks), partial, 1);
  }
  return placed.read_outputs();
}

TEST_CASE("the code for large launches gives the same bits with every kind of store") {
  std::mt19937_64 engine(32);
  for (int count = 0; count < 40; ++count) {
    const Op op = random_op(engine);
    INFO(to_json(op).dump());
    const Artifact artifact = parse_artifact(compile({.op = op, .target = target()}));
    const Data inputs = random_inputs(op, kRows);
    const Data expected = launch(op, kRows, inputs);
    for (const int64_t offset : {0, 16, 32, 64}) {
      CHECK(same_bits(launch_as_large(op, artifact, inputs, offset), expected));
    }
  }
}

// The alignments of y and sum, and whether a kernel with one flag for both streams.
using Streams = std::array<int64_t, 3>;

// Each operand of add + RMSNorm lies on pages of its own, at the offset given or else at none.
Streams streams_for(const std::map<Operand, int64_t>& offsets, int64_t row_bytes = 8192,
                    bool sum_in_place = false) {
  const std::vector<OperandSpec> operands =
      operands_of(make_op(2048, R"("norm": "rms", "dtype": "f32", "residual": true)"));
  const auto slot_of = [&](Operand operand) {
    return static_cast<size_t>(std::ranges::find(operands, operand, &OperandSpec::slot) -
                               operands.begin());
  };
  cpu::KernelArguments arguments{};
  for (const OperandSpec& spec : operands) {
    const Operand place = spec.slot == Operand::sum && sum_in_place ? Operand::residual : spec.slot;
    const int64_t pages = static_cast<int64_t>(slot_of(place) + 1) << 30;
    const int64_t address = pages + (offsets.contains(place) ? offsets.at(place) : 0);
    arguments.operands.at(slot_of(spec.slot)) = {
        .data = reinterpret_cast<void*>(address),
        .outer_stride = 0,
        .inner_stride = spec.layout == Layout::element ? row_bytes : 0};
  }
  cpu::choose_streams(operands, 1, arguments);
  return {arguments.stream_alignments.at(slot_of(Operand::y)),
          arguments.stream_alignments.at(slot_of(Operand::sum)), arguments.stream_stores};
}

TEST_CASE("each output streams with the alignment that all its rows have") {
  CHECK(streams_for({}) == Streams{64, 64, 1});
  CHECK(streams_for({{Operand::y, 1024 + 32}, {Operand::sum, 1024 + 16}}) == Streams{32, 16, 1});
  CHECK(streams_for({{Operand::y, 1024 + 8}}) == Streams{0, 64, 0});
  CHECK(streams_for({}, 8192 + 16) == Streams{16, 16, 1});
}

TEST_CASE("an output that is written in place does not stream, and the other does") {
  CHECK(streams_for({}, 8192, true) == Streams{64, 0, 0});
}

TEST_CASE("where stores would stall loads, only one stream of whole vectors is left") {
  CHECK(streams_for({{Operand::y, 64}, {Operand::sum, 64}}) == Streams{64, 0, 0});
  CHECK(streams_for({{Operand::weight, 4096 - 256}}) == Streams{64, 0, 0});
  CHECK(streams_for({{Operand::y, 16}, {Operand::sum, 32}}) == Streams{0, 32, 0});
  CHECK(streams_for({{Operand::y, 16}, {Operand::sum, 16}}) == Streams{0, 0, 0});
  // The next row, which is read beside these stores, starts just behind them within its page.
  CHECK(streams_for({}, 8192 + 4096 - 128) == Streams{64, 0, 0});
}

TEST_CASE("a weight stalls if many rows of an output run just ahead of it, whichever they are") {
  CHECK(streams_for({{Operand::weight, 2048 - 64}}, 8192 + 2048) == Streams{64, 0, 0});
  CHECK(streams_for({{Operand::weight, 2048 - 64}}, 8192) == Streams{64, 64, 1});
  CHECK(streams_for({{Operand::weight, 4096 - 64}}, 8192 + 512) == Streams{64, 64, 1});
}

}  // namespace
}  // namespace nj::testing
