// The table of model families: families.json, and the user's own. docs/families.md has the format.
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
  Json when = true;         // Whether the model has them.
  Json add = false;         // Whether their input is a residual sum.
  bool is_in_head = false;  // Outside the family's prefix, and absent from a part without a head.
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
  Json when = true;
  bool has_head = false;  // The whole model lies under `prefix`, and not its base alone.
};

// The rotary embedding beside a family's per-head norms.
struct Rotation {
  std::vector<std::string> sites;  // Of the norms of Q and K, and of V if it has one.
  Json head;                       // The size of the heads that it is for; null for any.
  Json heads;
  Json kv_heads;
  Json step;  // Without its width.
  // How much of a head turns by default. Nothing if the family always turns all of it.
  std::optional<double> share;
  Json dtypes;
  bool has_weight_per_head = false;
  bool is_before_norm = false;
};

// The matrix products that read a norm's output, in one kind of layer.
struct Feed {
  std::string site;
  std::vector<std::string> readers;
};

// Configs for which the family has no right answer.
struct Refusal {
  Json when = true;
  std::string reason;
};

// An entry of the table, with all that it takes from the one that it is `like`.
struct Family {
  std::string name;
  std::string prefix;
  std::map<std::string, Json> defaults;
  std::set<std::string> nullable;
  std::vector<std::string> fixed;      // Keys that must have their defaults.
  std::vector<std::string> unrelated;  // Keys that only look like a width or an eps.
  std::vector<std::string> unlisted;   // Kinds of norm that it has and no op describes.
  Json op = Json::Object();
  Json fused = Json::Object();
  std::vector<Rule> rules;
  std::vector<Rule> chains;
  std::vector<Sandwich> sandwiches;
  std::vector<Rotation> rotations;
  std::vector<Feed> feeds;
  std::vector<Part> parts;
  std::vector<Refusal> refusals;
};

// Ends each message about a model that the table cannot answer for.
inline constexpr std::string_view kHowToDerive =
    "To measure its norms, load the model in Python and call normjit.torch.derive(model): that "
    "gives its ops, and a file for --families (the option \"families\" in the APIs)";

// Finds a family among `own`, which is null or a table, and then among the built-in ones.
Family find_family(std::string_view model_type, const Json& own, Budget& budget);

// `base` with the members of `changes` added or replaced.
Json merged(const Json& base, const Json& changes);

}  // namespace nj::model
