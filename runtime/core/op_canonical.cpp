// The canonical form of a description. It is hashed into the names of stored kernels, so it must
// never change.
#include <algorithm>

#include "runtime/core/op.h"

namespace nj {
namespace {

void forget_unused_group(Quant& quant) {
  quant.group = quant.scale == QuantScale::group ? quant.group : Quant().group;
}

// Gives their defaults to the fields that make no difference.
Op simplified(Op op) {
  if (op.quant) {
    forget_unused_group(*op.quant);
  }
  for (Step& step : op.steps) {
    if (auto* quant = std::get_if<step::Quant>(&step)) {
      forget_unused_group(quant->quant);
    } else if (auto* norm = std::get_if<step::Norm>(&step)) {
      norm->over = norm->over == op.hidden ? 0 : norm->over;
    }
  }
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
  Op without_eps = op;
  without_eps.eps = Op().eps;
  for (Step& step : without_eps.steps) {
    if (auto* norm = std::get_if<step::Norm>(&step)) {
      norm->eps = step::Norm().eps;
    }
  }
  return to_json(without_eps);
}

}  // namespace nj
