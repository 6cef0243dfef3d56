#include "runtime/model/families.h"

#include <algorithm>
#include <array>

#include "embedded/runtime/model/families.json.h"
#include "runtime/core/error.h"
#include "runtime/core/text.h"

namespace nj::model {
namespace {

constexpr auto kFamilyKeys =
    std::to_array<std::string_view>({"like", "prefix", "defaults", "nullable", "op", "fused",
                                     "norms", "more_norms", "sandwiches", "parts"});
constexpr auto kRuleKeys = std::to_array<std::string_view>({"sites", "when", "add", "op", "fused"});
constexpr auto kSandwichKeys =
    std::to_array<std::string_view>({"post", "scale", "next", "when", "fused"});
constexpr auto kPartKeys =
    std::to_array<std::string_view>({"config", "family", "default_family", "prefix"});

const Json& built_in() {
  static const Json kTable = Json::parse(embedded::runtime_model_families_json, "families.json");
  return kTable;
}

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
          .prefix = json.at("prefix").as_string("prefix")};
}

// Changes `family` as a table's entry says.
void apply_entry(const Json& entry, Family& family) {
  entry.check_keys("its entry", kFamilyKeys);
  if (const Json* prefix = entry.find("prefix")) {
    family.prefix = prefix->as_string("prefix");
  }
  const Json defaults = object_at(entry, "defaults");
  for (const auto& [key, value] : defaults.as_object("defaults")) {
    family.defaults[key] = value;
  }
  family.op = merged(family.op, object_at(entry, "op"));
  family.fused = merged(family.fused, object_at(entry, "fused"));
  for (const std::string& key : strings_at(entry, "nullable")) {
    family.nullable.insert(key);
  }
  if (entry.find("norms") != nullptr) {
    family.rules.clear();
  }
  for (const std::string_view key : {"norms", "more_norms"}) {
    for (const Json& rule : list_at(entry, key)) {
      family.rules.push_back(read_rule(rule));
    }
  }
  // Other norms may have the same paths in other places, so they inherit no sandwiches.
  if (entry.find("norms") != nullptr || entry.find("sandwiches") != nullptr) {
    family.sandwiches.clear();
  }
  for (const Json& sandwich : list_at(entry, "sandwiches")) {
    family.sandwiches.push_back(read_sandwich(sandwich));
  }
  if (entry.find("parts") != nullptr) {
    family.parts.clear();
  }
  for (const Json& part : list_at(entry, "parts")) {
    family.parts.push_back(read_part(part));
  }
  if (family.rules.empty() && family.parts.empty()) {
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
  for (const auto& [known, entry] : built_in().as_object("")) {
    if (spelling_of(known) == spelling) {
      reject("unknown model family {}; did you mean \"{}\"?", quote(name), known);
    }
  }
  reject(
      "unknown model family {0}. To add it, describe its norms in a JSON file, and pass that with "
      "--families (the option \"families\" in the APIs). If its code has the norms of Llama, the "
      "whole file is {{{0}: {{\"like\": \"llama\"}}}}. The manual's page on models has the format",
      quote(name));
}

struct Entry {
  std::string_view name;
  const Json* json;
};

// The entry of `name` and those that it is like, with the one that is like no other first.
std::vector<Entry> find_lineage(std::string_view name, Json own, Budget& budget) {
  std::vector<Entry> lineage;
  std::set<const Json*> seen;
  while (true) {
    budget.search(own, name);
    const Json* own_entry = own.find(name);
    const Json* entry = own_entry == nullptr ? built_in().find(name) : own_entry;
    if (entry == nullptr) {
      refuse_unknown(name);
    }
    if (!seen.insert(entry).second) {
      reject("families are like each other in a circle, through {}", quote(name));
    }
    budget.use(name.size());
    budget.use(*entry);
    lineage.push_back({.name = name, .json = entry});
    const Json* like = entry->find("like");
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
  for (const auto& [name, entry] : find_lineage(model_type, own, budget)) {
    budget.use(family.op);
    budget.use(family.fused);
    try {
      apply_entry(*entry, family);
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
