// The code that each level of processor gets.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include <sstream>

#include "compiler/toolchains/mlir/toolchain.h"
#include "runtime/cache/compiler_client.h"
#include "runtime/core/error.h"
#include "tests/support/contains.h"
#include "tests/support/target.h"

namespace nj::testing {
namespace {

Request request_for(const Op& op, const char* target) {
  return {.op = op, .target = parse_target(target)};
}

TEST_CASE("each processor gets its own vector instructions") {
  const Op op = make_op(4096, R"("norm": "rms", "dtype": "f16")");
  CHECK(contains(emit(request_for(op, "cpu:x86-64-v3"), "asm"), "vcvtph2ps"));
  CHECK_FALSE(contains(emit(request_for(op, "cpu:x86-64-v3"), "asm"), "zmm"));
  CHECK(contains(emit(request_for(op, "cpu:x86-64-v4"), "asm"), "zmm"));
  CHECK_FALSE(contains(emit(request_for(op, "cpu:x86-64"), "asm"), "ymm"));
  CHECK(contains(emit(request_for(op, "cpu:aarch64"), "asm"), "fmla"));
}

TEST_CASE("bf16 is rounded with masks on AVX-512, and by the processor on Arm with bf16") {
  const Op op = make_op(4109, R"("norm": "rms", "dtype": "bf16")");
  const std::string avx512 = emit(request_for(op, "cpu:x86-64-v4"), "asm");
  CHECK(contains(avx512, "vpcmpnleuw"));
  CHECK_FALSE(contains(avx512, "vpmovm2w"));
  CHECK_FALSE(contains(avx512, "vpinsrw"));  // The tail is one masked load.
  CHECK(contains(emit(request_for(op, "cpu:aarch64-bf16"), "asm"), "bfcvtn2"));
  CHECK_FALSE(contains(emit(request_for(op, "cpu:aarch64"), "asm"), "bfcvt"));
}

// LLVM may drop the hint, and the results would not show it.
TEST_CASE("every plain type has non-temporal stores on every x86 level") {
  for (const char* target : {"cpu:x86-64", "cpu:x86-64-v3", "cpu:x86-64-v4"}) {
    for (const char* dtype : {"f16", "bf16", "f32", "f64", "c64", "c128"}) {
      const Op op = make_op(4096, fmt::format(R"("norm": "rms", "dtype": "{}")", dtype));
      INFO(std::string(target), " ", std::string(dtype));
      CHECK(contains(emit(request_for(op, target), "asm"), "movnt"));
    }
  }
}

TEST_CASE("vectors that are spilled to the stack are aligned") {
  const Op op = make_op(
      4096,
      R"("norm": "layer", "dtype": "bf16", "bias": true, "backward": ["x", "weight", "bias"])");
  std::istringstream lines(emit(request_for(op, "cpu:x86-64-v3"), "asm"));
  int spills = 0;
  for (std::string line; std::getline(lines, line);) {
    if (contains(line, "vmov") && contains(line, "%ymm") && line.ends_with("(%rsp)")) {
      CHECK_MESSAGE(!contains(line, "vmovup"), line);
      CHECK_MESSAGE(!contains(line, "vmovdqu"), line);
      ++spills;
    }
  }
  CHECK(spills > 0);
}

TEST_CASE("an image that imports anything is refused when it is compiled") {
  const std::string source = R"(
    llvm.func @rows(%x: f32) -> f32 {
      %y = math.exp %x : f32
      llvm.return %y : f32
    })";
  CHECK_THROWS_WITH_AS(mlir_toolchain::compile_to_image(
                           source, {.triple = "x86_64-unknown-linux-gnu", .cpu = "x86-64"}),
                       "the kernel imports expf, but an image must import nothing", Error);
}

}  // namespace
}  // namespace nj::testing
