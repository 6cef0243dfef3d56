// What the kernels do to memory, as the driver double counts it. Both toolchains meet the same
// exact numbers.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include <numeric>

#include "runtime/core/numeric.h"
#include "tests/cuda/support.h"
#include "tests/support/recipes.h"

namespace nj::testing {
namespace {

constexpr int64_t kRows = 19;

struct Case {
  int64_t width;
  const char* members;
  uint64_t barriers_per_block = 0;
  uint64_t reads = 1;  // Of each per-element input.
  const char* target = "cuda";
};

cuda_double::Traffic traffic_at(const void* data) {
  return driver_double()->traffic(reinterpret_cast<uintptr_t>(data));
}

void check_operand(const OperandSpec& spec, const cuda_double::Traffic& traffic, uint64_t reads) {
  INFO(spec.name);
  const auto bytes = static_cast<uint64_t>(kRows * spec.row_bytes());
  if (spec.layout == Layout::element) {
    CHECK(traffic.bytes_read == (spec.is_output ? 0 : reads * bytes));
    const std::map<int, uint64_t>& widths = spec.is_output ? traffic.stores : traffic.loads;
    CHECK(widths.size() == 1);
    CHECK(widths.contains(is_quantized(spec.dtype) ? 8 : 16));
  }
  if (!spec.is_column_sum()) {
    CHECK(traffic.bytes_written == (spec.is_output ? bytes : 0));
  }
}

cuda_double::Counters count_launch(const Op& op, const std::string& toolchain, uint64_t reads,
                                   const char* target = "cuda") {
  const normjit::Kernel kernel = cuda_kernel(op, toolchain, {}, target);
  PlacedLaunch placed(session(), kernel, kRows, random_inputs(op, kRows));
  driver_double()->clear_counters();
  kernel.launch(placed.args());
  for (const OperandSpec& spec : operands_of(op)) {
    const cuda_double::Traffic traffic =
        traffic_at(placed.args().operands[index_of(spec.slot)].data);
    check_operand(spec, traffic, reads);
    // A row's scale takes a sweep more, for which it may be cheaper to make y again.
    if (spec.is_shared() && !op.backward.any() && !op.quant) {
      CHECK(traffic.bytes_read == static_cast<uint64_t>(kRows * spec.row_bytes()));
    }
  }
  return driver_double()->counters();
}

}  // namespace

TEST_CASE("each row is read once and written once, with at most one barrier a reduction") {
  if (driver_double() == nullptr) {
    return;
  }
  const std::vector<Case> cases = {
      {.width = 128, .members = R"("norm": "rms", "dtype": "bf16")"},
      {.width = 896, .members = R"("norm": "layer", "dtype": "f16", "gate": "before")"},
      {.width = 2880, .members = R"("norm": "layer", "dtype": "f32")", .barriers_per_block = 1},
      {.width = 4096,
       .members = R"("norm": "rms", "dtype": "bf16", "residual": true)",
       .barriers_per_block = 1},
      {.width = 7168,
       .members =
           R"("norm": "rms", "dtype": "bf16", "quant": {"dtype": "f8e4m3", "scale": "group"})",
       .barriers_per_block = 1},
      {.width = 12288,
       .members = R"("norm": "layer", "dtype": "bf16", "quant": {"dtype": "i8", "scale": "row"})",
       .barriers_per_block = 2},
      {.width = 2304, .members = kSandwich, .barriers_per_block = 2},
      {.width = 5120, .members = kSandwich, .barriers_per_block = 2},
      {.width = 3072, .members = kModulation, .barriers_per_block = 1},
      {.width = 5120, .members = kModulation, .barriers_per_block = 1},
      {.width = 5120, .members = kThreeLiveValues, .barriers_per_block = 1},
      {.width = 100'000,
       .members = R"("norm": "layer", "dtype": "bf16", "residual": true)",
       .barriers_per_block = 1},
      // This one does not fit in a block, and sm_80 has no clusters.
      {.width = 60'000,
       .members = R"("norm": "rms", "dtype": "f32")",
       .barriers_per_block = 1,
       .reads = 2,
       .target = "cuda:sm_80"},
  };
  for (const Case& each : cases) {
    for (const std::string& toolchain : cuda_toolchains()) {
      INFO(toolchain, " ", each.width);
      const cuda_double::Counters counters =
          count_launch(make_op(each.width, each.members), toolchain, each.reads, each.target);
      CHECK(counters.launches == 1);
      CHECK(counters.barriers == counters.blocks * each.barriers_per_block);
      CHECK(counters.local_bytes == 0);
    }
  }
}

TEST_CASE("a cluster reads a row of half a million elements once") {
  if (driver_double() == nullptr) {
    return;
  }
  const Op op = make_op(524'288, R"("norm": "rms", "dtype": "bf16")");
  const Data inputs = random_inputs(op, 1);
  for (const std::string& toolchain : cuda_toolchains()) {
    const normjit::Kernel kernel = cuda_kernel(op, toolchain);
    PlacedLaunch placed(session(), kernel, 1, inputs);
    driver_double()->clear_counters();
    kernel.launch(placed.args());
    CHECK(traffic_at(placed.args().operands[index_of(Operand::x)].data).bytes_read == 2 * 524'288);
    CHECK(driver_double()->counters().blocks == 8);
    expect_contract(op, 1, inputs, placed.read_outputs());
  }
}

TEST_CASE("odd and unaligned rows move 16 bytes at a time but for their edges") {
  if (driver_double() == nullptr) {
    return;
  }
  const auto check = [](const Op& op, const std::string& toolchain, const char* target) {
    INFO(toolchain, " ", std::string(target), " ", to_json(op).dump());
    const normjit::Kernel kernel = cuda_kernel(op, toolchain, {}, target);
    const Data inputs = random_inputs(op, kRows);
    Placement placement = misaligned(op);
    placement.row_gap = op.hidden % 2 == 0 ? 1 : 0;  // So that rows have every alignment.
    PlacedLaunch placed(session(), kernel, kRows, inputs, placement);
    driver_double()->clear_counters();
    kernel.launch(placed.args());
    for (const OperandSpec& spec : operands_of(op)) {
      INFO(spec.name);
      auto traffic = traffic_at(placed.args().operands[index_of(spec.slot)].data);
      if (spec.is_wide()) {
        CHECK(traffic.bytes_read + traffic.bytes_written == kRows * spec.row_bytes());
        const uint64_t vectors = (spec.is_output ? traffic.stores : traffic.loads)[16];
        CHECK(16 * vectors > kRows * (spec.row_bytes() - 32));
      }
    }
    CHECK(same_bits(placed.read_outputs(), launch(kernel, kRows, inputs)));
  };
  const char* const plain = R"("norm": "rms", "dtype": "bf16", "residual": true)";
  for (const std::string& toolchain : cuda_toolchains()) {
    check(make_op(4097, plain), toolchain, "cuda");
    check(make_op(4096, R"("norm": "rms", "dtype": "bf16", "quant": {"format": "mxfp4"})"),
          toolchain, "cuda");
  }
  for (const int64_t width : {128, 1002, 4100}) {
    check(make_op(width, plain), quick_toolchain(), "cuda");
  }
  check(make_op(1001, R"("norm": "layer", "dtype": "f32")"), quick_toolchain(), "cuda:sm_75");
}

TEST_CASE("every kind of quant reads each row once, and writes each byte of its outputs once") {
  if (driver_double() == nullptr) {
    return;
  }
  for (const char* quant : kQuants) {
    const Op op = make_op(
        4096,
        fmt::format(R"("norm": "rms", "dtype": "bf16", "residual": true, "quant": {{{}}})", quant));
    for (const std::string& toolchain : cuda_toolchains()) {
      INFO(toolchain, " ", std::string(quant));
      const normjit::Kernel kernel = cuda_kernel(op, toolchain);
      PlacedLaunch placed(session(), kernel, kRows, random_inputs(op, kRows));
      driver_double()->clear_counters();
      kernel.launch(placed.args());
      for (const OperandSpec& spec : operands_of(op)) {
        INFO(spec.name);
        const auto traffic = traffic_at(placed.args().operands[index_of(spec.slot)].data);
        const int64_t padding = spec.addressing == Addressing::tiles ? 128 : 4;
        const int64_t rows = spec.is_arranged() ? round_up(kRows, padding) : kRows;
        if (spec.is_output || spec.is_matrix()) {
          CHECK((spec.is_output ? traffic.bytes_written : traffic.bytes_read) ==
                static_cast<uint64_t>(rows * spec.row_bytes()));
        }
      }
      CHECK(driver_double()->counters().launches == 1);
      CHECK(driver_double()->counters().local_bytes == 0);
    }
  }
}

TEST_CASE("the parts of attention are one launch, of 16-byte accesses and with no barrier") {
  if (driver_double() == nullptr) {
    return;
  }
  for (const int64_t head : {32, 64, 80, 96, 128, 256, 512}) {
    const Op op = parse_op_text(fmt::format(kAttentionParts, head));
    Data inputs = random_inputs(op, kRows);
    const std::span<double> slots = inputs[slot_of(op, "slots")].elements();
    std::iota(slots.begin(), slots.end(), 0);
    for (const std::string& toolchain : cuda_toolchains()) {
      INFO(toolchain, " ", head);
      const normjit::Kernel kernel = cuda_kernel(op, toolchain);
      PlacedLaunch placed(session(), kernel, kRows, inputs, {.paging = {.page_size = 16}});
      driver_double()->clear_counters();
      kernel.launch(placed.args());
      for (OperandSpec spec : operands_of(op)) {
        spec.width *= spec.inner;
        check_operand(spec, traffic_at(placed.args().operands[index_of(spec.slot)].data), 1);
      }
      const cuda_double::Counters counters = driver_double()->counters();
      CHECK(counters.launches == 1);
      CHECK(counters.barriers == 0);
      CHECK(counters.local_bytes == 0);
    }
  }
}

TEST_CASE("backward reads each row once, and its two reductions share a barrier") {
  if (driver_double() == nullptr) {
    return;
  }
  for (const int64_t width : {4096, 12288}) {
    const Op op = make_op(width, R"("norm": "layer", "dtype": "bf16", "bias": true,
                                    "backward": ["x", "weight", "bias"])");
    for (const std::string& toolchain : cuda_toolchains()) {
      INFO(toolchain, " ", width);
      const cuda_double::Counters counters = count_launch(op, toolchain, 1);
      // Each block has one row here, and each block of the second kernel has one barrier too.
      CHECK(counters.launches == 2);
      CHECK(counters.barriers == counters.blocks);
    }
  }
}

}  // namespace nj::testing
