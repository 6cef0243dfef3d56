// `emit --stage header`, called from a kernel that only copies.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include "runtime/cache/compiler_client.h"
#include "runtime/core/numeric.h"
#include "runtime/core/text.h"
#include "tests/ascend/rig.h"
#include "tests/support/target.h"

namespace nj::testing {
namespace {

constexpr const char* kCaller = R"(
using namespace AscendC;

// Rows that are dense in global memory, and `pitch` apart in the Unified Buffer.
template <typename T>
struct Rows {
  LocalTensor<T> local;
  __gm__ T* data;
  uint32_t count, width, pitch;

  template <TPosition kPosition>
  void take(TPipe& pipe) {
    TBuf<kPosition> buffer;
    pipe.InitBuffer(buffer, count * pitch * sizeof(T));
    local = buffer.template Get<T>();
  }

  void copy(bool is_output) const {
    const uint32_t bytes = width * sizeof(T);
    for (uint32_t row = 0; row < count; ++row) {
      GlobalTensor<T> global;
      global.SetGlobalBuffer(data + row * width);
      const LocalTensor<T> part = local[row * pitch];
      if (bytes % 32 == 0) {
        is_output ? DataCopy(global, part, width) : DataCopy(part, global, width);
      } else {
        is_output ? DataCopyPad(global, part, {1, bytes, 0, 0, 0})
                  : DataCopyPad(part, global, {1, bytes, 0, 0, 0}, {});
      }
    }
  }
};
)";

constexpr const char* kEntry = R"(
extern "C" __global__ __aicore__ void normjit_kernel({parameters}int64_t, int64_t, float eps) {{
  KERNEL_TASK_TYPE_DEFAULT({task_type});
  if (GetBlockIdx() > 0) return;
  TPipe pipe;
  TBuf<TPosition::VECCALC> temporary;
  pipe.InitBuffer(temporary, normjit::kTemporaryBytes);
  {before}
  SetFlag<HardEvent::MTE2_V>(0);
  WaitFlag<HardEvent::MTE2_V>(0);
  normjit::apply({arguments}temporary.Get<uint8_t>(), {rows}, eps);
  SetFlag<HardEvent::V_MTE3>(0);
  WaitFlag<HardEvent::V_MTE3>(0);
  {after}
}}
)";

std::string header_of(const std::string& op, const std::string& target, Settings schedule = {}) {
  return emit(
      {.op = parse_op_text(op), .target = parse_target(target), .schedule = std::move(schedule)},
      "header");
}

// What including it would give.
std::string pasted(std::string header) {
  const std::string once = "#pragma once";
  return header.erase(header.find(once), once.size());
}

std::string caller_of(const Rig& rig) {
  const std::map<DType, std::string> types{{DType::f16, "half"},
                                           {DType::bf16, "bfloat16_t"},
                                           {DType::f32, "float"},
                                           {DType::i8, "int8_t"}};
  std::string parameters;
  std::string before;
  std::string arguments;
  std::string after;
  for (const OperandSpec& spec : operands_of(rig.op)) {
    const int64_t width = spec.is_wide() ? spec.width : rig.rows * spec.width;
    parameters += fmt::format("GM_ADDR {}_data, int64_t, int64_t, ", spec.name);
    before += fmt::format(
        "Rows<{1}> {0}{{{{}}, (__gm__ {1}*){0}_data, {2}, {3}, {4}}};\n"
        "{0}.take<TPosition::{5}>(pipe);\n",
        spec.name, types.at(spec.dtype), spec.is_per_element() ? rig.rows : 1, width,
        round_up(width, 32 / size_of(spec.dtype)), spec.is_output ? "VECOUT" : "VECIN");
    (spec.is_output ? after : before) += fmt::format("{}.copy({});\n", spec.name, spec.is_output);
    arguments += spec.name + ".local, ";
  }
  return kCaller + fmt::format(fmt::runtime(kEntry), fmt::arg("parameters", parameters),
                               fmt::arg("task_type", rig.chip == "910b" ? "KERNEL_TYPE_AIV_ONLY"
                                                                        : "KERNEL_TYPE_AICORE"),
                               fmt::arg("before", before), fmt::arg("arguments", arguments),
                               fmt::arg("rows", rig.rows), fmt::arg("after", after));
}

// The function must give the bits of the kernel, which meets the contract.
void check_header(const Setup& setup, int64_t bytes, const char* batch) {
  INFO(setup.op);
  const std::string header = header_of(setup.op, "ascend:" + setup.chip, {{"buffer_bytes", bytes}});
  check_mentions(header, batch);
  const std::string size = "kTemporaryBytes = ";
  CHECK(std::stoll(header.substr(header.find(size) + size.size())) <= bytes);
  Rig rig(setup);
  CHECK(same_bits(rig.run_source(pasted(header) + caller_of(rig)), Rig(setup).run()));
}

TEST_CASE("a header's function gives the bits of the kernel") {
  const std::string add_rms_norm = R"({"norm": "rms", "hidden": 128, "dtype": "f16",
      "residual": true, "rounding": "before_weight", "stats": "output"})";
  check_header({.op = add_rms_norm, .rows = 13}, 4096, "batch:   2 rows");
  check_header({.chip = "310p", .op = add_rms_norm, .rows = 16}, 65536, " rows\n");
  check_header({.op = R"({"norm": "layer", "hidden": 33, "dtype": "bf16", "stats": "input",
                    "dtypes": {"x": "f32"}, "quant": {"dtype": "i8", "scale": "row"}})",
                .rows = 21},
               4096, " rows\n");
  check_header({.op = R"({"norm": "rms", "hidden": 1152, "dtype": "f32",
                    "quant": {"dtype": "i8", "scale": "group", "group": 128, "keep_y": true}})",
                .rows = 3},
               4096, "chunks of");
}

TEST_CASE("two headers live in one kernel") {
  const std::string other =
      header_of(R"({"norm": "l2", "hidden": 64, "dtype": "f32"})", "ascend:910b");
  const Setup setup{.op = R"({"norm": "rms", "hidden": 16, "dtype": "f32"})", .rows = 2};
  Rig rig(setup);
  const std::string source = "#define NORMJIT_NAMESPACE other\n" + pasted(other) +
                             pasted(header_of(setup.op, "ascend:910b")) +
                             "static_assert(other::kWidth == 64);" + caller_of(rig);
  CHECK(same_bits(rig.run_source(source), Rig(setup).run()));
}

TEST_CASE("a header names its operands, and says what it cannot be") {
  const std::string op = R"({"norm": "rms", "hidden": 100, "dtype": "f16"})";
  const std::string header = header_of(op, "ascend:910b");
  check_mentions(header, "// operands: in0 = x, in1 = weight, out2 = y");
  check_mentions(header, "in0: [rows, 112], of which 100 columns are used");

  const auto refusal = [](const std::string& text, const char* target = "ascend:910b") {
    return failure_of([&] { header_of(text, target); });
  };
  check_mentions(refusal(op, "cuda:sm_90"), "only Ascend has the stage header");
  check_mentions(refusal(R"({"norm": "rms", "hidden": 64, "dtype": "f16", "backward": ["x"]})"),
                 "a header is for a forward op");
  check_mentions(
      refusal(R"({"hidden": 64, "dtype": "f16", "steps": [{"store": "y", "at": "slots"}]})"),
      "tables and caches are not local");
}

}  // namespace
}  // namespace nj::testing
