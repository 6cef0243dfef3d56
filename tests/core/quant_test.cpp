// Descriptions with the keys of quant: their canonical form, their operands, and what is refused.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include "runtime/core/op.h"
#include "runtime/core/text.h"
#include "tests/support/recipes.h"

namespace nj::testing {
namespace {

Op with_quant(std::string_view quant, std::string_view more = R"("hidden": 256, "dtype": "bf16")") {
  return parse_op_text(
      fmt::format(R"({{"norm": "rms", "weight": false, {}, "quant": {{{}}}}})", more, quant));
}

std::string operands_text(std::string_view quant) {
  std::vector<std::string> items;
  for (const OperandSpec& spec : operands_of(with_quant(quant))) {
    items.push_back(fmt::format("{}{}@{}:{}[{}]", spec.is_output ? ">" : "", spec.name,
                                index_of(spec.slot), name_of(spec.dtype), spec.width));
  }
  return join(std::vector(items.begin() + 1, items.end()), " ");
}

void expect_refused(std::string_view quant, const char* cause,
                    std::string_view more = R"("hidden": 256, "dtype": "bf16")") {
  INFO(std::string(quant));
  CHECK_THROWS_WITH(with_quant(quant, more), doctest::Contains(cause));
}

// Stored kernels are found by these texts and launched by these slots, so neither may ever change.
TEST_CASE("a quant has one canonical form, which leaves out defaults") {
  const auto canonical = [](std::string_view quant) {
    return to_json(with_quant(quant)).at("quant").dump();
  };
  CHECK(canonical(R"("scale_rule": "rceil", "format": "MXFP8", "scale_layout": "rows")") ==
        R"({"format":"mxfp8"})");
  CHECK(canonical(R"("scale_layout": "128x4", "scale_rule": "even", "format": "mxfp4")") ==
        R"({"format":"mxfp4","scale_rule":"even","scale_layout":"128x4"})");
  CHECK(canonical(R"("dtype": "e4m3", "scale": "group", "scale_rule": "exact")") ==
        R"({"dtype":"f8e4m3","scale":"group"})");
  CHECK(canonical(R"("dtype": "e4m3", "scale": "group", "scale_layout": "packed",
                     "scale_rule": "rceil", "amax_floor": 1e-10)") ==
        R"({"dtype":"f8e4m3","scale":"group","scale_layout":"packed"})");
}

TEST_CASE("the typed form of every quant is its JSON") {
  for (const char* quant : kQuants) {
    const Op op = with_quant(quant);
    CHECK(parse_op_text(op.to_json()) == op);
  }
}

TEST_CASE("each format has its operands") {
  CHECK(operands_text(R"("format": "mxfp8")") == ">q@10:f8e4m3[256] >q_scale@11:e8m0[8]");
  CHECK(operands_text(R"("format": "nvfp4")") ==
        "q_global@23:f32[1] >q@10:u8[128] >q_scale@11:f8e4m3[16]");
  CHECK(operands_text(R"("format": "q8_0")") == ">q@10:u8[272]");
  CHECK(operands_text(R"("format": "q8_k")") == ">q@10:u8[292]");
  CHECK(operands_text(R"("dtype": "i8", "scale": "column", "offset": true, "smooth": true)") ==
        "q_scale@11:f32[256] q_smooth@23:f32[256] q_offset@22:f32[256] >q@10:i8[256]");
  CHECK(operands_text(R"("dtype": "e4m3", "scale": "row", "scale_ub": true)") ==
        "q_scale_ub@23:f32[1] >q@10:f8e4m3[256] >q_scale@11:f32[1]");
}

TEST_CASE("a quant's keys that do not go together are refused") {
  expect_refused(R"("format": "mxfp6")", "mxfp8, mxfp4, nvfp4, q8_0, q8_1, q8_k");
  expect_refused(R"("format": "mxfp8", "dtype": "e4m3")", "quant.dtype cannot stand beside");
  expect_refused(R"("format": "mxfp8", "group": 32)", "quant.group cannot stand beside");
  expect_refused(R"("format": "q8_k")",
                 "hidden (384) must be a multiple of the 256 columns in a block of q8_k",
                 R"("hidden": 384, "dtype": "f32")");
  expect_refused(R"("format": "mxfp8")", "defined in f32 arithmetic",
                 R"("hidden": 32, "dtype": "f64")");
  expect_refused(R"("format": "mxfp8")", "is set by quant",
                 R"("hidden": 32, "dtype": "f32", "dtypes": {"q_scale": "f32"})");
  expect_refused(R"("format": "q8_0", "scale_layout": "128x4")",
                 "only for fp8 groups, MX and nvfp4");
  expect_refused(R"("format": "mxfp8", "scale_layout": "packed")", "only for fp8 groups");
  expect_refused(R"("format": "mxfp8", "scale_rule": "exact")", "cannot be exact");
  expect_refused(R"("format": "nvfp4", "scale_rule": "floor")", "only for MX");
  expect_refused(R"("format": "nvfp4", "amax_floor": 1)", "quant.amax_floor is only for");
  expect_refused(R"("dtype": "f4e2m1", "scale": "row")", "must be one of f8e4m3, f8e5m2, i8");
  expect_refused(R"("dtype": "i8", "scale": "group", "scale_rule": "rceil")",
                 "only for fp8 groups");
  expect_refused(R"("dtype": "i8", "scale": "row", "scale_ub": true)", "only for fp8");
  expect_refused(R"("dtype": "i8", "scale": "row", "offset": true)", "quant.offset is only for");
  expect_refused(R"("dtype": "i8", "scale": "static", "scaling": "ratio")", "exactly amax / qmax");
  expect_refused(R"("dtype": "i8", "scale": "row", "amax_floor": 0)",
                 "give a row of zeros the scale 0");
  expect_refused(R"("dtype": "i8", "scale": "row", "scale_floor": NaN)", "must be from 0 to");
}

}  // namespace
}  // namespace nj::testing
