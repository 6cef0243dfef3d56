// The canonical form of a description. It is hashed into the names of stored kernels, so it must
// never change.
#include <algorithm>

#include "runtime/core/quant.h"
#include "runtime/core/steps.h"

namespace nj {
namespace {

// Each gives their defaults to the fields that make no difference.

void simplify(Quant& quant) {
  quant.group = quant.scale == QuantScale::group ? quant.group : Quant().group;
  const ScaleRule rule = scale_rule_of(quant);
  quant.scale_rule.reset();
  if (scale_rule_of(quant) != rule) {
    quant.scale_rule = rule;
  }
}

void simplify(Step& step, int64_t hidden) {
  std::visit(Cases{[&](step::Norm& norm) { norm.over = norm.over == hidden ? 0 : norm.over; },
                   []<step::Operation kOperation>(step::Combine<kOperation>& combine) {
                     if (combine.offset == 0) {
                       combine.offset_rounding = OffsetRounding::exact;
                     }
                   },
                   [](step::Act& /*none*/) {}, [](step::Round& /*none*/) {},
                   [](step::Store& /*none*/) {}, [](step::Quant& quant) { simplify(quant.quant); },
                   [&](step::Rope& rope) { rope.width = rope.width == hidden ? 0 : rope.width; }},
             step);
}

// Calls `change(step, hidden)` for each step that the op spells out.
template <typename Change>
void change_steps(Op& op, Change change) {
  for (Step& step : op.steps) {
    change(step, op.hidden);
  }
  for (Part& part : op.parts) {
    for (Step& step : part.steps) {
      change(step, part.hidden);
    }
  }
}

Op simplified(Op op) {
  if (op.quant) {
    simplify(*op.quant);
  }
  change_steps(op, [](Step& step, int64_t hidden) { simplify(step, hidden); });
  std::ranges::sort(op.backward.others);
  return op;
}

// The overrides that change a type: those of the fixed names in their order, and then the rest.
Json::Object effective_dtypes(const Op& op) {
  Json::Object members;
  for (const auto& [name, dtype] : op.dtypes) {
    if (dtype != default_dtype_of(op, name)) {
      members.emplace_back(name, name_of(dtype));
    }
  }
  std::ranges::stable_sort(
      members, {}, [](const auto& member) { return std::ranges::find(kFixedNames, member.first); });
  return members;
}

}  // namespace

Json to_json(const Op& op) {
  using normjit::detail::Defaults;
  Op plain = simplified(op);
  Json::Object dtypes = effective_dtypes(op);
  if (dtypes.empty()) {
    plain.dtypes.clear();
  }
  Json json = Json::parse(normjit::detail::json_of_op(plain, Defaults::left_out), "the op");
  if (!dtypes.empty()) {
    json.set("dtypes", std::move(dtypes));
  }
  return json;
}

Json to_code_json(const Op& op) {
  Op code = op;
  code.eps = Op().eps;
  change_steps(code, [](Step& step, int64_t /*hidden*/) {
    if (auto* norm = std::get_if<step::Norm>(&step)) {
      norm->eps = step::Norm().eps;
    }
  });
  for (Part& part : code.parts) {
    part.inner = Part().inner;
  }
  return to_json(code);
}

}  // namespace nj
