#include "runtime/model/collector.h"

#include "runtime/core/error.h"
#include "runtime/core/short_form.h"
#include "runtime/core/text.h"
#include "runtime/model/family_ops.h"
#include "runtime/model/fusions.h"
#include "runtime/model/paths.h"
#include "runtime/model/scope.h"

namespace nj::model {
namespace {

constexpr int kMaxPartDepth = 8;

// Where a family's modules lie in the model.
struct Place {
  std::string base;
  std::optional<std::string> head;  // Nothing for a part that is a base model alone.
  int depth = 0;
};

Place whole_model_at(const std::string& path, const Family& family, int depth) {
  return {.base = joined_path(path, family.prefix), .head = path, .depth = depth};
}

std::string way_past_refusal(const Family& family) {
  if (family.rules.empty()) {
    return std::string(kHowToDerive);
  }
  return fmt::format(
      "To list its other norms, pass --families (the option \"families\" in the APIs) a file that "
      "holds {{{0}: {{\"like\": {0}, \"refusals\": []}}}}",
      quote(family.name));
}

class Collector {
 public:
  Collector(const Json& config, DType dtype, const Options& options, Budget& budget,
            Listing& listing)
      : dtype_(dtype), options_(&options), budget_(&budget), listing_(&listing) {
    if (options.fusions) {
      quantization_.emplace(config, listing);
    }
  }

  void collect(const Value& config, const Family& family, const Place& place) {
    config.json.as_object(config.name);
    if (place.depth == kMaxPartDepth) {
      reject("the family {} has parts nested more than {} deep", quote(family.name), kMaxPartDepth);
    }
    const std::string path = config.name.empty() ? "" : config.name + ".";
    Scope scope(config.json, family, path, *budget_);
    check_scope(family, scope);
    for (const std::string& key : family.unrelated) {
      budget_->use(path.size());
      sizes_.add_unrelated(path + key);
    }
    if (family.defaults.contains(kPerLayerKey)) {
      sizes_.add_unrelated(path + kPerLayerKey);
    }
    if (!family.unlisted.empty()) {
      listing_->add_note(fmt::format("{} also has modules that no op describes: {}", family.name,
                                     join(family.unlisted)));
    }
    for (const Part& part : family.parts) {
      collect_part(part, scope, place);
    }
    FamilyOps ops(family, dtype_, scope, sizes_, *budget_);
    for (const Rule& rule : family.rules) {
      const std::optional<std::string> prefix = rule.is_in_head ? place.head : place.base;
      if (prefix) {
        needed_for(joined_path(*prefix, rule.sites.front()),
                   [&] { collect_rule(rule, ops, scope, *prefix); });
      }
    }
    if (quantization_) {
      list_fusions({.family = &family, .ops = &ops, .scope = &scope, .prefix = place.base},
                   *quantization_, *budget_, *listing_);
    }
  }

  const Sizes& sizes() const { return sizes_; }

 private:
  // Rejects a config that the family was not measured for.
  void check_scope(const Family& family, Scope& scope) const {
    for (const Refusal& refusal : family.refusals) {
      if (scope.holds(refusal.when)) {
        reject("this {} model cannot be listed: {}. {}", quote(family.name),
               printable(refusal.reason), way_past_refusal(family));
      }
    }
    const Json empty = Json::Object();
    Scope defaults(empty, family, "", *budget_);
    for (const std::string& key : family.fixed) {
      const Value value = scope.evaluate(key);
      const Json expected = defaults.evaluate(key).json;
      budget_->compare(expected);
      if (value.json != expected) {
        reject("{} changes the norms of {}, which are known only where it is {}. {}",
               quote(value.name), quote(family.name), printable(expected.dump()), kHowToDerive);
      }
    }
  }

  void collect_part(const Part& part, Scope& scope, const Place& place) {
    budget_->use(place.base.size());
    const Value nested = scope.evaluate(part.config);
    if (nested.json.is_null() || !scope.holds(part.when)) {
      return;
    }
    const Family family = find_family(type_of(part, nested, scope), options_->families, *budget_);
    const std::string path = joined_path(place.base, part.prefix);
    collect(nested, family,
            part.has_head ? whole_model_at(path, family, place.depth + 1)
                          : Place{.base = path, .head = std::nullopt, .depth = place.depth + 1});
  }

  // The model_type of a flat config is the whole model's, and not its part's.
  std::string type_of(const Part& part, const Value& config, Scope& scope) const {
    if (!part.names_own_family || config.name == scope.evaluate("self").name) {
      return part.family;
    }
    budget_->search(config.json, "model_type");
    const Json* type = config.json.find("model_type");
    return type == nullptr ? part.family : type->as_string(config.name + ".model_type");
  }

  void collect_rule(const Rule& rule, FamilyOps& ops, Scope& scope, const std::string& prefix) {
    if (!scope.holds(rule.when)) {
      return;
    }
    std::vector<std::string> sites;
    for (const std::string& site : rule.sites) {
      budget_->use(prefix.size());
      sites.push_back(joined_path(prefix, site));
    }
    const Op op = ops.plain(rule);
    if (!is_short_form(op) && !options_->fusions) {
      reject(
          "one of this model's norms takes a chain of steps, which only --fusions (the option "
          "\"fusions\" in the APIs) lists");
    }
    listing_->add(op, sites);
    if (scope.holds(rule.add)) {
      listing_->add(ops.fused(rule), sites);
    }
  }

  DType dtype_;
  const Options* options_;
  Budget* budget_;
  Listing* listing_;
  Sizes sizes_;
  std::optional<Quantization> quantization_;  // Set if fusions are wanted.
};

}  // namespace

void collect_ops(const Json& config, const Family& family, DType dtype, const Options& options,
                 Budget& budget, Listing& listing) {
  Collector collector(config, dtype, options, budget, listing);
  collector.collect({.json = config, .name = ""}, family, whole_model_at("", family, 0));
  collector.sizes().check_defaults(config, budget);
}

}  // namespace nj::model
