#include "runtime/model/quantization.h"

#include <algorithm>
#include <array>
#include <map>

#include "runtime/core/error.h"
#include "runtime/core/text.h"
#include "runtime/model/quant_schemes.h"

namespace nj::model {
namespace {

constexpr size_t kMaxGroups = 256;
constexpr auto kIgnoreKeys = std::to_array<std::string_view>(
    {"ignore", "ignored_layers", "modules_to_not_convert", "exclude_modules", "exclude"});

const Json* find_quantization(const Json& config) {
  for (const Json* holder : {&config, config.find("text_config")}) {
    for (const std::string_view key : {"quantization_config", "compression_config"}) {
      if (const Json* found = holder == nullptr ? nullptr : holder->find(key)) {
        return found;
      }
    }
  }
  return config.find("quantization");
}

// A mixture's router stays in the model's type, whatever a config says.
bool is_router(std::string_view path) {
  return path.ends_with(".gate") || path.ends_with("_gate") ||
         path.find(".router") != std::string_view::npos;
}

}  // namespace

Quantization::Quantization(const Json& config, Listing& listing) {
  const Json* quantization = find_quantization(config);
  if (quantization == nullptr) {
    return;
  }
  try {
    read(*quantization);
  } catch (const Error& error) {
    groups_.clear();
    listing.add_note(
        fmt::format("no quantized ops are listed for this quantization_config: {}", error.what()));
  }
}

void Quantization::read(const Json& config) {
  config.as_object("it");
  if (const Json* groups = config.find("config_groups")) {
    read_groups(*groups);
  } else if (const Json* layers = config.find("quantized_layers")) {
    read_layers(*layers);
  } else {
    groups_.push_back({.targets = std::nullopt, .quant = quant_of_method(config)});
  }
  for (const std::string_view key : kIgnoreKeys) {
    const Json* patterns = quantizes_inputs() ? config.find(key) : nullptr;
    for (const Json& pattern : patterns == nullptr ? Json::Array() : patterns->as_array(key)) {
      ignored_.add(pattern.as_string(key));
    }
  }
}

void Quantization::read_groups(const Json& groups) {
  if (groups.as_object("config_groups").size() > kMaxGroups) {
    reject("it has more than {} config_groups", kMaxGroups);
  }
  for (const auto& [name, group] : groups.as_object("config_groups")) {
    const Json* inputs = group.find("input_activations");
    Group read{.targets = NamePatterns(),
               .quant = inputs == nullptr ? Json() : quant_of_activations(*inputs)};
    for (const Json& target : group.at("targets").as_array("targets")) {
      if (target == Json("Linear")) {
        read.targets.reset();
        break;
      }
      read.targets->add(target.as_string("a target"));
    }
    groups_.push_back(std::move(read));
  }
  // A group that names a module goes before one that takes them all.
  std::ranges::stable_partition(groups_,
                                [](const Group& each) { return each.targets.has_value(); });
}

void Quantization::read_layers(const Json& layers) {
  std::map<std::string, NamePatterns> by_algorithm;
  for (const auto& [path, layer] : layers.as_object("quantized_layers")) {
    by_algorithm[layer.at("quant_algo").as_string("quant_algo")].add(path);
  }
  for (const auto& [algorithm, targets] : by_algorithm) {
    groups_.push_back(
        {.targets = targets, .quant = quant_of_method(Json::Object{{"quant_algo", algorithm}})});
  }
}

bool Quantization::quantizes_inputs() const {
  return std::ranges::any_of(groups_, [](const Group& group) { return !group.quant.is_null(); });
}

Json Quantization::quant_for(const std::string& path, Budget& budget) const {
  // One module holds all experts, but a checkpoint names their matrices one by one.
  const std::string name = path.ends_with(".experts") ? path + ".0.up_proj" : path;
  if (is_router(path) || ignored_.matches(name, budget)) {
    return {};
  }
  const auto found = std::ranges::find_if(groups_, [&](const Group& group) {
    return !group.targets || group.targets->matches(name, budget);
  });
  return found == groups_.end() ? Json() : found->quant;
}

std::vector<Json> distinct_quants(const std::vector<Json>& wanted) {
  std::vector<Json> quants;
  for (const Json& quant : wanted) {
    if (std::ranges::count(quants, quant) == 0) {
      quants.push_back(quant);
    }
  }
  const bool keeps_y = quants.size() > 1;
  std::erase(quants, Json());
  for (Json& quant : quants) {
    quant.set("keep_y", keeps_y);
  }
  return quants;
}

std::optional<Op> with_quant(const Op& op, const Json& quant, Listing& listing) {
  Json description = nj::to_json(op);
  description.set("quant", quant);
  try {
    return parse_op(description);
  } catch (const Error& error) {
    listing.add_note(
        fmt::format("a norm of width {} is not listed quantized: {}", op.hidden, error.what()));
    return std::nullopt;
  }
}

}  // namespace nj::model
