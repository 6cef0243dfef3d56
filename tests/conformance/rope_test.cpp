// Rotation, indexed stores and parts.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "runtime/core/numeric.h"
#include "tests/support/ascend/doubles/controls.h"
#include "tests/support/recipes.h"
#include "tests/support/target.h"

namespace nj::testing {
namespace {

constexpr int64_t kHeads = 3;

Op norm_and_rope(int64_t head, std::string_view rope,
                 std::string_view more = R"("dtype": "bf16")") {
  return make_op(head, fmt::format(R"({}, "steps": [{{"norm": "rms"}},
      {{"mul": "weight", "per": "column"}}, {{"rope": {}}}, {{"store": "y"}}])",
                                   more, rope));
}

Op attention(int64_t head) {
  return parse_op_text(fmt::format(kAttentionParts, head));
}

void check_heads(const Op& op, Placement placement = {}) {
  placement.inner = kHeads;
  check_op(op, round_up(rows_for(op), kHeads), {.inner = kHeads}, placement);
}

// One row of eight columns, at a table's positions 0, 1 and 2. They turn by 0, 90 and 180 degrees.
std::vector<double> turn_row(std::string_view rope, const std::vector<double>& positions) {
  const Op op = make_op(
      8, fmt::format(R"("dtype": "f32", "steps": [{{"rope": {}}}, {{"store": "y"}}])", rope));
  const int64_t width = operands_of(op)[1].width;
  Matrix table(3, width);
  std::ranges::fill(table.row(0).first(width / 2), 1);
  std::ranges::fill(table.row(1).last(width / 2), 1);
  std::ranges::fill(table.row(2).first(width / 2), -1);
  const Data inputs = {{Operand::x, Matrix({1, 2, 3, 4, 5, 6, 7, 8})},
                       {slot_of(op, "cos_sin"), table},
                       {slot_of(op, "positions"), Matrix(positions)}};
  return launch(op, 1, inputs).at(Operand::y).values();
}

TEST_CASE("rotations give known values") {
  if (!supported(norm_and_rope(32, R"("neox")", R"("dtype": "f32")"))) {
    return;
  }
  using Row = std::vector<double>;
  CHECK(turn_row(R"("neox")", {1}) == Row{-5, -6, -7, -8, 1, 2, 3, 4});
  CHECK(turn_row(R"("interleaved")", {1}) == Row{-2, 1, -4, 3, -6, 5, -8, 7});
  CHECK(turn_row(R"("neox", "width": 6)", {1}) == Row{-4, -5, -6, 1, 2, 3, 7, 8});
  CHECK(turn_row(R"("neox", "sections": [2, 1, 1])", {0, 1, 2}) == Row{1, 2, -7, -4, 5, 6, 3, -8});
  CHECK(turn_row(R"("neox", "sections": [2, 1, 1], "section_order": "interleaved")", {0, 1, 2}) ==
        Row{1, -6, -3, 4, 5, 2, -7, 8});
  const double nan = std::nan("");
  CHECK(same_bits(turn_row(R"("neox", "width": 4)", {3}), Row{nan, nan, nan, nan, 5, 6, 7, 8}));
}

TEST_CASE("heads of every usual size meet the contract, whole and in part") {
  for (const int64_t head : {32, 64, 80, 96, 128, 192, 256, 512}) {
    check_heads(norm_and_rope(head, R"("neox")"));
    check_heads(norm_and_rope(head, fmt::format(R"("neox", "width": {})", head / 4)));
    check_heads(
        norm_and_rope(head, fmt::format(R"("interleaved", "width": {})", head / 2),
                      R"("dtype": "f16", "dtypes": {"cos_sin": "f32", "positions": "i32"})"));
  }
}

TEST_CASE("any even width rotates within any head") {
  for (const auto& [head, width] :
       {std::pair(2, 2), {3, 2}, {7, 6}, {50, 42}, {129, 70}, {1024, 1022}}) {
    for (const char* pairs : {"neox", "interleaved"}) {
      check_heads(norm_and_rope(head, fmt::format(R"("{}", "width": {})", pairs, width)));
    }
  }
}

TEST_CASE("mRoPE meets the contract in both orders, with both kinds of pair") {
  for (const char* pairs : {"neox", "interleaved"}) {
    check_heads(norm_and_rope(128, fmt::format(R"("{}", "sections": [16, 24, 24])", pairs)));
    check_heads(norm_and_rope(256,
                              fmt::format(R"("{}", "width": 64, "sections": [11, 11, 10],
                                             "section_order": "interleaved")",
                                          pairs),
                              R"("dtype": "bf16", "dtypes": {"cos_sin": "f32"})"),
                {.row_gap = 1});
  }
}

TEST_CASE("a rotation has the same bits in place, and at odd addresses") {
  for (const char* rope : {R"("neox")", R"("neox", "width": 40)", R"("interleaved")"}) {
    const Op op = norm_and_rope(96, rope);
    if (!supported(op)) {
      continue;
    }
    const Data inputs = random_inputs(op, 60, {.inner = kHeads});
    const Data outputs = launch(op, 60, inputs, {.inner = kHeads});
    Placement placement = misaligned(op);
    placement.inner = kHeads;
    placement.row_gap = 1;
    placement.in_place = {{Operand::y, Operand::x}};
    CHECK(same_bits(launch(op, 60, inputs, placement), outputs));
  }
}

TEST_CASE("a rotation has a backward") {
  for (const char* rope : {R"("neox")", R"("interleaved", "width": 24)",
                           R"("neox", "width": 40, "sections": [8, 6, 6])"}) {
    check_heads(norm_and_rope(80, rope, R"("dtype": "bf16", "backward": ["x", "weight"])"));
  }
  check_heads(make_op(128, R"("dtype": "f32", "backward": ["x", "head"], "steps": [
      {"norm": "rms"}, {"mul": "head", "per": "inner"}, {"rope": "neox"}, {"store": "y"}])"));
}

TEST_CASE("stores go to their slots in flat, NHD and HND caches") {
  for (const char* store :
       {R"("store": "cache")", R"("quant": {"dtype": "f8e4m3", "scale": "static"})",
        R"("quant": {"dtype": "i8", "scale": "row"})", R"("quant": {"format": "nvfp4"})"}) {
    const Op op = make_op(
        64, fmt::format(R"("dtype": "bf16", "steps": [{{"norm": "rms"}}, {{{}, "at": "slots"}}])",
                        store));
    for (const Paging paging : {Paging(), Paging{4, false}, Paging{16, true}}) {
      check_heads(op, {.row_gap = paging.page_size == 4 ? 1 : 0, .paging = paging});
    }
  }
}

TEST_CASE("the parts of attention meet the contract, at every usual size of head") {
  for (const int64_t head : {32, 64, 80, 96, 128, 256, 512}) {
    const Op op = attention(head);
    check_op(op, 50, {},
             {.outer_gap = 8 * head, .paging = {.page_size = 16, .heads_first = head > 90}});
  }
  const Op op = attention(128);
  Placement placement = misaligned(op);
  placement.in_place = {{Operand::q, slot_of(op, "q_in")}};
  check_op(op, 1, {}, placement);
  check_op(op, 0);
}

TEST_CASE("parts have their own widths, counts and scales") {
  check_op(parse_op_text(kLatentParts), 21);
  check_op(parse_op_text(R"({"dtype": "f16", "parts": [
      {"from": "a", "hidden": 2880, "steps": [{"add": "residual"}, {"norm": "layer"},
        {"quant": {"dtype": "i8", "scale": "group", "group": 64}}]},
      {"from": "b", "hidden": 32, "inner": 5, "steps": [{"mul": "head", "per": "inner"},
        {"add": "shift", "per": "outer"}, {"quant": {"dtype": "i8", "scale": "static"}, "to": "k"}]},
      {"from": "c", "hidden": 32, "inner": 3, "steps": [{"mul": "shift", "per": "outer"},
        {"norm": "l2", "stats": "output"}, {"store": "y"}]}]})"),
           9);
}

TEST_CASE("parts have a backward") {
  check_op(parse_op_text(R"({"dtype": "f32", "backward": ["a", "w", "head", "b"], "parts": [
      {"from": "a", "hidden": 64, "inner": 4, "steps": [{"norm": "rms"}, {"mul": "w", "per": "column"},
        {"rope": "neox"}, {"store": "q"}]},
      {"from": "b", "hidden": 64, "inner": 2, "steps": [{"norm": "rms", "eps": 0.5},
        {"mul": "head", "per": "inner"}, {"rope": "neox"}, {"store": "k"}]},
      {"from": "c", "hidden": 8, "steps": [{"store": "v"}]}]})"),
           37);
}

TEST_CASE("a part's count of inner rows causes no compilation") {
  Op op = parse_op_text(kLatentParts);
  if (supported(op)) {
    make_kernel(op);
    op.parts[1].inner = 3;
    CHECK(make_kernel(op).describe().find(R"("origin":"memory")") != std::string_view::npos);
    check_op(op, 5);
  }
}

TEST_CASE("an index out of range reads and writes nothing") {
  for (const char* type : {"i32", "i64"}) {
    Op op = attention(64);
    op.dtypes = {{"positions", parse_dtype(type, "")}, {"slots", parse_dtype(type, "")}};
    if (!supported(op)) {
      continue;
    }
    constexpr int64_t kTokens = 12;
    Data inputs = random_inputs(op, kTokens);
    const double lowest = op.dtypes["slots"] == DType::i32 ? -0x1p31 : -0x1p63;
    for (const auto& [name, count] :
         {std::pair("positions", inputs[slot_of(op, "cos_sin")].rows()),
          std::pair("slots", slot_count(inputs[slot_of(op, "slots")]))}) {
      // The last would be 1 if it lost its upper half.
      const std::array outside = {static_cast<double>(count), -1.0, lowest, -lowest / 2,
                                  lowest < -0x1p31 ? 0x1p32 + 1 : 0x1p31 - 1};
      const size_t first = std::string_view(name) == "slots" ? outside.size() : 0;
      std::ranges::copy(outside, &inputs[slot_of(op, name)].elements()[first]);
    }
    const Data outputs = launch(op, kTokens, inputs, {.paging = {.page_size = 4}});
    expect_contract(op, kTokens, inputs, outputs);
    CHECK(std::isnan(outputs.at(Operand::q).values()[0]));
  }
}

TEST_CASE("two tokens with one slot corrupt no other") {
  const Op op = attention(64);
  if (!supported(op)) {
    return;
  }
  Data inputs = random_inputs(op, 6);
  const std::span<double> slots = inputs[slot_of(op, "slots")].elements();
  std::ranges::copy(std::array{5, 5, 4, 6, 0, 15}, slots.begin());
  // This fails on any write outside the slots. Ascend's model would refuse the race itself.
  setenv(kModelRacesVariable, "1", 1);
  const Matrix cache = launch(op, 6, inputs).at(slot_of(op, "v_cache"));
  unsetenv(kModelRacesVariable);
  for (int64_t row = 4; row < cache.rows(); ++row) {
    CHECK(same_bits(cache.row(row), inputs[slot_of(op, "v_in")].row(row)));
  }
}

TEST_CASE("a launch with a wrong extent is refused") {
  const Op op = attention(32);
  if (!supported(op)) {
    return;
  }
  const normjit::Kernel kernel = make_kernel(op);
  PlacedLaunch placed(session(), kernel, 4, random_inputs(op, 4));
  const auto expect_refused = [&](const char* cause, const auto& change) {
    normjit::Launch args = placed.args();
    std::vector<normjit_extent> extents(args.extents, args.extents + args.extent_count);
    change(args.set_extents(extents), extents);
    CHECK_THROWS_WITH(kernel.launch(args), doctest::Contains(cause));
  };
  expect_refused("v_cache needs a normjit_extent",
                 [](auto& args, auto&) { args.extent_count = 2; });
  expect_refused("extents is null", [](auto& args, auto&) { args.extents = nullptr; });
  expect_refused("takes none", [](auto&, auto& all) { all[0].operand = NORMJIT_Q; });
  expect_refused("cannot have the count -1", [](auto&, auto& all) { all[0].count = -1; });
  expect_refused("only an output has pages", [](auto&, auto& all) { all[0].page_size = 4; });
  expect_refused("does not divide its count", [](auto&, auto& all) { all[1].page_size = 5; });
  expect_refused("k_cache overlap", [](auto&, auto& all) { all[1].stride = 32; });
  expect_refused("no memory can hold", [](auto&, auto& all) { all[1].stride = int64_t{1} << 60; });
  expect_refused("and 1 as inner", [](auto& args, auto&) { args.inner = 2; });
  expect_refused("its inner stride must be 0", [&](auto& args, auto&) {
    args.operands[index_of(kernel.operand("slots"))].inner_stride = 1;
  });
}

}  // namespace
}  // namespace nj::testing
