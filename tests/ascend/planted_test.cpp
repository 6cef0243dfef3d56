// Faults planted in a generated kernel, each of which the model or its compiler must catch.
#include <doctest/doctest.h>

#include "compiler/toolchains/cann/toolchain.h"
#include "runtime/devices/device.h"
#include "tests/ascend/rig.h"

namespace nj::testing {
namespace {

const std::string kOp = R"({"norm": "rms", "hidden": 128, "dtype": "bf16", "residual": true})";
const std::string kOpFor310p =
    R"({"norm": "rms", "hidden": 128, "dtype": "f16", "stats": "output"})";

// What goes wrong when the first `original` after `anchor` in the source becomes `planted`.
std::string outcome(const std::string& anchor, const std::string& original,
                    const std::string& planted, const std::string& chip = "910b") {
  Rig rig({.chip = chip, .op = chip == "910b" ? kOp : kOpFor310p, .rows = 200});
  std::string source = source_of(chip == "910b" ? kOp : kOpFor310p, chip);
  const size_t position = source.find(original, source.find(anchor));
  REQUIRE(position != std::string::npos);
  source.replace(position, original.size(), planted);

  return failure_of([&] {
    Artifact artifact;
    artifact.request.target = {.family = Family::ascend, .arch = chip};
    artifact.operands = operands_of(rig.op);
    artifact.sections["binary"] =
        chip == "910b" ? cann::compile_for_910b(source) : cann::compile_for_310p(source);
    const auto executable = device_for(Family::ascend).load(artifact);
    executable->prepare();
    executable->launch(rig.launch.args(), {.eps = {rig.op.eps}});
    rig.launch.read_outputs();
  });
}

TEST_CASE("a kernel with nothing planted passes") {
  CHECK(outcome("void combine(", "PipeBarrier", "PipeBarrier") == "");
}

TEST_CASE("the model catches a removed barrier") {
  for (const char* primitive :
       {"void combine(", "void sum_level(", "void load(", "void round_to("}) {
    check_mentions(outcome(primitive, "PipeBarrier<PIPE_V>();", ""), "unordered access: V");
  }
}

TEST_CASE("the model catches a removed event") {
  check_mentions(outcome("void load(", "queue.EnQue(raw);\n  raw = queue.DeQue<T>();", ""),
                 "V reads Unified Buffer address 0 that MTE2 wrote");
  check_mentions(outcome("class BlockWriter", "synchronize<HardEvent::V_S>();", "", "310p"),
                 "unordered access: S reads");
  check_mentions(outcome("class BlockWriter", "synchronize<HardEvent::MTE3_S>();", "", "310p"),
                 "unordered access: S writes");
}

TEST_CASE("the model catches an overfull buffer") {
  check_mentions(
      outcome("class Scratch", "floats * sizeof(float)", "floats * sizeof(float) + 2048"),
      "the Unified Buffer is overfull");
}

TEST_CASE("the model catches a misaligned copy") {
  check_mentions(outcome("void copy_in(", "DataCopy(dst,", "DataCopy(dst[1],"), "misaligned");
}

TEST_CASE("the model catches bf16 arithmetic") {
  check_mentions(outcome("void load(", "  if (extent.rows == 1",
                         "  Add(raw, raw, raw, 16);\n  if (extent.rows == 1"),
                 "no bf16 arithmetic");
}

TEST_CASE("the model catches two cores on one row") {
  check_mentions(outcome("class Batch", "core < extra ? share + 1 : share", "share + 1"),
                 "two cores touch the same global memory");
}

TEST_CASE("the compiler doubles refuse what the device compiler does, and their log is shown") {
  check_mentions(outcome("void run(", "TPipe pipe;", "TPipe pipe; eps0 /= most_rows;"),
                 "a scalar cast");
  check_mentions(outcome("void run(", "TPipe pipe;", "TPipe pipe; eps = bfloat16_t();"),
                 "bfloat16_t");
  check_mentions(outcome("class Operand", "<__gm__ T*>", "<T*>", "310p"), "bisheng refused");
}

}  // namespace
}  // namespace nj::testing
