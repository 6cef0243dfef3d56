// Faults planted in a generated kernel, each of which the model or its compiler must catch.
#include <doctest/doctest.h>

#include "tests/ascend/rig.h"

namespace nj::testing {
namespace {

const Setup kForward{.op = R"({"norm": "rms", "hidden": 128, "dtype": "bf16", "residual": true})",
                     .rows = 200};
const Setup k310p{.chip = "310p",
                  .op = R"({"norm": "rms", "hidden": 128, "dtype": "f16", "stats": "output"})",
                  .rows = 200};
// Each slice has two runs.
const Setup kBackward{
    .op = R"({"norm": "rms", "hidden": 16, "dtype": "f16", "backward": ["x", "weight"]})",
    .rows = 2800};

// What goes wrong when the first `original` after `anchor` in the source becomes `planted`.
std::string outcome(const std::string& anchor, const std::string& original,
                    const std::string& planted, const Setup& setup = kForward) {
  std::string source = source_of(setup.op, setup.chip);
  const size_t position = source.find(original, source.find(anchor));
  REQUIRE(position != std::string::npos);
  source.replace(position, original.size(), planted);
  Rig rig(setup);
  return failure_of([&] { rig.run_source(source); });
}

TEST_CASE("a kernel with nothing planted passes") {
  CHECK(outcome("void combine(", "PipeBarrier", "PipeBarrier") == "");
  CHECK(outcome("void add_rows(", "PipeBarrier", "PipeBarrier", kBackward) == "");
}

TEST_CASE("the model catches a removed barrier") {
  for (const char* primitive :
       {"void combine(", "void sum_blocks(", "void load(", "void round_and_store("}) {
    check_mentions(outcome(primitive, "PipeBarrier<PIPE_V>();", ""), "unordered access: V");
  }
}

TEST_CASE("the model catches a removed barrier or event in a backward kernel") {
  check_mentions(outcome("void add_rows(", "PipeBarrier<PIPE_V>();", "", kBackward),
                 "unordered access: V");
  check_mentions(outcome("void save_sum(", "synchronize<HardEvent::MTE3_MTE2>();", "", kBackward),
                 "MTE2 touches global memory that MTE3 wrote");
}

TEST_CASE("the model catches a removed event") {
  check_mentions(outcome("void load(", "queue.EnQue(raw);\n  raw = queue.DeQue<T>();", ""),
                 "V reads Unified Buffer address 0 that MTE2 wrote");
  check_mentions(outcome("class BlockWriter", "synchronize<HardEvent::V_S>();", "", k310p),
                 "unordered access: S reads");
  check_mentions(outcome("void write_recent(", "synchronize<HardEvent::MTE3_S>();", "", k310p),
                 "unordered access: S writes");
}

TEST_CASE("the model catches an overfull buffer") {
  check_mentions(outcome("void run_rows(", "(scratch_buffer, ", "(scratch_buffer, 8192 + "),
                 "the Unified Buffer is overfull");
  check_mentions(outcome("Tile carve(", "SetSize(floats)", "SetSize(floats / 2)"),
                 "outside a buffer");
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
  check_mentions(outcome("Range share_of(", "index < extra ? share + 1 : share", "share + 1"),
                 "two cores touch the same global memory");
}

TEST_CASE("the compiler doubles refuse what the device compiler does, and their log is shown") {
  check_mentions(outcome("void run_rows(", "TPipe pipe;", "TPipe pipe; eps0 /= inner;"),
                 "a scalar cast");
  check_mentions(outcome("void run_rows(", "TPipe pipe;", "TPipe pipe; eps0 = bfloat16_t();"),
                 "bfloat16_t");
  check_mentions(outcome("class Operand", "<__gm__ T*>", "<T*>", k310p), "bisheng refused");
}

}  // namespace
}  // namespace nj::testing
