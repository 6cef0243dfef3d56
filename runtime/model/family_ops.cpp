#include "runtime/model/family_ops.h"

#include <algorithm>
#include <array>

#include "runtime/core/error.h"
#include "runtime/core/text.h"
#include "runtime/model/paths.h"

namespace nj::model {
namespace {

constexpr auto kNumberKeys = std::to_array<std::string_view>({"x_scale", "weight_offset"});
constexpr auto kSwitchKeys = std::to_array<std::string_view>({"weight", "bias", "pre_bias"});

}  // namespace

FamilyOps::FamilyOps(const Family& family, DType dtype, Scope& scope, Sizes& sizes, Budget& budget)
    : family_(&family), dtype_(dtype), scope_(&scope), sizes_(&sizes), budget_(&budget) {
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
  ops.fused = next != nullptr ? fused(*next, sandwich.fused)
                              : with_add(nj::to_json(any_norm), sandwich.fused);
  return ops;
}

Json FamilyOps::description_of(const Rule& rule) const {
  const Json typed = Json::Object{{"dtype", name_of(dtype_)}};
  const bool has_steps = rule.op.find("steps") != nullptr;
  return merged(has_steps ? typed : merged(typed, family_->op), rule.op);
}

Op FamilyOps::with_add(const Json& plain_description, const Json& changes) {
  Json description = merged(merged(plain_description, family_->fused), changes);
  description.set("residual", true);
  return evaluate(description);
}

Op FamilyOps::evaluate(const Json& description) {
  const Json evaluated = evaluate_keys(description);
  budget_->use(evaluated);
  return parse_op(evaluated);
}

// Replaces the expressions of an op's description, or of one of its steps, with their values.
Json FamilyOps::evaluate_keys(Json keys) {
  if (const Json* expression = keys.find("hidden")) {
    const Value hidden = scope_->evaluate_size(*expression, *sizes_);
    keys.set("hidden", hidden.json.as_integer(hidden.name, 1, kMaxHidden));
  }
  if (const Json* expression = keys.find("eps")) {
    const Value eps = scope_->evaluate_size(*expression, *sizes_);
    keys.set("eps", eps.json.as_number(eps.name));
  }
  for (const std::string_view key : kNumberKeys) {
    if (const Json* expression = keys.find(key)) {
      const Value number = scope_->evaluate(*expression);
      keys.set(key, number.json.as_number(number.name));
    }
  }
  for (const std::string_view key : kSwitchKeys) {
    if (const Json* expression = keys.find(key)) {
      keys.set(key, scope_->holds(*expression));
    }
  }
  if (const Json* type = keys.find("round"); type != nullptr && *type == Json("dtype")) {
    keys.set("round", name_of(dtype_));
  }
  if (const Json* steps = keys.find("steps")) {
    Json::Array evaluated;
    for (const Json& step : steps->as_array("steps")) {
      budget_->use(step);
      evaluated.push_back(evaluate_keys(step));
    }
    keys.set("steps", std::move(evaluated));
  }
  return keys;
}

std::vector<const Rule*> FamilyOps::rules_at(const std::string& site) {
  const auto rules = rules_by_site_.find(site);
  if (rules == rules_by_site_.end()) {
    reject("{} is not a site of the norms of the family {}", quote(site), quote(family_->name));
  }
  std::vector<const Rule*> found = rules->second;
  std::erase_if(found, [&](const Rule* rule) { return !scope_->holds(rule->when); });
  return found;
}

const Rule* FamilyOps::rule_at(const std::string& site) {
  const std::vector<const Rule*> rules = rules_at(site);
  if (rules.size() > 1) {
    reject("{} is listed more than once in the norms of the family {}", quote(site),
           quote(family_->name));
  }
  return rules.empty() ? nullptr : rules.front();
}

}  // namespace nj::model
