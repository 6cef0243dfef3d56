// What kernels cost by the model's counts. Cycles are estimates from a table, and no speed.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include "tests/ascend/rig.h"

namespace nj::testing {
namespace {

std::string add_rms_norm(int64_t hidden, const char* dtype) {
  return fmt::format(R"({{"norm": "rms", "hidden": {}, "dtype": "{}", "residual": true,
                         "rounding": "before_weight", "stats": "output"}})",
                     hidden, dtype);
}

// All that one core does, with its setup and its weights.
npu::Work work_of(const std::string& op, int64_t rows) {
  Rig rig({.op = op, .rows = rows});
  rig.allow_cores(1);
  take_work();
  rig.run();
  return take_work();
}

TEST_CASE("a row of bf16 add and RMSNorm takes fewer vector cycles than Huawei's kernel") {
  struct Counts {
    int64_t hidden;
    int64_t rows;
    int64_t huaweis_cycles;
    int64_t cycles;
    int64_t barriers;
  };
  // docs/ascend.md has these figures, and says where Huawei's come from.
  for (const Counts& counts :
       {Counts{128, 256, 34, 31, 0}, Counts{4096, 64, 846, 792, 20},
        Counts{7168, 64, 1470, 1376, 21}, Counts{12288, 64, 2510, 2366, 54}}) {
    INFO(counts.hidden);
    const npu::Work work = work_of(add_rms_norm(counts.hidden, "bf16"), counts.rows);
    CHECK(work.vector_cycles <= counts.huaweis_cycles * counts.rows);
    CHECK(work.vector_cycles / counts.rows == counts.cycles);
    CHECK(work.barriers / counts.rows == counts.barriers);
  }
}

TEST_CASE("floats are computed where they are loaded, and stored from where they are computed") {
  // An add, a square and two products take 64 cycles each, and the sum's tree takes 79.
  CHECK(work_of(add_rms_norm(4096, "f32"), 64).vector_cycles / 64 == 344);
}

TEST_CASE("the rstd of 64 wide rows is one store") {
  CHECK(work_of(add_rms_norm(4096, "bf16"), 65).stores == (2 * 65) + 2);
}

TEST_CASE("backward and rotation keep their counts") {
  const npu::Work backward = work_of(
      R"({"norm": "rms", "hidden": 4096, "dtype": "bf16", "backward": ["x", "weight"]})", 80);
  CHECK(backward.vector_cycles / 80 == 892);
  CHECK(backward.barriers / 80 == 26);
  const auto rotation = [](const char* pairs) {
    const std::string op = fmt::format(
        R"({{"hidden": 128, "dtype": "bf16", "steps": [{{"rope": "{}"}}, {{"store": "y"}}]}})",
        pairs);
    return work_of(op, 64).vector_cycles / 64;
  };
  CHECK(rotation("neox") == 24);
  CHECK(rotation("interleaved") == 98);
}

}  // namespace
}  // namespace nj::testing
