#include "runtime/model/family_ops.h"

#include <algorithm>
#include <array>

#include "runtime/core/error.h"
#include "runtime/core/text.h"

namespace nj::model {
namespace {

constexpr auto kNumberKeys = std::to_array<std::string_view>({"eps", "x_scale", "weight_offset"});
constexpr auto kSwitchKeys = std::to_array<std::string_view>({"weight", "bias", "pre_bias"});

// Replaces the expressions of an op's description with their values.
Json evaluate_op(Json description, Scope& scope) {
  if (const Json* expression = description.find("hidden")) {
    const Value hidden = scope.evaluate(*expression);
    description.set("hidden", hidden.json.as_integer(hidden.name, 1, kMaxHidden));
  }
  for (const std::string_view key : kNumberKeys) {
    if (const Json* expression = description.find(key)) {
      const Value number = scope.evaluate(*expression);
      description.set(key, number.json.as_number(number.name));
    }
  }
  for (const std::string_view key : kSwitchKeys) {
    if (const Json* expression = description.find(key)) {
      description.set(key, scope.holds(*expression));
    }
  }
  return description;
}

// From "layers.N+1.norm" to the site "layers.N.norm".
std::string site_of(const std::string& path) {
  std::vector<std::string> names = split(path, '.');
  std::ranges::replace(names, std::string("N+1"), std::string("N"));
  return join(names, ".");
}

}  // namespace

FamilyOps::FamilyOps(const Family& family, DType dtype, Scope& scope, Budget& budget)
    : family_(&family), dtype_(dtype), scope_(&scope), budget_(&budget) {
  for (const Rule& rule : family.rules) {
    for (const std::string& site : rule.sites) {
      rules_by_site_[site].push_back(&rule);
    }
  }
}

Op FamilyOps::plain(const Rule& rule) {
  return evaluate(description_of(rule));
}

Op FamilyOps::fused(const Rule& rule, const Json& changes) {
  return with_add(description_of(rule), merged(rule.fused, changes));
}

std::optional<SandwichOps> FamilyOps::halves(const Sandwich& sandwich) {
  if (!scope_->holds(sandwich.when)) {
    return std::nullopt;
  }
  const Rule* post = rule_at(sandwich.post);
  const Rule* next = sandwich.next ? rule_at(site_of(*sandwich.next)) : nullptr;
  if (post == nullptr || (sandwich.next && next == nullptr)) {
    return std::nullopt;
  }
  SandwichOps ops{.post = plain(*post),
                  .scales_sum = sandwich.scale.has_value(),
                  .ends_at_sum = next == nullptr};
  // A short form has no add without a norm. Where none follows, any will do: the chain drops it.
  const Op any_norm{.hidden = ops.post.hidden, .dtype = ops.post.dtype};
  ops.fused =
      next != nullptr ? fused(*next, sandwich.fused) : with_add(to_json(any_norm), sandwich.fused);
  return ops;
}

Json FamilyOps::description_of(const Rule& rule) const {
  return merged(merged(Json::Object{{"dtype", name_of(dtype_)}}, family_->op), rule.op);
}

Op FamilyOps::with_add(const Json& plain_description, const Json& changes) {
  Json description = merged(merged(plain_description, family_->fused), changes);
  description.set("residual", true);
  return evaluate(description);
}

Op FamilyOps::evaluate(const Json& description) {
  const Json evaluated = evaluate_op(description, *scope_);
  budget_->use(evaluated);
  return parse_op(evaluated);
}

const Rule* FamilyOps::rule_at(const std::string& site) {
  const auto rules = rules_by_site_.find(site);
  if (rules == rules_by_site_.end()) {
    reject("{} is not a site of the norms of the family {}", quote(site), quote(family_->name));
  }
  const Rule* found = nullptr;
  for (const Rule* rule : rules->second) {
    if (!scope_->holds(rule->when)) {
      continue;
    }
    if (found != nullptr) {
      reject("{} is listed more than once in the norms of the family {}", quote(site),
             quote(family_->name));
    }
    found = rule;
  }
  return found;
}

}  // namespace nj::model
