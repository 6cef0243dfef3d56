// Kernels for AVX-512 and for Arm, run under emulation on any host.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <numeric>

#include "compiler/toolchains/mlir/toolchain.h"
#include "runtime/cache/compiler_client.h"
#include "runtime/core/cpu_abi.h"
#include "runtime/core/error.h"
#include "tests/cpu/emulator.h"
#include "tests/support/recipes.h"
#include "tests/support/target.h"

namespace nj::testing {
namespace {

constexpr const char* kAvx512 = "x86-64-v4";
constexpr const char* kAddRms = R"("norm": "rms", "dtype": "bf16", "residual": true)";
constexpr const char* kBackward =
    R"("norm": "layer", "dtype": "bf16", "bias": true, "backward": ["x", "weight", "bias"])";

struct Case {
  Op op;
  int64_t rows = rows_for(op);
};

// Tails, wide and lone rows, every format, steps, rotation and backward, and then random ops.
std::vector<Case> make_cases() {
  std::vector<Case> cases = {
      {make_op(111, R"("norm": "rms", "dtype": "c64")")},
      {make_op(1001, R"("norm": "layer", "dtype": "f64", "bias": true)")},
      {make_op(4109, R"("norm": "layer", "dtype": "f32", "bias": true)")},
      {make_op(333, R"("norm": "rms", "dtype": "f16", "gate": "after")")},
      {make_op(77, R"("norm": "rms", "dtype": "bf16", "dtypes": {"weight": "f32"})")},
      {make_op(65'543, kAddRms), 2},
      {make_op(10'007, kBackward), 1},
      {make_op(10'007, kBackward), 3},
      {make_op(2304, kSandwich)},
      {make_op(1000, kModulation)},
  };
  for (const int64_t width : {1, 13, 32, 47, 95, 576}) {
    cases.push_back({make_op(width, kAddRms)});
  }
  for (const char* quant : kQuants) {
    cases.push_back({make_op(768, fmt::format(R"({}, "quant": {{{}}})", kAddRms, quant))});
  }
  for (const char* rope : {R"("neox", "width": 48)", R"("interleaved")"}) {
    cases.push_back({make_op(80, fmt::format(R"("dtype": "bf16", "steps": [{{"norm": "rms"}},
        {{"rope": {}}}, {{"store": "y", "at": "slots"}}])",
                                             rope))});
  }
  std::mt19937_64 engine(64);
  for (int count = 0; count < 8; ++count) {
    cases.push_back({random_op(engine)});
  }
  return cases;
}

Artifact compile_for(const Op& op, const std::string& arch) {
  return parse_artifact(compile({.op = op, .target = {.family = Family::cpu, .arch = arch}}));
}

// Gives an AVX-512 artifact the code of other source, or of other features.
void rebuild(Artifact& artifact, const std::string& source, const std::string& features = "") {
  const mlir_toolchain::Image image =
      mlir_toolchain::compile_to_image(source, {.triple = "x86_64-unknown-linux-gnu",
                                                .cpu = kAvx512,
                                                .features = "-prefer-256-bit" + features});
  artifact.sections["binary"] = image.bytes;
  artifact.launch_rules[std::string(cpu::kRowsEntry)] = image.entries.at("rows");
}

// Bochs 2.7 stores 16 bits of registers 16 to 31 at the wrong address, and ggml's scales are stored
// so. Without AVX512VL, LLVM keeps short vectors out of those registers.
void avoid_misplaced_stores(Artifact& artifact) {
  if (std::ranges::any_of(artifact.operands,
                          [](const OperandSpec& spec) { return spec.block.has_scales(); })) {
    rebuild(artifact, section(artifact.sections, "source"), ",-avx512vl");
  }
}

// Bochs also misrounds some sums to f16, on any level. So those are judged beside AVX2's kernel.
bool rounds_f16_sums(const Op& op) {
  return op.dtype == DType::f16 && (op.residual || op.pre_bias);
}

void expect_agreement(const Op& op, const Data& outputs, const Data& of_avx2) {
  for (const OperandSpec& spec : operands_of(op)) {
    if (!spec.is_output || !spec.is_wide()) {
      continue;
    }
    const std::vector<double>& values = outputs.at(spec.slot).values();
    const std::vector<double>& others = of_avx2.at(spec.slot).values();
    const double equal = std::inner_product(values.begin(), values.end(), others.begin(), 0.0,
                                            std::plus(), std::equal_to());
    CHECK(equal >= 0.995 * static_cast<double>(values.size()));
  }
}

// Every case runs twice: as a launch that fits the caches, and as one that streams.
void check_cases(const std::string& arch, const std::vector<Case>& cases) {
  Emulator emulator(arch);
  std::deque<PlacedLaunch> launches;
  for (const Case& each : cases) {
    const Data inputs = random_inputs(each.op, each.rows);
    const normjit::Kernel layout = make_kernel(each.op);
    const auto add = [&](const Artifact& artifact, bool is_large) {
      launches.emplace_back(emulator, layout, each.rows, inputs);
      emulator.add_launch(each.op, artifact, launches.back().args(), is_large);
    };
    Artifact artifact = compile_for(each.op, arch);
    if (arch == kAvx512) {
      avoid_misplaced_stores(artifact);
    }
    add(artifact, false);
    add(artifact, true);
    if (arch == kAvx512 && rounds_f16_sums(each.op)) {
      add(compile_for(each.op, "x86-64-v3"), false);
    }
  }
  emulator.run();

  auto next = launches.begin();
  for (const auto& [op, rows] : cases) {
    INFO(arch, ": ", to_json(op).dump());
    const Data outputs = next++->read_outputs();
    CHECK(same_bits(next++->read_outputs(), outputs));
    if (arch == kAvx512 && rounds_f16_sums(op)) {
      expect_agreement(op, outputs, next++->read_outputs());
    } else {
      expect_contract(op, rows, random_inputs(op, rows), outputs);
    }
  }
}

TEST_CASE("AVX-512 kernels meet the contract under Bochs (needs clang-22 and bochs)" *
          doctest::skip(!Emulator::has_x86())) {
  check_cases(kAvx512, make_cases());
}

TEST_CASE("Arm kernels meet the contract under QEMU (needs clang-22 and qemu-aarch64)" *
          doctest::skip(!Emulator::has_arm())) {
  std::vector<Case> cases = make_cases();
  check_cases("aarch64", cases);
  // The two levels differ only in bf16.
  std::erase_if(cases, [](const Case& each) { return each.op.dtype != DType::bf16; });
  check_cases("aarch64-bf16", cases);
}

// Whether a kernel for 64 + 13 columns passes, once the masks of its tail are for `tail` columns.
bool passes_with_tail(int tail) {
  const Op op = make_op(77, kAddRms);
  Artifact artifact = compile_for(op, kAvx512);
  std::string source = section(artifact.sections, "source");
  const std::string count = "arith.constant 13 : i64";
  REQUIRE(source.find(count) != std::string::npos);
  for (size_t at = source.find(count); at != std::string::npos; at = source.find(count, at + 1)) {
    source.replace(at, count.size(), fmt::format("arith.constant {} : i64", tail));
  }
  rebuild(artifact, source);

  const int64_t rows = rows_for(op);
  const Data inputs = random_inputs(op, rows);
  Emulator emulator(kAvx512);
  PlacedLaunch placed(emulator, make_kernel(op), rows, inputs, {.row_gap = 3});
  emulator.add_launch(op, artifact, placed.args(), false);
  emulator.run();
  try {
    return check_contract(op, rows, inputs, placed.read_outputs()).passed();
  } catch (const Error&) {
    return false;  // It wrote outside its rows.
  }
}

TEST_CASE("a fault that is planted in an AVX-512 kernel's tail is caught (needs bochs)" *
          doctest::skip(!Emulator::has_x86())) {
  CHECK(passes_with_tail(13));
  CHECK_FALSE(passes_with_tail(12));
  CHECK_FALSE(passes_with_tail(14));
}

}  // namespace
}  // namespace nj::testing
