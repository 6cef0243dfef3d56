// Column sums in each tiling, and on any count of cores. The conformance suite has the rest.
#include <doctest/doctest.h>

#include "tests/ascend/rig.h"
#include "tests/support/target.h"

namespace nj::testing {
namespace {

TEST_CASE("gradients have the same bits on any count of cores") {
  const std::string op = R"({"hidden": 24, "dtype": "f32", "backward": ["x", "scale", "bias"],
      "steps": [{"norm": "rms"}, {"mul": "scale", "per": "outer"},
                {"add": "bias", "per": "column"}, {"store": "y"}]})";
  // The first has many slices of one sum. In the second, each outer index is one slice of two runs.
  for (const auto& [outer, inner] : {std::pair(2, 2000), std::pair(45, 70)}) {
    const Setup setup{.op = op,
                      .rows = int64_t{outer} * inner,
                      .data = {.inner = inner},
                      .placement = {.inner = inner}};
    const Data on_all = Rig(setup).run();
    for (const uint32_t cores : {1U, 7U, 40U}) {
      Rig rig(setup);
      rig.allow_cores(cores);
      CHECK(same_bits(rig.run(), on_all));
    }
  }
}

TEST_CASE("column sums hold in each tiling, and only a spilled one changes their bits") {
  const std::string op = R"({"norm": "layer", "hidden": 1100, "dtype": "f32", "bias": true,
                             "backward": ["x", "weight", "bias"]})";
  Setup setup{.op = op, .rows = 130};
  const Data whole = Rig(setup).run();
  const auto run_within = [&](int64_t bytes, const char* inputs, const char* sums) {
    setup.schedule = {{"buffer_bytes", bytes}};
    const std::string source = source_of(op, "910b", {{"buffer_bytes", bytes}});
    for (const char* part : {"chunks of", inputs, sums}) {
      check_mentions(source, part);
    }
    return Rig(setup).run();
  };
  CHECK(same_bits(run_within(38000, "read once", "kept for runs"), whole));
  CHECK(same_bits(run_within(29000, "read in each sweep", "kept for runs"), whole));
  const Data spilled = run_within(6000, "read in each sweep", "added to the workspace");
  CHECK(same_bits(spilled.at(Operand::dx).values(), whole.at(Operand::dx).values()));
}

TEST_CASE("backward reads a model's rows once") {
  for (const char* norm :
       {R"("norm": "rms", "residual": true, "backward": ["x", "weight"]})",
        R"("norm": "layer", "bias": true, "backward": ["x", "weight", "bias"]})"}) {
    check_mentions(source_of(std::string(R"({"hidden": 8192, "dtype": "bf16", )") + norm, "910b"),
                   "read once");
  }
}

}  // namespace
}  // namespace nj::testing
