// Every form of kernel, forced through the schedule option, meets the contract.
#include <doctest/doctest.h>

#include <array>

#include "runtime/core/settings.h"
#include "tests/cuda/support.h"
#include "tests/support/contains.h"
#include "tests/support/random_op.h"

namespace nj::testing {
namespace {

// 1664 is 13 groups of 128, and leaves a partial chunk in each of these forms.
constexpr int64_t kWidth = 1664;
constexpr int64_t kRows = 11;

const std::vector<ScheduleKeys> kForms = {
    {{"staging", 0}, {"threads", 96}, {"rows", 3}, {"batch", 2}},
    {{"staging", 0}, {"threads", 1024}},  // Most warps have nothing.
    {{"staging", 1}, {"threads", 64}, {"rows", 2}, {"workers", 3}},
    {{"staging", 1}, {"threads", 32}, {"rows", 4}, {"batch", 2}, {"workers", 5}},
    {{"staging", 2}, {"threads", 32}, {"rows", 1}, {"batch", 1}, {"workers", 2}},
    {{"staging", 2}, {"threads", 160}, {"batch", 4}},
    // The last block's slice is the shortest.
    {{"staging", 0}, {"threads", 64}, {"cluster", 4}, {"workers", 3}},
    {{"staging", 1}, {"threads", 32}, {"cluster", 2}, {"batch", 1}, {"workers", 2}},
};

constexpr std::array kOps = {
    R"("norm": "layer", "dtype": "f32", "bias": true, "stats": "output")",
    R"("norm": "rms", "dtype": "bf16", "residual": true, "gate": "after")",
    R"("norm": "layer", "dtype": "f16", "residual": true, "quant": {"dtype": "i8", "scale": "row"})",
    R"("norm": "rms", "dtype": "bf16", "quant": {"dtype": "f8e4m3", "scale": "group"})",
    R"("norm": "layer", "dtype": "f32", "bias": true, "backward": ["x", "weight", "bias"])",
    R"("norm": "rms", "dtype": "c64")",
    R"("norm": "layer", "dtype": "f64")",
};

void check_form(const Op& op, const std::string& toolchain, const ScheduleKeys& form) {
  INFO(toolchain, " ", to_json(Settings(form.begin(), form.end())).dump());
  const normjit::Kernel kernel = cuda_kernel(op, toolchain, form);
  const Data aligned = check_kernel(kernel, op, kRows);
  CHECK(same_bits(aligned, check_kernel(kernel, op, kRows, {}, misaligned(op))));
  if (op.dtype == DType::f32 && op.hidden == kWidth) {
    check_kernel(kernel, op, kRows, {.distribution = Distribution::offset});
    check_kernel(kernel, op, kRows, {.distribution = Distribution::outlier});
  }
}

}  // namespace

TEST_CASE("every form computes every kind of op, with the same bits when unaligned") {
  for (size_t index = 0; index < kOps.size(); ++index) {
    const Op op = make_op(kWidth, kOps[index]);
    for (const ScheduleKeys& form : kForms) {
      check_form(op, quick_toolchain(), form);
    }
    // The forms are common to both toolchains, and NVRTC is slow.
    check_form(op, "nvrtc", kForms[(index + 2) % kForms.size()]);
  }
}

TEST_CASE("any mix of options works in any form") {
  constexpr int kTrials = 30;
  std::mt19937_64 engine(1);  // NOLINT(bugprone-random-generator-seed): a test must repeat.
  for (int trial = 0; trial < kTrials; ++trial) {
    const Op op = random_op(engine);
    ScheduleKeys form = kForms[engine() % kForms.size()];
    // Some of these rows are too long for the registers of a few threads.
    if (form["staging"] == 0 && op.hidden > form["threads"] * 32) {
      form["staging"] = 1;
    }
    if (op.hidden < kWidth) {
      form.erase("cluster");
    }
    check_form(op, quick_toolchain(), form);
  }
}

TEST_CASE("a cluster takes a row of an odd width, in every form") {
  for (const char* members : {kOps[0], kOps[1], kOps[4]}) {
    for (const int64_t staging : {0, 1, 2}) {
      const ScheduleKeys form = {
          {"staging", staging}, {"threads", 32}, {"cluster", 8}, {"batch", 3}};
      check_form(make_op(2049, members), quick_toolchain(), form);
    }
  }
}

TEST_CASE("a staged or streamed row may be written over its own inputs") {
  const Op op = make_op(kWidth, R"("norm": "layer", "dtype": "bf16", "residual": true)");
  const Placement in_place{
      .in_place = {{Operand::y, Operand::x}, {Operand::sum, Operand::residual}}};
  for (const int64_t staging : {1, 2}) {
    const normjit::Kernel kernel =
        cuda_kernel(op, quick_toolchain(), {{"staging", staging}, {"threads", 32}});
    check_kernel(kernel, op, kRows, {}, in_place);
  }
}

TEST_CASE("staging and the rows of a block do not change a row's bits") {
  const Op op = make_op(kWidth, R"("norm": "layer", "dtype": "f32")");
  const auto run = [&](int64_t staging, int64_t rows) {
    const ScheduleKeys keys = {{"staging", staging}, {"rows", rows}, {"threads", 64}, {"batch", 2}};
    return check_kernel(cuda_kernel(op, quick_toolchain(), keys), op, kRows);
  };
  const Data in_registers = run(0, 1);
  CHECK(same_bits(in_registers, run(1, 3)));
  CHECK(same_bits(in_registers, run(2, 2)));
}

TEST_CASE("a schedule that cannot work is refused, with its cause") {
  const auto refusal = [](int64_t width, const ScheduleKeys& keys) {
    try {
      cuda_kernel(make_op(width, R"("norm": "rms", "dtype": "f32")"), quick_toolchain(), keys);
    } catch (const normjit::Error& error) {
      CHECK(error.status() == NORMJIT_INVALID_ARGUMENT);
      return std::string(error.what());
    }
    return std::string();
  };
  CHECK(contains(refusal(64, {{"threads", 48}}), "a divisor or a multiple of 32"));
  CHECK(contains(refusal(64, {{"threads", 0}}), "from 1 to 1024"));
  CHECK(contains(refusal(64, {{"threads", 8}, {"rows", 3}}), "a multiple of 32"));
  CHECK(contains(refusal(64, {{"threads", 512}, {"rows", 3}}), "from 1 to 2"));
  CHECK(contains(refusal(64, {{"staging", 3}}), "from 0 to 2"));
  CHECK(contains(refusal(64, {{"threads", 32}, {"cluster", 3}}), "a power of two"));
  CHECK(contains(refusal(16, {{"threads", 32}, {"cluster", 8}}), "some of the row"));
  CHECK(contains(refusal(1 << 20, {{"cluster", 16}}), "from 1 to 8"));
  CHECK(contains(refusal(1 << 20, {{"staging", 0}}), "registers"));
  CHECK(contains(refusal(1 << 20, {{"staging", 1}}), "shared memory"));
}

}  // namespace nj::testing
