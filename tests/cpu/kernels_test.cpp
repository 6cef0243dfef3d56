// What is particular to CPU kernels: tails, schedules, threads and streaming stores.
#include <doctest/doctest.h>
#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "runtime/devices/device.h"
#include "tests/support/random_op.h"
#include "tests/support/recipes.h"
#include "tests/support/target.h"
#include "tools/harness/numbers.h"

namespace nj::testing {
namespace {

constexpr const char* kAddRms = R"("norm": "rms", "dtype": "bf16", "residual": true)";
constexpr const char* kBackward =
    R"("norm": "layer", "dtype": "f32", "bias": true, "backward": ["x", "weight", "bias"])";

TEST_CASE("every length of tail works") {
  for (int64_t hidden = 1; hidden <= 66; ++hidden) {
    check_op(make_op(hidden, hidden % 2 == 0 ? kAddRms : R"("norm": "layer", "dtype": "bf16")"),
             19);
  }
  for (const int64_t hidden : {2047, 2048, 2049, 2081, 131'071}) {
    check_op(make_op(hidden, R"("norm": "layer", "dtype": "f32")"), 3,
             {.distribution = Distribution::offset});
  }
}

TEST_CASE("an f16 sum can be staged beside f64 arithmetic, whose chunks are then a few bytes") {
  const Op op =
      make_op(52, R"("norm": "rms", "dtype": "f64", "residual": true, "dtypes": {"sum": "f16"})");
  const Data inputs = random_inputs(op, 40);
  for (const char* name : {"cpu", target().arch.starts_with("aarch64") ? "cpu" : "cpu:x86-64"}) {
    const normjit::Kernel kernel(to_json(op).dump(), {.target = name});
    expect_contract(op, 40, inputs, launch(kernel, 40, inputs));
  }
}

TEST_CASE("a rotated row may be longer than a run of its sums") {
  const Op op = make_op(264, R"("dtype": "f64", "steps": [
      {"rope": "neox"}, {"norm": "layer"}, {"store": "y"}])");
  const Data inputs = random_inputs(op, 5);
  const std::string oldest = device_for(Family::cpu).compatible_archs(target().arch).back();
  const normjit::Kernel kernel(to_json(op).dump(), {.target = "cpu:" + oldest});
  expect_contract(op, 5, inputs, launch(kernel, 5, inputs));
}

TEST_CASE("the narrowest rows, whose values crowd around one, round as the contract says") {
  for (const char* dtype : {"bf16", "f16"}) {
    const std::string members = fmt::format(R"("dtype": "{}", "rounding": "before_weight")", dtype);
    check_op(make_op(1, members + R"(, "norm": "rms")"), kContractSampleSize);
    check_op(make_op(2, members + R"(, "norm": "layer")"), kContractSampleSize / 2);
  }
}

TEST_CASE("the widest row keeps its accuracy") {
  const Op op = make_op(kMaxHidden, R"("norm": "layer", "dtype": "f32", "stats": "partial")");
  check_op(op, 1, {.distribution = Distribution::offset});
}

TEST_CASE("no byte before or after a row is read") {
  constexpr size_t kPage = 65536;  // A multiple of any page size.
  const std::shared_ptr<void> memory = session().allocate(3 * kPage);
  char* const readable = static_cast<char*>(memory.get()) + kPage;
  REQUIRE(mprotect(readable - kPage, kPage, PROT_NONE) == 0);
  REQUIRE(mprotect(readable + kPage, kPage, PROT_NONE) == 0);
  for (const int64_t hidden : {1, 3, 13, 31, 63, 4097}) {
    const normjit::Kernel kernel =
        make_kernel(make_op(hidden, R"("norm": "layer", "dtype": "bf16")"));
    std::vector<uint16_t> y(static_cast<size_t>(hidden), 1);
    for (const char* row : {readable, readable + kPage - (2 * hidden)}) {
      kernel.launch(normjit::Launch(1)
                        .set(normjit::Operand::x, row)
                        .set(normjit::Operand::weight, row)
                        .set(normjit::Operand::y, y.data()));
      CHECK(y.back() == 0);
    }
  }
}

TEST_CASE("no index reaches past its table or its cache") {
  constexpr int64_t kPage = 65536;
  constexpr int64_t kWidth = 40;
  constexpr int64_t kRowBytes = kWidth * sizeof(float);
  // The table, and then the cache, each of which has a guard page on either side.
  const std::shared_ptr<void> memory = session().allocate(5 * kPage);
  char* const start = static_cast<char*>(memory.get());
  for (const int64_t page : {0, 2, 4}) {
    REQUIRE(mprotect(start + (page * kPage), kPage, PROT_NONE) == 0);
  }
  const normjit::Kernel kernel = make_kernel(make_op(
      kWidth, R"("dtype": "f32", "steps": [{"rope": "neox"}, {"store": "y", "at": "slots"}])"));
  const std::vector<float> x(kWidth, 1);
  const std::vector<int64_t> indices = {-1, 0, 1, 2, 3, INT64_MIN, INT64_MAX, int64_t{1} << 32};
  const normjit::Operand table = kernel.operand("cos_sin");
  const std::array<normjit_extent, 2> extents = {
      {{static_cast<normjit_operand>(table), 2, kWidth, 0, 0}, {NORMJIT_Y, 2, kWidth, 1, kWidth}}};
  for (const int64_t offset : {int64_t{0}, kPage - (2 * kRowBytes)}) {
    auto* const cache = reinterpret_cast<float*>(start + (3 * kPage) + offset);
    std::fill_n(cache, 2 * kWidth, 7);
    kernel.launch(normjit::Launch(std::ssize(indices))
                      .set(normjit::Operand::x, x.data())
                      .set(table, start + kPage + offset)
                      .set(kernel.operand("positions"), indices.data(), 1)
                      .set(kernel.operand("slots"), indices.data(), 1)
                      .set(normjit::Operand::y, cache)
                      .set_extents(extents));
    CHECK(std::count(cache, cache + (2 * kWidth), 0) == 2 * kWidth);
  }
}

TEST_CASE("parts have the same bits on any threads, and where they stream into a cache") {
  constexpr int64_t kTokens = 2800;  // They move more than two thirds of any cache.
  const Op op = parse_op_text(fmt::format(kAttentionParts, 256));
  const Data inputs = random_inputs(op, kTokens);
  const Placement placement{.paging = {.page_size = 16, .heads_first = true}};
  const normjit::Kernel plain = make_kernel(op, {.threads = 1, .schedule = {{"stream", 0}}});
  CHECK(
      same_bits(launch(op, kTokens, inputs, placement), launch(plain, kTokens, inputs, placement)));
}

TEST_CASE("no schedule changes a bit") {
  const std::vector<std::map<std::string, int64_t>> schedules = {
      {{"batch_rows", 1}, {"stage", 2}},
      {{"batch_rows", 1}, {"pipeline", 0}, {"stage", 0}, {"stream", 0}},
      {{"batch_rows", 3}, {"stage", 2}, {"prefetch", 0}},
      {{"batch_rows", 5}, {"pipeline", 0}},
  };
  std::mt19937_64 engine(5);
  for (int count = 0; count < 30; ++count) {
    const Op op = random_op(engine);
    INFO(to_json(op).dump());
    const Data inputs = random_inputs(
        op, 14, {.distribution = count % 3 == 0 ? Distribution::offset : Distribution::normal});
    const Data expected = launch(op, 14, inputs);
    for (const auto& schedule : schedules) {
      CHECK(same_bits(launch(make_kernel(op, {.schedule = schedule}), 14, inputs, {.inner = 7}),
                      expected));
    }
  }
}

TEST_CASE("a row keeps its bits beside rows that are summed twice, wherever it is in a batch") {
  constexpr int64_t kRows = 150;
  for (const int64_t hidden : {40, 300, 1100}) {
    const Op op = make_op(hidden, R"("norm": "layer", "dtype": "f32", "stats": "output")");
    Data inputs = random_inputs(op, kRows, {.parameter_rows = kRows});
    const Data offset = random_inputs(op, kRows, {.distribution = Distribution::offset});
    for (int64_t row = 0; row < kRows; row += 1 + (row % 11)) {
      std::ranges::copy(offset.at(Operand::x).row(row), inputs.at(Operand::x).row(row).begin());
    }
    const Data alone = launch(make_kernel(op, {.schedule = {{"batch_rows", 1}}}), kRows, inputs);
    expect_contract(op, kRows, inputs, alone);
    for (const int64_t batch_rows : {2, 7, 16, 21, 64}) {
      const normjit::Kernel kernel = make_kernel(op, {.schedule = {{"batch_rows", batch_rows}}});
      CHECK(same_bits(launch(kernel, kRows, inputs), alone));
    }
  }
}

TEST_CASE("brief launches give the same bits whether workers are awake or asleep") {
  constexpr int64_t kRows = 32;
  for (const Op& op : {make_op(768, kAddRms), make_op(768, kBackward)}) {
    const Data inputs = random_inputs(op, kRows);
    const Data alone = launch(make_kernel(op, {.threads = 1}), kRows, inputs);
    const normjit::Kernel kernel = make_kernel(op, {.threads = 3});
    for (int launches = 1; launches < 1000; launches *= 3) {
      PlacedLaunch placed(session(), kernel, kRows, inputs);
      for (int count = 0; count < launches; ++count) {
        kernel.launch(placed.args());
      }
      CHECK(same_bits(placed.read_outputs(), alone));
    }
  }
}

TEST_CASE("the thread count changes no bit, forward or backward") {
  for (const Op& op : {make_op(1031, kAddRms), make_op(1031, kBackward)}) {
    constexpr int64_t kRows = 700;
    const Data inputs = random_inputs(op, kRows);
    const Data alone = launch(make_kernel(op, {.threads = 1}), kRows, inputs);
    expect_contract(op, kRows, inputs, alone);
    for (const int threads : {2, 3, 16}) {
      CHECK(same_bits(launch(make_kernel(op, {.threads = threads}), kRows, inputs, {.inner = 7}),
                      alone));
    }
  }
}

TEST_CASE("launches too large for the cache, whose stores stream, give the same bits") {
  for (const Op& op : {make_op(4104, R"("norm": "rms", "dtype": "f64", "residual": true)"),
                       make_op(1028, kBackward), make_op(128, R"("norm": "layer", "dtype": "f64")"),
                       make_op(4224, R"("norm": "rms", "dtype": "bf16", "residual": true,
                                        "quant": {"dtype": "i8", "scale": "group", "keep_y": true})")}) {
    constexpr int64_t kDistinctRows = 5;
    const int64_t rows = (int64_t{17} << 20) / (op.hidden * size_of(op.dtype));
    const Data inputs = random_inputs(op, kDistinctRows);
    const Data few = launch(op, kDistinctRows, inputs);
    const Data many = launch(op, rows, inputs);
    for (const OperandSpec& spec : operands_of(op)) {
      bool same = true;
      for (int64_t row = 0; spec.is_output && !spec.is_column_sum() && row < rows; ++row) {
        same = same && same_bits(many.at(spec.slot).row(row), few.at(spec.slot).row(row));
      }
      CHECK(same);
    }
  }
}

TEST_CASE("a NaN with any payload is still a NaN in bf16") {
  const auto nan = std::bit_cast<float>(0x7FFF'FFFFU);
  const float one = 1;
  const uint16_t bf16_one = 0x3F80;
  uint16_t y = 0;
  for (const char* offset : {"0", "1"}) {
    const Op op = make_op(1, fmt::format(R"("norm": "rms", "dtype": "bf16", "stats": "input",
        "dtypes": {{"weight": "f32"}}, "weight_offset": {})",
                                         offset));
    for (const std::string& arch : device_for(Family::cpu).compatible_archs(target().arch)) {
      const normjit::Kernel kernel(to_json(op).dump(), {.target = "cpu:" + arch});
      for (const uint32_t weight : {0x7FFF'FFFFU, 0xFFFF'FFFFU, 0x7F80'0001U, 0xFFBF'8000U}) {
        y = 0;
        kernel.launch(normjit::Launch(1)
                          .set(normjit::Operand::x, &bf16_one)
                          .set(normjit::Operand::weight, &weight)
                          .set(normjit::Operand::rstd, &one)
                          .set(normjit::Operand::y, &y));
        CHECK_MESSAGE(std::isnan(read_number(DType::bf16, &y)), arch, ": ", weight);
      }
    }
  }
  y = 0;
  make_kernel(make_op(1, R"("norm": "rms", "dtype": "bf16", "weight": false, "stats": "input")"))
      .launch(normjit::Launch(1)
                  .set(normjit::Operand::x, &bf16_one)
                  .set(normjit::Operand::rstd, &nan)
                  .set(normjit::Operand::y, &y));
  CHECK(std::isnan(read_number(DType::bf16, &y)));
}

// With supplied statistics of one, a kernel only converts. Scaling every f16 or bf16 value by a
// factor just off one puts results on ties, beside them, among the subnormals and past the range.
TEST_CASE("every 16-bit value converts to every narrow type exactly as the reference does") {
  constexpr int64_t kCodes = 1 << 16;
  for (const std::string& arch : device_for(Family::cpu).compatible_archs(target().arch)) {
    const std::string target_name = "cpu:" + arch;
    for (const DType from : {DType::f16, DType::bf16}) {
      Data inputs = {{Operand::x, Matrix(1, kCodes)},
                     {Operand::rstd, Matrix(3, 1)},
                     {Operand::q_scale, Matrix({1.0})}};
      for (size_t code = 0; code < kCodes; ++code) {
        inputs[Operand::x].row(0)[code] = read_number(from, &code);
      }
      inputs[Operand::rstd].row(0)[0] = 1;
      inputs[Operand::rstd].row(1)[0] = 1.5;
      inputs[Operand::rstd].row(2)[0] = 1 + 0x1p-11;
      for (const char* to :
           {R"("f16"})", R"("bf16"})", R"("f32"}, "quant": {"dtype": "f8e4m3", "scale": "static"})",
            R"("f32"}, "quant": {"dtype": "f8e5m2", "scale": "static"})",
            R"("f32"}, "quant": {"dtype": "i8", "scale": "static"})"}) {
        const Op op = make_op(
            kCodes,
            fmt::format(
                R"("norm": "rms", "dtype": "{}", "weight": false, "stats": "input", "dtypes": {{"y": {})",
                name_of(from), to));
        const Data outputs =
            launch(normjit::Kernel(to_json(op).dump(), {.target = target_name}), 3, inputs);
        const Verdict verdict = check_contract(op, 3, inputs, outputs);
        CHECK_MESSAGE((verdict.passed() && verdict.matching_share == 1), target_name,
                      to_json(op).dump(), verdict.failure);
      }
    }
  }
}

}  // namespace
}  // namespace nj::testing
