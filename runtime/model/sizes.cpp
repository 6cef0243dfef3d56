#include "runtime/model/sizes.h"

#include <algorithm>
#include <array>

#include "runtime/core/error.h"
#include "runtime/core/text.h"

namespace nj::model {
namespace {

constexpr auto kWidthKeys = std::to_array<std::string_view>(
    {"hidden_size", "d_model", "dim", "n_embd", "n_embed", "embed_dim", "emb_dim", "hidden_dim",
     "model_dim", "width", "embedding_length"});
constexpr auto kHeadKeys = std::to_array<std::string_view>(
    {"head_dim", "attention_head_dim", "head_size", "d_head", "dim_head", "d_kv", "kv_channels"});

std::string_view last_key(std::string_view path) {
  return path.substr(path.rfind('.') + 1);
}

// One name for all the keys that mean the same in one model or another.
std::string_view meaning_of(std::string_view key) {
  if (std::ranges::count(kWidthKeys, key) > 0) {
    return kWidthKeys.front();
  }
  if (std::ranges::count(kHeadKeys, key) > 0) {
    return kHeadKeys.front();
  }
  const bool is_eps = key.ends_with("eps") || key.ends_with("epsilon");
  const bool is_of_norm = key.starts_with("eps") || key.starts_with("ln_") ||
                          key.find("norm") != std::string_view::npos || key.starts_with("rms");
  return is_eps && is_of_norm ? "eps" : key;
}

}  // namespace

void Sizes::check_defaults(const Json& config, Budget& budget) const {
  for (const auto& [path, value] : values_) {
    // The objects on the way to the key, as far as the config has them.
    std::vector<std::pair<std::string, const Json*>> holders;
    const Json* found = &config;
    std::string prefix;
    for (const std::string& key : split(path, '.')) {
      if (found == nullptr || !found->is_object()) {
        break;
      }
      holders.emplace_back(prefix, found);
      budget.search(*found, key);
      found = found->find(key);
      prefix += key + ".";
    }
    check_layers(path, *holders.back().second, holders.back().first, budget);
    if (found != nullptr) {
      continue;
    }
    for (const auto& [holder_prefix, holder] : holders) {
      check_object(path, *holder, holder_prefix, budget);
    }
    for (const auto& [key, member] : holders.back().second->as_object("")) {
      const std::string inner_prefix = holders.back().first + key + ".";
      if (member.is_object() && !reads_from(inner_prefix) &&
          !unrelated_.contains(holders.back().first + key)) {
        check_object(path, member, inner_prefix, budget);
      }
    }
  }
}

void Sizes::check_object(const std::string& path, const Json& object, const std::string& prefix,
                         Budget& budget) const {
  const std::string_view meaning = meaning_of(last_key(path));
  budget.search(object, prefix);
  for (const auto& [key, member] : object.as_object("")) {
    // As linear_head_dim is head_dim in linear_attn_config.
    const bool is_its_end = !path.starts_with(prefix) && path.ends_with("_" + key) &&
                            key.find('_') != std::string::npos;
    if (!member.is_number() || (meaning_of(key) != meaning && !is_its_end)) {
      continue;
    }
    const std::string other = prefix + key;
    budget.use(values_.size());
    const double value = member.as_number(other);
    // Many configs repeat another tower's width at the top.
    if (value != values_.at(path) && !unrelated_.contains(other) && !uses(key, value)) {
      reject(
          "the config is ambiguous: it has no {0}, whose default is {1}, but it has {2}: {3}, "
          "which this family does not read. Set {0} to the value that the model uses",
          quote(path), Json(values_.at(path)).dump(), quote(other), member.dump());
    }
  }
}

void Sizes::check_layers(const std::string& path, const Json& holder, const std::string& prefix,
                         Budget& budget) const {
  const Json* layers = holder.find(kPerLayerKey);
  if (layers == nullptr || !layers->is_object() || unrelated_.contains(prefix + kPerLayerKey)) {
    return;
  }
  for (const auto& [index, layer] : layers->as_object("")) {
    budget.search(layer, path);
    const Json* own = layer.find(last_key(path));
    if (own != nullptr && *own != Json(values_.at(path))) {
      reject("{}{} changes {} for single layers, which this family does not follow", prefix,
             kPerLayerKey, quote(path));
    }
  }
}

bool Sizes::reads_from(const std::string& prefix) const {
  const auto next = values_.lower_bound(prefix);
  return next != values_.end() && next->first.starts_with(prefix);
}

bool Sizes::uses(std::string_view key, double value) const {
  return std::ranges::any_of(values_, [&](const auto& size) {
    return size.second == value && last_key(size.first) == key;
  });
}

}  // namespace nj::model
