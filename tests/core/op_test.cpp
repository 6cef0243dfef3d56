#include "runtime/core/op.h"

#include <doctest/doctest.h>

#include "normjit/op.hpp"
#include "runtime/core/error.h"
#include "runtime/core/request.h"
#include "tests/support/random_op.h"

namespace nj {
namespace {

std::string canonical(std::string_view text) {
  return to_json(parse_op_text(text)).dump();
}

std::string rms_with(std::string_view members) {
  return fmt::format(R"({{"norm": "rms", "hidden": 128, "dtype": "bf16", {}}})", members);
}

void expect_rejected(const std::string& text, std::string_view cause) {
  INFO(text.substr(0, 200));
  try {
    parse_op_text(text);
    FAIL_CHECK("it was accepted");
  } catch (const Error& error) {
    const std::string message = error.what();
    CHECK(error.status() == NORMJIT_INVALID_ARGUMENT);
    CHECK_MESSAGE(message.find(cause) != std::string::npos, message);
  }
}

std::string key_for(const std::string& text) {
  return key_of({.op = parse_op_text(text), .target = parse_target("cpu:x86-64-v3")});
}

std::string operands_text(const std::string& text) {
  std::string list;
  for (const OperandSpec& spec : operands_of(parse_op_text(text))) {
    list += fmt::format("{}{}:{} ", spec.is_output ? ">" : "", spec.name, name_of(spec.dtype));
  }
  return list;
}

TEST_CASE("every spelling of an op has one canonical form") {
  for (
      const char* text : {
          R"({"dtype": "bfloat16", "hidden": 4096.0, "norm": "RMS"})",
          R"({"norm": "rms", "hidden": 4.096e3, "dtype": "torch.bfloat16", "eps": 1e-05})",
          R"({"norm": "rms", "hidden": 4096, "dtype": "BF16", "weight": true, "quant": null})",
          R"({"norm": "rms", "hidden": 4096, "dtype": "bf16", "dtypes": {"y": "bf16", "rstd": "f32"}})",
          "\xEF\xBB\xBF{\r\n\t\"norm\": \"rms\", \"hidden\": 4096, \"dtype\": \"bf16\"\r\n}\r\n",
      }) {
    CHECK(canonical(text) == R"({"norm":"rms","hidden":4096,"dtype":"bf16"})");
  }
}

TEST_CASE("the canonical form of any op reads back as itself") {
  std::mt19937_64 engine(7);
  for (int count = 0; count < 500; ++count) {
    const Op op = testing::random_op(engine);
    const std::string text = to_json(op).dump();
    CHECK(canonical(text) == text);
    CHECK(operands_of(parse_op_text(text)) == operands_of(op));
  }
}

// Bundles are found by these keys, so they must never change.
TEST_CASE("keys are stable, and ignore eps") {
  CHECK(key_for(rms_with(R"("eps": 0.5)")) == "081fc075b36930740312e60c0bcf90f9");
  CHECK(key_for(rms_with(R"("eps": 0)")) == "081fc075b36930740312e60c0bcf90f9");
  CHECK(key_for(rms_with(R"("x_scale": 0.22, "residual": true, "dtypes": {"weight": "f32"},
                            "quant": {"scale": "group", "group": 64, "dtype": "int8"})")) ==
        "764fbffdc290b05e4c27c81f530b14ca");
}

TEST_CASE("the C++ struct describes the same op as the JSON keys do") {
  const normjit::Op op{
      .norm = normjit::Norm::layer,
      .hidden = 128,
      .dtype = normjit::DType::f16,
      .dtypes = {{"residual", normjit::DType::f32}},
      .eps = 1e-12,
      .bias = true,
      .residual = true,
      .pre_bias = true,
      .x_scale = 0.22,
      .weight_offset = 1,
      .gate = normjit::Gate::after,
      .rounding = normjit::Rounding::before_weight,
      .sum_rounding = normjit::SumRounding::input,
      .offset_rounding = normjit::OffsetRounding::stored,
      .stats = normjit::Stats::output,
      .quant = normjit::Quant{.scale = normjit::QuantScale::fixed, .keep_y = true}};
  CHECK(canonical(op.to_json()) == canonical(R"({
      "norm": "layer", "hidden": 128, "dtype": "f16", "dtypes": {"residual": "f32"}, "eps": 1e-12,
      "bias": true, "residual": true, "pre_bias": true, "x_scale": 0.22, "weight_offset": 1,
      "gate": "after", "rounding": "before_weight", "sum_rounding": "input",
      "offset_rounding": "stored", "stats": "output",
      "quant": {"dtype": "f8e4m3", "scale": "static", "keep_y": true}})"));
  const normjit::Op backward{
      .hidden = 128, .dtype = normjit::DType::bf16, .backward = {.weight = true}};
  CHECK(canonical(backward.to_json()) == canonical(rms_with(R"("backward": ["weight"])")));
}

TEST_CASE("operands take the types that the manual gives them") {
  CHECK(operands_text(
            rms_with(R"("residual": true, "stats": "output", "dtypes": {"residual": "f32"})")) ==
        "x:bf16 residual:f32 weight:bf16 >y:bf16 >sum:f32 >rstd:f32 ");
  CHECK(operands_text(rms_with(R"("dtypes": {"weight": "f64"}, "backward": ["x", "weight"])")) ==
        "dy:bf16 x:bf16 weight:f64 rstd:f64 >dx:bf16 >dweight:f64 ");
  CHECK(operands_text(rms_with(R"("quant": {"dtype": "i8", "scale": "row"})")) ==
        "x:bf16 weight:bf16 >q:i8 >q_scale:f32 ");
  CHECK(operands_text(rms_with(R"("stats": "partial", "residual": true)")) ==
        "x:bf16 residual:bf16 >rstd:f32 ");
}

TEST_CASE("a bad description is refused with its cause") {
  expect_rejected("", "not valid JSON");
  expect_rejected("[1]", "must be an object");
  expect_rejected("{\n  \"norm\": 'rms'}", "line 2, column 11");
  expect_rejected(std::string("{\0}\0", 4), "UTF-16");
  expect_rejected(std::string(100'000, '['), "nested more than 64 deep");
  expect_rejected(R"({"norm": "rms", "dtype": "f32"})", "\"hidden\" is required");
  expect_rejected(R"({"norm": "batch", "hidden": 1, "dtype": "f32"})", "one of rms, layer, l2");
  expect_rejected(R"({"norm": "rms", "hidden": 1, "dtype": "f128"})", "\"f128\"");
  expect_rejected(R"({"norm": "rms", "hidden": 1, "dtype": "i8"})", "use quant");
  expect_rejected(R"({"norm": "rms", "hidden": 1, "dtype": "f8"})", "f64, c64, c128, not");
  expect_rejected(rms_with(R"("quant": {"dtype": "f8", "scale": "row"})"),
                  "one of f8e4m3, f8e5m2, i8, not");
  expect_rejected(R"({"norm": "layer", "hidden": 1, "dtype": "c64"})", "complex");
  for (const char* hidden : {"0", "16777217", "1.5", "\"4096\"", "1e300", "NaN"}) {
    expect_rejected(fmt::format(R"({{"norm": "rms", "hidden": {}, "dtype": "f32"}})", hidden),
                    "hidden must be a whole number from 1 to 16777216");
  }
  expect_rejected(rms_with(R"("hidden": 64)"), "given twice");
  expect_rejected(rms_with(R"("residul": true)"), "did you mean \"residual\"");
  expect_rejected(rms_with(R"("hidden_size": 1)"), "did you mean \"hidden\"");
  expect_rejected(rms_with(R"("dtypes": {"wieght": "f32"})"), "did you mean \"weight\"");
  expect_rejected(rms_with(R"("bias": 1)"), "bias must be true or false");
  expect_rejected(rms_with(R"("eps": -1)"), "eps must be zero or more");
  expect_rejected(rms_with(R"("eps": Infinity)"), "eps must be finite");
  expect_rejected(rms_with(R"("x_scale": 1e60)"), "too large for f32");
  expect_rejected(rms_with(R"("weight": false, "weight_offset": 1)"), "needs a weight");
  expect_rejected(rms_with(R"("backward": [])"), "at least one");
  expect_rejected(rms_with(R"("backward": ["bias"])"),
                  "gradient of \"bias\", but the op's inputs are x, weight");
  expect_rejected(rms_with(R"("backward": ["x"], "quant": {"dtype": "i8", "scale": "row"})"),
                  "quant cannot be combined");
  expect_rejected(rms_with(R"("quant": {"dtype": "i8"})"), R"("quant.scale" is required)");
  expect_rejected(
      rms_with(R"("quant": {"dtype": "i8", "scale": "row"}, "dtypes": {"q_scale": "f16"})"),
      "cannot be f16");
  expect_rejected(rms_with(R"("quant": {"dtype": "i8", "scale": "group", "group": 32})"),
                  "64 or 128");
}

}  // namespace
}  // namespace nj
