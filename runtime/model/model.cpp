#include "runtime/model/model.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>
#include <set>

#include "runtime/core/error.h"
#include "runtime/core/file.h"
#include "runtime/core/short_form.h"
#include "runtime/core/text.h"
#include "runtime/model/families.h"
#include "runtime/model/family_ops.h"
#include "runtime/model/sandwich.h"
#include "runtime/model/scope.h"

namespace nj::model {
namespace {

constexpr int kMaxPartDepth = 8;

constexpr auto kOptionKeys = std::to_array<std::string_view>({"dtype", "families", "fusions"});

DType read_dtype(const Json& json, std::string_view what) {
  const DType dtype = parse_dtype(json.as_string(what), what, is_real);
  if (!is_real(dtype)) {
    reject("{} must be f16, bf16, f32 or f64, not {}", what, name_of(dtype));
  }
  return dtype;
}

// transformers 5 writes "dtype" and earlier releases "torch_dtype". Some multimodal configs have it
// in their text part alone.
std::optional<DType> find_dtype(const Json& config) {
  for (const Json* holder : {&config, config.find("text_config")}) {
    for (const std::string_view key : {"dtype", "torch_dtype"}) {
      const Json* value = holder == nullptr ? nullptr : holder->find(key);
      if (value == nullptr) {
        continue;
      }
      try {
        return read_dtype(*value, key);
      } catch (const Error& error) {
        reject("{}. Choose the type with --dtype (the option \"dtype\" in the APIs)", error.what());
      }
    }
  }
  return std::nullopt;
}

std::string joined_path(const std::string& prefix, const std::string& path) {
  return prefix.empty() ? path : prefix + "." + path;
}

// A module's path, and the operands that take its parameters.
std::string with_operands(const std::string& path, const Op& op, const std::string& prefix) {
  std::vector<std::string> names;
  if (op.weight) {
    names.push_back(prefix + "weight");
  }
  if (op.bias) {
    names.push_back(prefix + "bias");
  }
  return names.empty() ? path : fmt::format("{} ({})", path, join(names));
}

// Adds the ops of a config, and of the configs nested in it, to a model.
class Collector {
 public:
  Collector(Model& model, const Options& options, Budget& budget)
      : model_(&model), options_(&options), budget_(&budget) {}

  void collect(const Value& config, const Family& family, const std::string& prefix, int depth) {
    config.json.as_object(config.name);
    if (depth == kMaxPartDepth) {
      reject("the family {} has parts nested more than {} deep", quote(family.name), kMaxPartDepth);
    }
    Scope scope(config.json, family, config.name.empty() ? "" : config.name + ".", *budget_);
    for (const Part& part : family.parts) {
      budget_->use(prefix.size());
      const Value nested = scope.evaluate(part.config);
      if (!nested.json.is_null()) {
        collect(nested, family_of(part, nested), joined_path(prefix, part.prefix), depth + 1);
      }
    }
    FamilyOps ops(family, model_->dtype, scope, *budget_);
    for (const Rule& rule : family.rules) {
      try {
        collect_rule(rule, ops, scope, prefix);
      } catch (const Error& error) {
        reject("{} (needed for {})", error.what(), joined_path(prefix, rule.sites.front()));
      }
    }
    if (!options_->fusions) {
      return;
    }
    for (const Sandwich& sandwich : family.sandwiches) {
      try {
        collect_sandwich(sandwich, ops, prefix);
      } catch (const Error& error) {
        reject("{} (needed for the sandwich of {})", error.what(),
               joined_path(prefix, sandwich.post));
      }
    }
  }

 private:
  Family family_of(const Part& part, const Value& config) const {
    if (part.names_own_family) {
      budget_->search(config.json, "model_type");
      if (const Json* type = config.json.find("model_type")) {
        return find_family(type->as_string(config.name + ".model_type"), options_->families,
                           *budget_);
      }
    }
    return find_family(part.family, options_->families, *budget_);
  }

  void collect_rule(const Rule& rule, FamilyOps& ops, Scope& scope, const std::string& prefix) {
    if (!scope.holds(rule.when)) {
      return;
    }
    add_sites(position_of(ops.plain(rule)), rule, prefix);
    if (scope.holds(rule.add)) {
      add_sites(position_of(ops.fused(rule)), rule, prefix);
    }
  }

  void collect_sandwich(const Sandwich& sandwich, FamilyOps& ops, const std::string& prefix) {
    const std::optional<SandwichOps> found = ops.halves(sandwich);
    if (!found) {
      return;
    }
    const Op chain = chain_of(*found);
    budget_->use(nj::to_json(chain));
    std::string site = with_operands(joined_path(prefix, sandwich.post), found->post, kPostPrefix);
    if (sandwich.scale) {
      site += fmt::format(" -> {} ({})", joined_path(prefix, *sandwich.scale), kSumScale);
    }
    if (sandwich.next) {
      site += " -> " + with_operands(joined_path(prefix, *sandwich.next), found->fused, "");
    }
    add_site(position_of(chain), std::move(site));
  }

  // Adds the op to the model if it is new.
  size_t position_of(const Op& op) {
    const auto [entry, is_new] = positions_.emplace(nj::to_json(op).dump(), model_->ops.size());
    if (is_new) {
      model_->ops.push_back({.sites = {}, .op = op});
    }
    return entry->second;
  }

  void add_sites(size_t position, const Rule& rule, const std::string& prefix) {
    for (const std::string& site : rule.sites) {
      add_site(position, joined_path(prefix, site));
    }
  }

  void add_site(size_t position, std::string site) {
    budget_->use(site.size());
    if (listed_sites_.emplace(position, site).second) {
      model_->ops[position].sites.push_back(std::move(site));
    }
  }

  Model* model_;
  const Options* options_;
  Budget* budget_;
  std::map<std::string, size_t> positions_;  // Of the model's ops, by their descriptions.
  std::set<std::pair<size_t, std::string>> listed_sites_;
};

}  // namespace

Options parse_options(const Json& options) {
  Options parsed;
  if (options.is_null()) {
    return parsed;
  }
  options.check_keys("the model's options", kOptionKeys);
  if (const Json* dtype = options.find("dtype")) {
    parsed.dtype = read_dtype(*dtype, "dtype");
  }
  if (const Json* families = options.find("families")) {
    const std::string name = families->is_string() ? families->as_string("") : "families";
    parsed.families = families->is_string() ? Json::parse(read_file(name), name) : *families;
    parsed.families.as_object(name);
  }
  if (const Json* fusions = options.find("fusions")) {
    parsed.fusions = fusions->as_bool("fusions");
  }
  return parsed;
}

Model describe(const Json& config, const Options& options) {
  config.as_object("a model's config");
  const Json* model_type = config.find("model_type");
  if (model_type == nullptr) {
    reject(
        "the config has no \"model_type\", and its other keys do not determine its norms. Use the "
        "config.json that transformers saves, or add the key");
  }
  Budget budget;
  const Family family = find_family(model_type->as_string("model_type"), options.families, budget);
  const std::optional<DType> dtype = options.dtype ? options.dtype : find_dtype(config);
  Model model{.family = family.name,
              .dtype = dtype.value_or(kDefaultDType),
              .dtype_is_default = !dtype,
              .ops = {}};
  Collector(model, options, budget).collect({.json = config, .name = ""}, family, family.prefix, 0);
  if (options.fusions) {
    std::ranges::stable_partition(model.ops, is_short_form, &ModelOp::op);
  }
  return model;
}

std::string config_file(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored) ? path + "/config.json" : path;
}

Model read(const std::string& path, const Options& options) {
  const std::string file = config_file(path);
  const Json config = Json::parse(read_file(file), file);
  try {
    return describe(config, options);
  } catch (const Error& error) {
    fail(error.status(), "{}: {}", file, error.what());
  }
}

Json to_json(const Model& model) {
  Json::Array items;
  for (const auto& [sites, op] : model.ops) {
    items.emplace_back(
        Json::Object{{"sites", Json::Array(sites.begin(), sites.end())}, {"op", nj::to_json(op)}});
  }
  return items;
}

}  // namespace nj::model
