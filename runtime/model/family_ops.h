// Turns the rules and the sandwiches of a family into ops, for one config.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/core/error.h"
#include "runtime/core/op.h"
#include "runtime/model/families.h"
#include "runtime/model/sandwich.h"
#include "runtime/model/scope.h"

namespace nj::model {

// Says in each error of `work` what it was for.
template <typename Work>
void needed_for(const std::string& purpose, Work work) {
  try {
    work();
  } catch (const Error& error) {
    reject("{} (needed for {})", error.what(), purpose);
  }
}

class FamilyOps {
 public:
  FamilyOps(const Family& family, DType dtype, Scope& scope, Sizes& sizes, Budget& budget);

  // What a rule's modules compute.
  Op plain(const Rule& rule);

  // The same with the residual add before it, and with the keys of `changes`.
  Op fused(const Rule& rule, const Json& changes = Json::Object());

  // Nothing if the model lacks the sandwich, or one of its norms.
  std::optional<SandwichOps> halves(const Sandwich& sandwich);

  // The rules that this config has for a site.
  std::vector<const Rule*> rules_at(const std::string& site);

 private:
  Json description_of(const Rule& rule) const;
  Op with_add(const Json& plain_description, const Json& changes);
  Op evaluate(const Json& description);
  Json evaluate_keys(Json keys);
  // Null if this config switches the norm off.
  const Rule* rule_at(const std::string& site);

  const Family* family_;
  DType dtype_;
  Scope* scope_;
  Sizes* sizes_;
  Budget* budget_;
  std::map<std::string_view, std::vector<const Rule*>> rules_by_site_;
};

}  // namespace nj::model
