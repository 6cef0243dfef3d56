// Each way of tiling a row, on both chips: its results, its traffic and its use of the cores.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "tests/ascend/rig.h"

namespace nj::testing {
namespace {

std::string add_rms_norm(int64_t hidden) {
  return fmt::format(R"({{"norm": "rms", "hidden": {}, "dtype": "f16", "residual": true,
                         "rounding": "before_weight", "stats": "output"}})",
                     hidden);
}

void check_same_bits(const Data& a, const Data& b) {
  for (const auto& [operand, values] : a) {
    CHECK_MESSAGE((values.values() == b.at(operand).values()), std::string(fixed_name(operand)));
  }
}

TEST_CASE("the source shows its tiling, which follows the width") {
  check_mentions(source_of(add_rms_norm(128), "910b"), " rows\n");
  check_mentions(source_of(add_rms_norm(128), "910b"), "blocks:  aligned");
  check_mentions(source_of(add_rms_norm(111), "910b"), "blocks:  ragged");
  check_mentions(source_of(add_rms_norm(4096), "910b"), "batch:   one row\n");
  check_mentions(source_of(add_rms_norm(8192), "910b"), "batch:   one row\n");
  check_mentions(source_of(add_rms_norm(12288), "910b"), "one row in 3 chunks of 4096 columns");
  check_mentions(source_of(add_rms_norm(12288), "910b"), "read once");
  check_mentions(source_of(add_rms_norm(100000), "910b"), "read in each sweep");
}

TEST_CASE("a row that fits is read once and written once, and its weights once a core") {
  for (const std::string& chip : kChips) {
    for (const int64_t hidden : {128, 4096, 12288}) {
      for (const std::string& op :
           {add_rms_norm(hidden),
            fmt::format(R"({{"norm": "layer", "hidden": {}, "dtype": "f32", "bias": true}})",
                        hidden)}) {
        INFO(chip, " ", op);
        Rig rig({.chip = chip, .op = op, .rows = hidden == 128 ? 4096 : 64});
        rig.run();
        for (const OperandSpec& spec : operands_of(rig.op)) {
          INFO(spec.name);
          const int64_t times = spec.layout == Layout::column ? cores_used() : rig.rows;
          const Traffic traffic = rig.traffic(spec.slot);
          CHECK(traffic.read == (spec.is_output ? 0 : times * spec.row_bytes()));
          CHECK(traffic.written == (spec.is_output ? times * spec.row_bytes() : 0));
        }
      }
    }
  }
}

TEST_CASE("a weight for each head is read once a head, not once a row") {
  constexpr int64_t kHeads = 4;
  Rig rig({.op = R"({"norm": "rms", "hidden": 128, "dtype": "bf16"})",
           .rows = 480 * kHeads,
           .data = {.parameter_rows = kHeads},
           .placement = {.inner = kHeads, .outer_gap = 256}});
  rig.run();
  CHECK(rig.traffic(Operand::weight).read == cores_used() * 128 * 2);
}

TEST_CASE("a launch uses every core that it has rows for") {
  const auto cores_for = [](const std::string& chip, int64_t rows, Placement placement = {}) {
    Rig({.chip = chip, .op = add_rms_norm(128), .rows = rows, .placement = std::move(placement)})
        .run();
    return cores_used();
  };
  CHECK(cores_for("910b", 5) == 5);
  CHECK(cores_for("910b", 49) == 48);
  // On 310P, cores with less than a data block of rstd share one. Its gaps are no one's to share.
  CHECK(cores_for("310p", 5) == 5);
  CHECK(cores_for("310p", 8) == 8);
  CHECK(cores_for("310p", 63, {.offsets = {{Operand::rstd, 3}}}) == 8);
  CHECK(cores_for("310p", 99) == 8);
  CHECK(cores_for("310p", 99, {.row_gap = 1}) == 1);
}

TEST_CASE("on 310P, cores that share a data block give each value its exact bits") {
  const std::string op = R"({"norm": "layer", "hidden": 192, "dtype": "f16", "stats": "output",
      "dtypes": {"mean": "f16"}, "quant": {"dtype": "i8", "scale": "group", "group": 64}})";
  for (const int64_t rows : {2, 20, 70}) {
    Rig alone({.chip = "310p", .op = op, .rows = rows});
    alone.allow_cores(1);
    Rig shared({.chip = "310p", .op = op, .rows = rows});
    shared.run();  // The second launch finds the values of the first.
    check_same_bits(alone.run(), shared.run());
  }
}

TEST_CASE("a budget changes the tiling and no bit of the result") {
  struct Budget {
    int64_t bytes;
    const char* tiling;
  };
  const std::string op = R"({"norm": "layer", "hidden": 2432, "dtype": "f32", "residual": true,
      "bias": true, "gate": "after", "stats": "output",
      "quant": {"dtype": "i8", "scale": "row", "keep_y": true}})";
  for (const std::string& chip : kChips) {
    // The sum replaces the gate, which is loaded last.
    Setup setup{
        .chip = chip,
        .op = op,
        .rows = 19,
        .placement = {.in_place = {{Operand::y, Operand::x}, {Operand::sum, Operand::gate}}}};
    const Data whole = Rig(setup).run();
    for (const Budget& budget : {Budget{80000, "read once"}, Budget{6000, "read in each sweep"}}) {
      INFO(chip, " ", budget.bytes);
      setup.schedule = {{"buffer_bytes", budget.bytes}};
      const std::string source = source_of(op, chip, {{"buffer_bytes", budget.bytes}});
      check_mentions(source, "chunks of");
      check_mentions(source, budget.tiling);
      const std::string key = "buffer:  ";
      CHECK(std::stoll(source.substr(source.find(key) + key.size())) <= budget.bytes);
      check_same_bits(whole, Rig(setup).run());
    }
  }
}

TEST_CASE("group scales are the same for many rows a batch and for chunks") {
  const std::string op = R"({"norm": "rms", "hidden": 384, "dtype": "f16",
                             "quant": {"dtype": "i8", "scale": "group", "group": 128}})";
  for (const std::string& chip : kChips) {
    INFO(chip);
    const Data whole = Rig({.chip = chip, .op = op, .rows = 301}).run();
    check_same_bits(
        whole,
        Rig({.chip = chip, .op = op, .rows = 301, .schedule = {{"buffer_bytes", 4000}}}).run());
  }
}

TEST_CASE("full batches of ragged rows in mixed types") {
  for (const int64_t hidden : {1, 33}) {
    const std::string op = fmt::format(R"({{"norm": "layer", "hidden": {}, "dtype": "bf16",
        "dtypes": {{"x": "f32", "rstd": "f16"}}, "stats": "output",
        "quant": {{"dtype": "i8", "scale": "row", "keep_y": true}}}})",
                                       hidden);
    Rig({.op = op, .rows = 48 * 250}).run();
  }
}

TEST_CASE("the widest row streams through the buffer") {
  check_mentions(source_of(add_rms_norm(16777216), "910b"), "read in each sweep");
  Rig({.op = R"({"norm": "rms", "hidden": 1048583, "dtype": "f32", "weight": false})"}).run();
}

TEST_CASE("a row of zeros with no eps has an infinite rstd, or on 310P the largest") {
  const std::string op = R"({"norm": "rms", "hidden": 8, "dtype": "f32", "eps": 0,
                             "weight": false, "stats": "output"})";
  for (const std::string& chip : kChips) {
    const Rig rig({.chip = chip, .op = op});
    PlacedLaunch zeros(*rig.session, rig.kernel, 1, {{Operand::x, Matrix(1, 8)}});
    rig.kernel.launch(zeros.args());
    CHECK(zeros.read_outputs().at(Operand::rstd).row(0)[0] ==
          (chip == "310p" ? FLT_MAX : HUGE_VAL));
  }
}

TEST_CASE("310P saturates a sum that overflows, and takes a NaN for zero") {
  const Rig rig({.chip = "310p", .op = add_rms_norm(128)});
  Data inputs = rig.inputs;
  std::ranges::copy(std::array{6e4, -HUGE_VAL, std::nan("")}, inputs[Operand::x].row(0).begin());
  std::ranges::copy(std::array{6e4, 1.0, 2.0}, inputs[Operand::residual].row(0).begin());
  PlacedLaunch placed(*rig.session, rig.kernel, 1, inputs);
  rig.kernel.launch(placed.args());
  const std::vector<double> sum = placed.read_outputs().at(Operand::sum).values();
  CHECK(std::vector(sum.begin(), sum.begin() + 3) == std::vector<double>{65504, -65504, 2});
}

TEST_CASE("rows may run backwards, and an input may be one row for all") {
  constexpr int64_t kRows = 200;
  for (const std::string& chip : kChips) {
    Rig rig({.chip = chip, .op = add_rms_norm(128), .rows = kRows});
    for (const OperandSpec& spec : operands_of(rig.op)) {
      normjit_buffer& buffer = rig.launch.args().operands[index_of(spec.slot)];
      if (spec.slot == Operand::residual) {
        buffer.outer_stride = 0;
        const std::span first = rig.inputs.at(Operand::residual).row(0);
        rig.inputs[Operand::residual] = Matrix({first.begin(), first.end()});
      } else if (spec.layout != Layout::column) {
        buffer.data = static_cast<const char*>(buffer.data) + (kRows - 1) * spec.row_bytes();
        buffer.outer_stride = -spec.width;
      }
    }
    rig.run();
  }
}

}  // namespace
}  // namespace nj::testing
