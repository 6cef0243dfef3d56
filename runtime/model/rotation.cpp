#include "runtime/model/rotation.h"

#include <array>

#include "runtime/core/short_form.h"
#include "runtime/model/paths.h"

namespace nj::model {
namespace {

constexpr auto kPartNames = std::to_array<std::string_view>({"q", "k", "v"});

// One object, or one for each kind of layer.
std::vector<Json> rope_settings(const Json& config) {
  const Json* settings = config.find("rope_parameters");
  settings = settings != nullptr ? settings : config.find("rope_scaling");
  if (settings == nullptr) {
    return {Json()};
  }
  std::vector<Json> by_kind;
  for (const auto& [kind, member] : settings->as_object("rope_parameters")) {
    if (member.is_object()) {
      by_kind.push_back(member);
    }
  }
  return by_kind.empty() ? std::vector{*settings} : by_kind;
}

Json rope_step(const Rotation& rotation, const Json& config, const Json& settings, const Op& norm) {
  const Json* factor = settings.find("partial_rotary_factor");
  factor = factor != nullptr ? factor : config.find("partial_rotary_factor");
  // A proportional table is as wide as the head, and leaves some of its pairs unturned.
  const Json* type = settings.find("rope_type");
  const bool is_whole = type != nullptr && *type == Json("proportional");
  const double share = factor == nullptr || is_whole ? rotation.share.value_or(1)
                                                     : factor->as_number("partial_rotary_factor");
  const bool is_share = share > 0 && share <= 1;
  if (!is_share || (share != 1 && !rotation.share)) {
    reject("its partial_rotary_factor is {}, which this family is not known to follow", share);
  }
  Json step = merged(
      rotation.step,
      Json::Object{{"width", static_cast<int64_t>(static_cast<double>(norm.hidden) * share)}});
  if (const Json* sections = settings.find("mrope_section");
      sections != nullptr && step.find("sections") != nullptr) {
    step.set("sections", *sections);
  }
  if (const Json* type_of_products = step.find("round_products");
      type_of_products != nullptr && *type_of_products == Json("dtype")) {
    step.set("round_products", name_of(norm.dtype));
  }
  return step;
}

// The norm's steps, with its parameters under the part's name, and rounded where it would store.
Json::Array norm_steps(const Op& norm, std::string_view part, bool has_weight_per_head) {
  const Json chain = nj::to_json(in_steps(norm));
  Json::Array steps = chain.at("steps").as_array("steps");
  for (Json& step : steps) {
    for (const std::string_view key : {"mul", "add"}) {
      if (const Json* name = step.find(key); name != nullptr && name->is_string()) {
        step.set(key, fmt::format("{}_{}", part, name->as_string(key)));
        step.set("per", has_weight_per_head ? "inner" : "column");
      }
    }
  }
  steps.back() = Json::Object{{"round", name_of(norm.dtype)}};
  return steps;
}

// Null where the model has no norm.
using Norms = std::array<std::optional<Op>, kPartNames.size()>;

Op op_of(const Tower& tower, const Rotation& rotation, const Op& query, const Norms& norms,
         const Json& rope) {
  Json::Array parts;
  for (size_t index = 0; index < kPartNames.size(); ++index) {
    const std::string name(kPartNames.at(index));
    const std::optional<Op>& norm = norms.at(index);
    Json::Array steps =
        norm ? norm_steps(*norm, name, rotation.has_weight_per_head) : Json::Array();
    if (norm && (name == "v" || rotation.is_before_norm)) {
      steps.pop_back();  // The store rounds.
    }
    if (name != "v" && rotation.is_before_norm) {
      steps.insert(steps.begin(), {rope, Json::Object{{"round", name_of(query.dtype)}}});
    } else if (name != "v") {
      steps.push_back(rope);
    }
    steps.emplace_back(name == "q" ? Json::Object{{"store", "q"}}
                                   : Json::Object{{"store", name + "_cache"}, {"at", "slots"}});
    const Value heads = tower.scope->evaluate(name == "q" ? rotation.heads : rotation.kv_heads);
    parts.emplace_back(Json::Object{{"from", name + "_in"},
                                    {"hidden", query.hidden},
                                    {"inner", heads.json.as_integer(heads.name, 1, kMaxHidden)},
                                    {"steps", std::move(steps)}});
  }
  return parse_op(Json::Object{
      {"dtype", name_of(query.dtype)}, {"dtypes", rotation.dtypes}, {"parts", std::move(parts)}});
}

void list_for_head(const Tower& tower, const Rotation& rotation, const Op& query,
                   Listing& listing) {
  Norms norms;
  std::vector<std::string> modules;
  for (size_t index = 0; index < rotation.sites.size(); ++index) {
    std::optional<Op>& norm = norms.at(index);
    for (const Rule* rule : tower.ops->rules_at(rotation.sites[index])) {
      if (const Op op = tower.ops->plain(*rule); op.hidden == query.hidden) {
        norm = op;
      }
    }
    if (norm) {
      modules.push_back(with_operands(joined_path(tower.prefix, rotation.sites[index]), *norm,
                                      fmt::format("{}_", kPartNames.at(index))));
    }
  }
  const Json config = tower.scope->evaluate("self").json;
  for (const Json& settings : rope_settings(config)) {
    const Json rope = rope_step(rotation, config, settings, query);
    listing.add_fusion(op_of(tower, rotation, query, norms, rope), join(modules, " | "));
  }
}

}  // namespace

void list_rotation(const Tower& tower, const Rotation& rotation, Listing& listing) {
  for (const Rule* rule : tower.ops->rules_at(rotation.sites.front())) {
    const Op query = tower.ops->plain(*rule);
    if (!rotation.head.is_null() && tower.scope->evaluate(rotation.head).json != query.hidden) {
      continue;
    }
    // The other ops are of use whatever a config says of its rotation.
    try {
      list_for_head(tower, rotation, query, listing);
    } catch (const Error& error) {
      listing.add_note(fmt::format("{} is not listed with its rotation: {}",
                                   joined_path(tower.prefix, rotation.sites.front()),
                                   error.what()));
    }
  }
}

}  // namespace nj::model
