// The table of model families: families.json, and the user's own. docs/models.md has the format.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/core/json.h"
#include "runtime/model/budget.h"

namespace nj::model {

// Norm modules that compute the same op.
struct Rule {
  std::vector<std::string> sites;
  Json when = true;  // Whether the model has them.
  Json add = false;  // Whether their input is a residual sum.
  Json op = Json::Object();
  Json fused = Json::Object();
};

// A norm on a branch's output, the residual add after it, and the norm of that sum.
struct Sandwich {
  std::string post;                  // A site of the family's rules.
  std::optional<std::string> scale;  // The path of a tensor that multiplies the sum.
  std::optional<std::string> next;   // A site too, with N+1 for the next layer's index.
  Json when = true;
  Json fused = Json::Object();
};

// A nested config, such as a vision tower's.
struct Part {
  Json config;
  std::string family;
  bool names_own_family = false;  // Its model_type, where it has one, replaces `family`.
  std::string prefix;
};

// An entry of the table, with all that it takes from the one that it is `like`.
struct Family {
  std::string name;
  std::string prefix;
  std::map<std::string, Json> defaults;
  std::set<std::string> nullable;
  Json op = Json::Object();
  Json fused = Json::Object();
  std::vector<Rule> rules;
  std::vector<Sandwich> sandwiches;
  std::vector<Part> parts;
};

// Finds a family among `own`, which is null or a table, and then among the built-in ones.
Family find_family(std::string_view model_type, const Json& own, Budget& budget);

// `base` with the members of `changes` added or replaced.
Json merged(const Json& base, const Json& changes);

}  // namespace nj::model
