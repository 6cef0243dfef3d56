#include "tests/support/target.h"

#include <doctest/doctest.h>
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "runtime/core/numeric.h"
#include "runtime/core/op_operands.h"
#include "runtime/core/short_form.h"
#include "runtime/core/text.h"
#include "runtime/devices/device.h"

namespace nj::testing {
namespace {

Target named_target() {
  const std::string name = environment("NORMJIT_TEST_TARGET");
  return parse_target(name.empty() ? "cpu" : name);
}

// The session and the context are never destroyed: a driver may be gone by the time that would be.
const normjit::Context& context() {
  static const normjit::Context* const kContext = [] {
    Json options = Json::Object();
    if (const std::string toolchain = environment("NORMJIT_TEST_TOOLCHAIN"); !toolchain.empty()) {
      options.set("toolchain", toolchain);
    }
    return new normjit::Context(options.dump());
  }();
  return *kContext;
}

// What docs/ascend.md promises. The other targets compute every op.
bool is_within_limits(const Op& op, const Target& limited) {
  if (limited.family != Family::ascend) {
    return true;
  }
  const bool is_310p = limited.arch == "310p";
  const auto has_type = [&](DType dtype) {
    return dtype == DType::f16 || dtype == DType::f32 || dtype == DType::i8 || is_index(dtype) ||
           (!is_310p && dtype == DType::bf16);
  };
  const auto fits = [&](const OperandSpec& spec) {
    const bool is_ragged = spec.is_wide() && spec.row_bytes() % 32 != 0;
    const bool needs_910b = is_ragged || spec.has_extent() || spec.is_column_sum();
    return has_type(spec.dtype) && !spec.is_arranged() && spec.block.columns == 0 &&
           !(is_310p && needs_910b);
  };
  const auto rounds_as_it_can = [&](const Step& step) {
    if (const auto* rope = std::get_if<step::Rope>(&step)) {
      return !rope->round_products || has_type(*rope->round_products);
    }
    const auto* round = std::get_if<step::Round>(&step);
    return round == nullptr || has_type(round->dtype);
  };
  return std::ranges::all_of(operands_of(op), fits) &&
         std::ranges::all_of(steps_of(op), rounds_as_it_can);
}

}  // namespace

Session& session() {
  static Session* const kSession = open_session(named_target().family).release();
  return *kSession;
}

const Target& target() {
  session();  // It makes the device current.
  static const Target kTarget = resolve(named_target());
  return kTarget;
}

bool saturates() {
  return target().family == Family::ascend && target().arch == "310p";
}

Op make_op(int64_t hidden, std::string_view members) {
  return parse_op_text(fmt::format(R"({{"hidden": {}, {}}})", hidden, members));
}

Operand slot_of(const Op& op, std::string_view name) {
  const std::vector<OperandSpec> operands = operands_of(op);
  const OperandSpec* spec = find_operand(operands, name);
  REQUIRE(spec != nullptr);
  return spec->slot;
}

Placement misaligned(const Op& op) {
  Placement placement;
  for (const OperandSpec& spec : operands_of(op)) {
    placement.offsets[spec.slot] = 1;
  }
  return placement;
}

normjit::Kernel make_kernel(const Op& op, normjit::KernelOptions options) {
  options.target = target().name();
  options.context = &context();
  return normjit::Kernel(to_json(op).dump(), options);
}

bool supported(const Op& op) {
  if (is_within_limits(op, target())) {
    return true;
  }
  INFO(to_json(op).dump());
  normjit_status status = NORMJIT_OK;
  try {
    make_kernel(op);
  } catch (const normjit::Error& error) {
    status = error.status();
  }
  CHECK(status == NORMJIT_UNSUPPORTED);
  return false;
}

Op random_op_for(const Target& limited, std::mt19937_64& engine, Op (*draw)(std::mt19937_64&)) {
  Op op = draw(engine);
  while (!is_within_limits(op, limited)) {
    op = draw(engine);
  }
  return op;
}

Data launch(const normjit::Kernel& kernel, int64_t rows, const Data& inputs,
            const Placement& placement) {
  PlacedLaunch placed(session(), kernel, rows, inputs, placement);
  kernel.launch(placed.args());
  return placed.read_outputs();
}

Data launch(const Op& op, int64_t rows, const Data& inputs, const Placement& placement) {
  return launch(make_kernel(op), rows, inputs, placement);
}

void expect_contract(const Op& op, int64_t rows, const Data& inputs, const Data& outputs) {
  const Verdict verdict = check_contract(op, rows, inputs, outputs, kSampleSize);
  CHECK_MESSAGE(verdict.passed(), to_json(op).dump(), ", ", rows, " rows: ", verdict.failure);
}

void check_op(const Op& op, int64_t rows, const DataOptions& data, const Placement& placement) {
  if (supported(op)) {
    INFO(to_json(op).dump());
    const Data inputs = random_inputs(op, rows, data);
    expect_contract(op, rows, inputs, launch(op, rows, inputs, placement));
  }
}

int64_t rows_for(const Op& op, int64_t elements) {
  return std::max<int64_t>(ceil_div(elements, row_elements(op)), 3);
}

bool same_bits(std::span<const double> a, std::span<const double> b) {
  return std::ranges::equal(a, b, [](double left, double right) {
    return (left == right && std::signbit(left) == std::signbit(right)) ||
           (std::isnan(left) && std::isnan(right));
  });
}

bool same_bits(const Data& a, const Data& b) {
  return std::ranges::equal(a, b, [](const auto& left, const auto& right) {
    return left.first == right.first && same_bits(left.second.values(), right.second.values());
  });
}

Data take_row(const Data& data, int64_t row) {
  Data taken;
  for (const auto& [operand, matrix] : data) {
    const std::span<const double> values = matrix.row(row);
    taken[operand] = Matrix({values.begin(), values.end()});
  }
  return taken;
}

}  // namespace nj::testing
