// Descriptions with steps: their canonical form, their operands, and what is refused.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include "compiler/ops/lower.h"
#include "compiler/targets/backend.h"
#include "runtime/core/request.h"
#include "runtime/core/short_form.h"
#include "runtime/core/text.h"
#include "tests/support/contains.h"
#include "tests/support/random_chain.h"
#include "tests/support/random_op.h"
#include "tests/support/recipes.h"

namespace nj::testing {
namespace {

Op with_members(std::string_view members) {
  return parse_op_text(fmt::format(R"({{"hidden": 128, {}}})", members));
}

Op chain(std::string_view steps, std::string_view more = "") {
  return with_members(fmt::format(R"("dtype": "bf16", "steps": [{}]{})", steps, more));
}

void expect_refused(std::string_view steps, const char* cause, std::string_view more = "") {
  INFO(std::string(steps));
  CHECK_THROWS_WITH(chain(steps, more), doctest::Contains(cause));
}

std::string repeated(int count, fmt::format_string<int> pattern) {
  std::string steps;
  for (int index = 0; index < count; ++index) {
    steps += fmt::format(pattern, int{index}) + ", ";
  }
  return steps + R"({"store": "y"})";
}

std::string operands_text(const Op& op) {
  std::vector<std::string> items;
  for (const OperandSpec& spec : operands_of(op)) {
    items.push_back(fmt::format("{}{}@{}:{}[{}]", spec.is_output ? ">" : "", spec.name,
                                index_of(spec.slot), name_of(spec.dtype), spec.width));
  }
  return join(items, " ");
}

// Stored kernels are found by these texts and launched by these slots, so neither may ever change.
TEST_CASE("a chain has one canonical form, which leaves out defaults") {
  const Op op = chain(R"({"eps": 1e-6, "norm": "RMS", "over": 128}, {"mul": 2},
                         {"per": "element", "add": "b", "offset": 0, "through": null},
                         {"round": "torch.float16"}, {"store": "s"}, {"act": "gelu_tanh"},
                         {"quant": {"scale": "row", "dtype": "int8", "group": 64}, "to": "q"})",
                      R"(, "dtypes": {"s": "f32", "b": "bf16", "x": "f16"}, "norm": null)");
  CHECK(to_code_json(op).dump() ==
        R"({"hidden":128,"dtype":"bf16","dtypes":{"x":"f16","s":"f32"},"steps":[{"norm":"rms"},)"
        R"({"mul":2},{"add":"b"},{"round":"f16"},{"store":"s"},{"act":"gelu_tanh"},)"
        R"({"quant":{"dtype":"i8","scale":"row"}}]})");
  CHECK(contains(to_json(op).dump(), R"({"norm":"rms","eps":)"));
}

TEST_CASE("a fixed name keeps its slot, and any other takes the last that is free") {
  CHECK(operands_text(with_members(kSandwich)) ==
        "x@0:bf16[128] post_weight@23:bf16[128] residual@1:bf16[128] weight@4:bf16[128] "
        ">sum@7:bf16[128] >y@6:bf16[128]");
  CHECK(operands_text(chain(R"({"store": "s"}, {"mul": "t", "per": "row"}, {"store": "y"})",
                            R"(, "dtypes": {"s": "f32", "t": "f16"}, "backward": ["t", "x"])")) ==
        "x@0:bf16[128] ds@23:f32[128] t@22:f16[1] dy@12:bf16[128] >dx@14:bf16[128] >dt@21:f16[1]");
  CHECK(operands_text(
            chain(R"({"quant": {"dtype": "i8", "scale": "group", "group": 64}, "to": "k"})")) ==
        "x@0:bf16[128] >k@23:i8[128] >k_scale@22:f32[2]");
}

TEST_CASE("rotations, indices and parts have one canonical form, and their slots") {
  const Op op = parse_op_text(R"({"parts": [
      {"steps": [{"width": 64, "rope": "NeoX", "section_order": "chunked"}, {"store": "q"}],
       "inner": 8, "hidden": 64, "from": "x"},
      {"from": "v", "hidden": 32, "steps": [{"at": "slots", "store": "cache"}]}],
      "dtype": "bf16", "dtypes": {"slots": "int32", "positions": "i64"}})");
  CHECK(to_code_json(op).dump() ==
        R"({"dtype":"bf16","dtypes":{"slots":"i32"},"parts":[)"
        R"({"hidden":64,"steps":[{"rope":"neox"},{"store":"q"}]},)"
        R"({"from":"v","hidden":32,"steps":[{"store":"cache","at":"slots"}]}]})");
  CHECK(parse_op_text(op.to_json()) == op);
  CHECK(operands_text(op) ==
        "x@0:bf16[64] cos_sin@23:bf16[64] positions@22:i64[1] v@21:bf16[32] "
        "slots@20:i32[1] >q@10:bf16[64] >cache@19:bf16[32]");
}

TEST_CASE("an unknown step is named, whatever the order of its keys") {
  expect_refused(R"({"per": "column", "mull": "w"})", R"(step 1: "mull" is not a step)");
  expect_refused(R"({"store": null})", "step 1: store cannot be null");
  expect_refused(R"({"eps": 1})", "step 1: it names no step");
}

TEST_CASE("a wrong rotation or index is refused") {
  const auto before_store = [](const char* steps) {
    return std::string(steps) + R"(, {"store": "y"})";
  };
  expect_refused(before_store(R"({"rope": "neox", "width": 63})"), "step 1: width must be an even");
  expect_refused(before_store(R"({"rope": "neox", "width": 130})"), "from 2 to hidden (128)");
  expect_refused(before_store(R"({"rope": "neox", "sections": [32, 32]})"),
                 "three counts of pairs");
  expect_refused(before_store(R"({"rope": "neox", "sections": [32, 32, 32]})"), "add up to 96");
  expect_refused(before_store(R"({"rope": "neox", "section_order": "interleaved"})"),
                 "needs sections");
  expect_refused(before_store(R"({"rope": "neox"}, {"rope": "neox", "width": 64})"),
                 R"(step 2: "cos_sin" has rows of 64 here, but of 128 before)");
  expect_refused(before_store(R"({"add": "positions"}, {"rope": "neox"})"), "needs the name");
  expect_refused(R"({"rope": "neox", "width": 40}, {"quant": {"format": "mxfp8"}})",
                 "a multiple of 16");
  expect_refused(R"({"store": "y", "at": "slots"})", "at has no gradient",
                 R"(, "backward": ["x"])");
  expect_refused(R"({"store": "y", "at": "slots"})", "must be i32 or i64",
                 R"(, "dtypes": {"slots": "f32"})");
  expect_refused(R"({"store": "y", "at": "a b"})", "is not a name");
  expect_refused(before_store(R"({"rope": "neox"})"), "the op's inputs are x",
                 R"(, "backward": ["cos_sin"])");
  CHECK_THROWS_WITH(
      parse_op_text(R"({"hidden": 2048, "dtype": "f32", "steps": [{"rope": "neox"}]})"),
      doctest::Contains("at most 1024 columns"));
}

TEST_CASE("a wrong part is named by its position") {
  const auto expect_second_refused = [](const char* part, const char* cause,
                                        const char* more = "") {
    const std::string text = fmt::format(R"({{"dtype": "f32"{}, "parts": [
        {{"hidden": 8, "inner": 2, "steps": [{{"mul": "w", "per": "column"}}, {{"store": "y"}}]}}, {{{}}}]}})",
                                         more, part);
    CHECK_THROWS_WITH(parse_op_text(text), doctest::Contains(cause));
  };
  expect_second_refused(R"("from": "k", "hidden": 8, "steps": [{"store": "y"}])",
                        R"(part 2: step 1: "y" is stored twice)");
  expect_second_refused(R"("hidden": 8, "steps": [{"store": "z"}])",
                        R"(part 2: "x" has 1 inner rows here)");
  expect_second_refused(R"("from": "k", "steps": [{"store": "z"}])",
                        R"(part 2: the key "hidden" is required)");
  expect_second_refused(R"("from": "k", "hidden": 8, "steps": [{"act": "silu"}])",
                        "part 2: step 1: the chain ends");
  const char* shares_weight =
      R"("from": "k", "hidden": 8, "steps": [{"mul": "w", "per": "column"}, {"store": "z"}])";
  expect_second_refused(shares_weight, "which several parts read", R"(, "backward": ["w"])");
  expect_second_refused(shares_weight, "hidden cannot stand beside parts", R"(, "hidden": 8)");
}

TEST_CASE("the typed form is the JSON") {
  namespace step = normjit::step;
  const normjit::Op typed{
      .hidden = 128,
      .dtype = DType::bf16,
      .backward = {.x = true, .others = {"post_weight"}},
      .steps = {step::Norm{.eps = 1e-6},
                step::Mul{.operand = "post_weight", .per = Per::column, .offset = 1},
                step::Round{DType::bf16}, step::Add{"residual"}, step::Round{DType::bf16},
                step::Store{"sum"}, step::Norm{.eps = 1e-6},
                step::Mul{.operand = "weight", .per = Per::column, .offset = 1}, step::Store{"y"}}};
  CHECK(parse_op_text(typed.to_json()) ==
        with_members(kSandwich + std::string(R"(, "backward": ["post_weight", "x"])")));

  normjit::Op mixed = typed;
  mixed.residual = true;
  CHECK_THROWS_WITH(parse_op_text(mixed.to_json()),
                    doctest::Contains("residual belongs to the short"));
}

TEST_CASE("any chain survives its canonical form") {
  std::mt19937_64 engine(5);
  for (int count = 0; count < 300; ++count) {
    const Op op = random_chain(engine);
    const Json canonical = to_json(op);
    INFO(canonical.dump());
    CHECK(to_json(parse_op(canonical)) == canonical);
    CHECK(to_json(parse_op_text(op.to_json())) == canonical);
  }
}

TEST_CASE("a forward short form and its steps are one program") {
  std::mt19937_64 engine(6);
  for (int count = 0; count < 300; ++count) {
    const Op op = random_op(engine);
    INFO(to_json(op).dump());
    const Op steps = parse_op(to_json(in_steps(op)));
    if (op.backward.any()) {
      continue;
    }
    const ops::Pass of_keys = ops::lower(op).back();
    const ops::Pass of_steps = ops::lower(steps).back();
    CHECK(std::ranges::is_permutation(of_keys.operands, of_steps.operands));
    CHECK(std::ranges::equal(
        of_keys.program.nodes, of_steps.program.nodes, [&](ir::Node a, const ir::Node& b) {
          const bool agree =
              !has_operand(a) || of_keys.operands[a.operand] == of_steps.operands[b.operand];
          a.operand = b.operand;
          return agree && a == b;
        }));
  }
}

TEST_CASE("an error names its step, and says what is wrong") {
  expect_refused(
      R"({"norm": "rms"}, {"twist": "neox"})",
      R"(step 2: "twist" is not a step; the steps are norm, add, mul, act, round, store, quant, rope)");
  expect_refused(R"({"norm": "rms"}, "store")", "step 2: a step, such as");
  expect_refused("{}", "step 1: it names no step");
  expect_refused(R"({"add": "a", "mul": "b"})", "step 1: add and mul are two steps");
  expect_refused(R"({"mul": "w", "ofset": 1})", R"(did you mean "offset")");
  expect_refused(R"({"mul": "w", "per": "head"})", "step 1: per must be one of element, column");
  expect_refused(R"({"act": "relu"})", "step 1: act must be one of silu, sigmoid, gelu_tanh");
  expect_refused(R"({"add": true})", "step 1: add must be the name of an input, or a number");
  expect_refused(R"({"add": 1, "per": "row"}, {"store": "y"})", "step 1: per, offset");
  expect_refused(R"({"mul": 1e60}, {"store": "y"})", "step 1: its number is 1e+60");
  expect_refused(R"({"norm": "rms", "eps": -1}, {"store": "y"})",
                 "step 1: eps must be zero or more");
  expect_refused(R"({"norm": "rms", "over": 129}, {"store": "y"})", "step 1: over must be");
  expect_refused(R"({"round": "i8"}, {"store": "y"})", "step 1: v cannot be rounded to i8");

  expect_refused(R"({"add": "r"}, {"store": "r"})",
                 R"(step 2: "r" is used as both an input and an output)");
  expect_refused(R"({"store": "s"}, {"add": "s"}, {"store": "y"})",
                 R"(step 2: "s" is used as both)");
  expect_refused(R"({"store": "x"})", R"(step 1: "x" is used as both)");
  expect_refused(R"({"store": "y"}, {"store": "y"})", R"(step 2: "y" is stored twice)");
  expect_refused(R"({"mul": "w", "per": "column"}, {"add": "w"}, {"store": "y"})",
                 R"(step 2: "w" is per element here, but per column before)");
  expect_refused(R"({"mul": "q_scale"}, {"quant": {"dtype": "i8", "scale": "row"}})",
                 R"(step 2: it needs the name "q_scale")");
  for (const char* name : {"", "Y", "1a", "a b", "a;", "_a", "\\u00e9"}) {
    expect_refused(fmt::format(R"({{"store": "{}"}})", name), "is not a name");
  }
  expect_refused(fmt::format(R"({{"store": "{}"}})", std::string(65, 'a')), "longer than 64");

  expect_refused("", "no output");
  expect_refused(R"({"norm": "rms"}, {"act": "silu"})",
                 "step 2: the chain ends here with no output");
  expect_refused(R"({"store": "y"}, {"act": "silu"})", "step 2: its result is never stored");
  expect_refused(R"({"norm": "rms", "stats": "partial"}, {"store": "y"})",
                 "step 1: stats \"partial\"");
}

TEST_CASE("the keys beside steps are checked against them") {
  constexpr const char* kSteps = R"({"mul": "scale"}, {"store": "y"})";
  expect_refused(kSteps, "eps belongs to the short form", R"(, "eps": 1e-5)");
  expect_refused(kSteps, R"(did you mean "scale")", R"(, "dtypes": {"scales": "f32"})");
  expect_refused(kSteps, R"(gradient of "y", but the op's inputs are x, scale)",
                 R"(, "backward": ["y"])");
  expect_refused(R"({"mul": "dy"}, {"store": "y"})", R"(the gradient of "y" is called "dy")",
                 R"(, "backward": ["x"])");
  expect_refused(R"({"store": "y"}, {"quant": {"dtype": "i8", "scale": "row"}})",
                 "step 2: quant has no gradient", R"(, "backward": ["x"])");
}

TEST_CASE("a chain may reach each limit, and is refused past it") {
  CHECK(chain(repeated(31, R"({{"add": {}}})")).steps.size() == 32);
  expect_refused(repeated(32, R"({{"add": {}}})"), "step 33: a chain has at most 32 steps");
  expect_refused(repeated(20'000, R"({{"add": {}}})"), "step 33: a chain has at most 32 steps");
  CHECK(chain(repeated(4, R"({{"norm": "l2", "eps": {}}})")).steps.size() == 5);
  expect_refused(repeated(5, R"({{"norm": "l2", "eps": {}}})"),
                 "step 5: a chain has at most 4 norms");
  CHECK(operands_of(chain(repeated(22, R"({{"add": "a{}"}})"))).size() == 24);
  expect_refused(repeated(23, R"({{"add": "a{}"}})"), "step 24: a chain has at most 24 operands");
  expect_refused(repeated(22, R"({{"add": "a{}"}})"), "has 25 operands", R"(, "backward": ["x"])");
}

TEST_CASE("users' names never reach generated code") {
  const Op op = chain(R"({"mul": "zebra", "per": "column"}, {"norm": "rms"}, {"store": "okapi"},
                         {"quant": {"dtype": "i8", "scale": "row"}, "to": "tapir"})");
  for (const Family family : kAllFamilies) {
    for (const std::string_view toolchain : toolchains_of(family)) {
      const std::string source =
          backend_for(family).source({.program = ops::lower(op).back().program,
                                      .arch = std::string(architectures_of(family).back()),
                                      .toolchain = std::string(toolchain),
                                      .schedule = {}});
      for (const char* name : {"zebra", "okapi", "tapir"}) {
        CHECK_FALSE(contains(source, name));
      }
    }
  }
}

}  // namespace
}  // namespace nj::testing
