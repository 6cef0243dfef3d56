#include "runtime/model/families.h"

#include <algorithm>
#include <array>

#include "runtime/core/error.h"
#include "runtime/core/text.h"
#include "runtime/model/built_in.h"

namespace nj::model {
namespace {

constexpr auto kFamilyKeys = std::to_array<std::string_view>(
    {"like", "prefix", "defaults", "nullable", "fixed", "unrelated", "unlisted", "op", "fused",
     "norms", "more_norms", "chains", "sandwiches", "rotations", "feeds", "parts", "refusals"});
constexpr auto kRuleKeys =
    std::to_array<std::string_view>({"sites", "when", "add", "head", "op", "fused"});
constexpr auto kSandwichKeys =
    std::to_array<std::string_view>({"post", "scale", "next", "when", "fused"});
constexpr auto kRotationKeys =
    std::to_array<std::string_view>({"sites", "head", "heads", "kv_heads", "step", "share",
                                     "dtypes", "weight_per_head", "before_norm"});
constexpr auto kFeedKeys = std::to_array<std::string_view>({"site", "readers"});
constexpr auto kPartKeys = std::to_array<std::string_view>(
    {"config", "family", "default_family", "prefix", "when", "head"});
constexpr auto kRefusalKeys = std::to_array<std::string_view>({"when", "reason"});

constexpr size_t kMaxReadersBytes = 256;

Json value_or(const Json& object, std::string_view key, const Json& fallback) {
  const Json* value = object.find(key);
  return value == nullptr ? fallback : *value;
}

Json::Array list_at(const Json& object, std::string_view key) {
  return value_or(object, key, Json::Array()).as_array(key);
}

Json object_at(const Json& object, std::string_view key) {
  return value_or(object, key, Json::Object()).as_object(key);
}

std::vector<std::string> strings_at(const Json& object, std::string_view key) {
  const std::string what = fmt::format("each item of {}", key);
  std::vector<std::string> strings;
  for (const Json& item : list_at(object, key)) {
    strings.push_back(item.as_string(what));
  }
  return strings;
}

std::optional<std::string> string_at(const Json& object, std::string_view key) {
  const Json* value = object.find(key);
  return value == nullptr ? std::nullopt : std::optional(value->as_string(key));
}

Rule read_rule(const Json& json) {
  json.check_keys("an item of norms", kRuleKeys);
  Rule rule{.sites = strings_at(json, "sites"),
            .when = value_or(json, "when", true),
            .add = value_or(json, "add", false),
            .is_in_head = value_or(json, "head", false).as_bool("head"),
            .op = object_at(json, "op"),
            .fused = object_at(json, "fused")};
  if (rule.sites.empty()) {
    reject("each item of norms needs sites, the paths of its modules");
  }
  return rule;
}

Sandwich read_sandwich(const Json& json) {
  json.check_keys("an item of sandwiches", kSandwichKeys);
  return {.post = json.at("post").as_string("post"),
          .scale = string_at(json, "scale"),
          .next = string_at(json, "next"),
          .when = value_or(json, "when", true),
          .fused = object_at(json, "fused")};
}

Part read_part(const Json& json) {
  json.check_keys("an item of parts", kPartKeys);
  const bool names_own_family = json.find("default_family") != nullptr;
  const std::string_view family_key = names_own_family ? "default_family" : "family";
  return {.config = json.at("config"),
          .family = json.at(family_key).as_string(family_key),
          .names_own_family = names_own_family,
          .prefix = json.at("prefix").as_string("prefix"),
          .when = value_or(json, "when", true),
          .has_head = value_or(json, "head", false).as_bool("head")};
}

Rotation read_rotation(const Json& json) {
  json.check_keys("an item of rotations", kRotationKeys);
  const Json* share = json.find("share");
  Rotation rotation{
      .sites = strings_at(json, "sites"),
      .head = value_or(json, "head", Json()),
      .heads = value_or(json, "heads", "num_attention_heads"),
      .kv_heads = value_or(json, "kv_heads", "num_key_value_heads"),
      .step = json.at("step").as_object("step"),
      .share = share == nullptr ? std::nullopt : std::optional(share->as_number("share")),
      .dtypes = object_at(json, "dtypes"),
      .has_weight_per_head = value_or(json, "weight_per_head", false).as_bool("weight_per_head"),
      .is_before_norm = value_or(json, "before_norm", false).as_bool("before_norm")};
  if (rotation.sites.size() != 2 && rotation.sites.size() != 3) {
    reject("each item of rotations needs sites: the norms of Q, K and perhaps V");
  }
  return rotation;
}

Feed read_feed(const Json& json) {
  json.check_keys("an item of feeds", kFeedKeys);
  Feed feed{.site = json.at("site").as_string("site"), .readers = {}};
  for (const std::string& paths : strings_at(json, "readers")) {
    // "a.{b,c}" is a.b and a.c.
    const size_t brace = paths.ends_with('}') ? paths.find('{') : std::string::npos;
    if (brace == std::string::npos || paths.size() > kMaxReadersBytes) {
      feed.readers.push_back(paths);
      continue;
    }
    for (const std::string& name : split(paths.substr(brace + 1, paths.size() - brace - 2), ',')) {
      feed.readers.push_back(paths.substr(0, brace) + name);
    }
  }
  return feed;
}

Refusal read_refusal(const Json& json) {
  json.check_keys("an item of refusals", kRefusalKeys);
  return {.when = value_or(json, "when", true), .reason = json.at("reason").as_string("reason")};
}

// An entry's list takes the place of the one that it inherits.
template <typename Item>
void replace_list(const Json& entry, std::string_view key, Item (*read)(const Json&),
                  std::vector<Item>& items) {
  if (entry.find(key) != nullptr) {
    items.clear();
  }
  for (const Json& item : list_at(entry, key)) {
    items.push_back(read(item));
  }
}

void apply_keys(const Json& entry, Family& family) {
  const Json defaults = object_at(entry, "defaults");
  for (const auto& [key, value] : defaults.as_object("defaults")) {
    family.defaults[key] = value;
  }
  for (const std::string& key : strings_at(entry, "nullable")) {
    family.nullable.insert(key);
  }
  for (const auto& [key, list] :
       {std::pair{"fixed", &family.fixed}, std::pair{"unrelated", &family.unrelated},
        std::pair{"unlisted", &family.unlisted}}) {
    if (entry.find(key) != nullptr) {
      *list = strings_at(entry, key);
    }
  }
}

void apply_norms(const Json& entry, Family& family) {
  family.op = merged(family.op, object_at(entry, "op"));
  family.fused = merged(family.fused, object_at(entry, "fused"));
  // Other norms may have the same paths in other places, so they inherit no fusions.
  if (entry.find("norms") != nullptr) {
    family.chains.clear();
    family.sandwiches.clear();
    family.rotations.clear();
    family.feeds.clear();
  }
  replace_list(entry, "norms", read_rule, family.rules);
  for (const Json& rule : list_at(entry, "more_norms")) {
    family.rules.push_back(read_rule(rule));
  }
  replace_list(entry, "chains", read_rule, family.chains);
  replace_list(entry, "sandwiches", read_sandwich, family.sandwiches);
  replace_list(entry, "rotations", read_rotation, family.rotations);
  replace_list(entry, "feeds", read_feed, family.feeds);
}

// Changes `family` as a table's entry says.
void apply_entry(const Json& entry, Family& family) {
  entry.check_keys("its entry", kFamilyKeys);
  family.prefix = string_at(entry, "prefix").value_or(family.prefix);
  apply_keys(entry, family);
  apply_norms(entry, family);
  replace_list(entry, "parts", read_part, family.parts);
  replace_list(entry, "refusals", read_refusal, family.refusals);
  const bool is_empty = family.rules.empty() && family.parts.empty();
  if (is_empty && family.refusals.empty() && entry.find("norms") == nullptr) {
    reject("it needs norms, parts, or a family that it is like");
  }
}

// The lower-case letters and digits of a name.
std::string spelling_of(std::string_view name) {
  std::string spelling = to_lower(name);
  std::erase_if(spelling, [](char letter) {
    return (letter < 'a' || letter > 'z') && (letter < '0' || letter > '9');
  });
  return spelling;
}

[[noreturn]] void refuse_unknown(std::string_view name) {
  // No other likeness is a hint: gemma and gemma2 have different norms.
  const std::string spelling = spelling_of(name);
  for (const BuiltInEntry& known : built_in_entries()) {
    if (spelling_of(known.name) == spelling) {
      reject("unknown model family {}; did you mean \"{}\"?", quote(name), known.name);
    }
  }
  reject("unknown model family {}. {}", quote(name), kHowToDerive);
}

Json built_in_entry(std::string_view name) {
  const std::span<const BuiltInEntry> entries = built_in_entries();
  const auto found = std::ranges::find(entries, name, &BuiltInEntry::name);
  if (found == entries.end()) {
    refuse_unknown(name);
  }
  return Json::parse(found->json, name);
}

struct Entry {
  std::string name;
  Json json;
};

// The entry of `name` and those that it is like, with the one that is like no other first.
std::vector<Entry> find_lineage(std::string name, Json own, Budget& budget) {
  std::vector<Entry> lineage;
  std::set<const Json*> seen;
  while (true) {
    budget.search(own, name);
    const Json* own_entry = own.find(name);
    if (own_entry != nullptr && !seen.insert(own_entry).second) {
      reject("families are like each other in a circle, through {}", quote(name));
    }
    const Json entry = own_entry == nullptr ? built_in_entry(name) : *own_entry;
    budget.use(name.size());
    budget.use(entry);
    lineage.push_back({.name = name, .json = entry});
    const Json* like = entry.find("like");
    if (like == nullptr) {
      std::ranges::reverse(lineage);
      return lineage;
    }
    // A user's entry may amend the built-in one of its name, but changes no other built-in one.
    const std::string& base = like->as_string("like");
    if (own_entry == nullptr || base == name) {
      own = Json();
    }
    name = base;
  }
}

}  // namespace

Family find_family(std::string_view model_type, const Json& own, Budget& budget) {
  Family family;
  family.name = model_type;
  for (const auto& [name, entry] : find_lineage(family.name, own, budget)) {
    budget.use(family.op);
    budget.use(family.fused);
    try {
      apply_entry(entry, family);
    } catch (const Error& error) {
      reject("the family {} is wrong: {}", quote(name), error.what());
    }
  }
  return family;
}

Json merged(const Json& base, const Json& changes) {
  Json::Object members;
  std::map<std::string_view, size_t> positions;
  for (const Json* source : {&base, &changes}) {
    for (const auto& [key, value] : source->as_object("")) {
      const auto [position, is_new] = positions.emplace(key, members.size());
      if (is_new) {
        members.emplace_back(key, value);
      } else {
        members[position->second].second = value;
      }
    }
  }
  return members;
}

}  // namespace nj::model
