#include "runtime/model/fusions.h"

#include <array>

#include "runtime/core/short_form.h"
#include "runtime/model/paths.h"
#include "runtime/model/rotation.h"

namespace nj::model {
namespace {

constexpr auto kLayerCountKeys =
    std::to_array<std::string_view>({"num_hidden_layers", "num_layers", "n_layers", "n_layer"});
constexpr int64_t kMaxLayers = 1024;

using QuantsBySite = std::map<std::string, std::vector<Json>>;

int64_t count_layers(const Json& config) {
  for (const std::string_view key : kLayerCountKeys) {
    if (const Json* count = config.find(key)) {
      return count->as_integer(key, 0, kMaxLayers);
    }
  }
  return 1;
}

// What the matrix products after each norm want, in any layer.
QuantsBySite find_quants(const Tower& tower, const Quantization& quantization, Budget& budget) {
  QuantsBySite quants;
  const int64_t layers = count_layers(tower.scope->evaluate("self").json);
  for (const Feed& feed : tower.family->feeds) {
    std::vector<Json>& found = quants[feed.site];
    for (int64_t layer = 0; layer < layers; ++layer) {
      std::vector<Json> wanted;
      for (const std::string& reader : feed.readers) {
        const std::string path = renamed(reader, "N", std::to_string(layer));
        wanted.push_back(quantization.quant_for(joined_path(tower.prefix, path), budget));
      }
      for (const Json& quant : distinct_quants(wanted)) {
        if (std::ranges::count(found, quant) == 0) {
          found.push_back(quant);
        }
      }
    }
  }
  return quants;
}

void list_quantized(const Tower& tower, const std::string& site, const Json& quant,
                    Listing& listing) {
  for (const Rule* rule : tower.ops->rules_at(site)) {
    std::vector<Op> ops = {tower.ops->plain(*rule)};
    // A gated norm's row is one head or group, and a token's scale would span them all.
    const bool has_row_scale = quant.find("scale") != nullptr && quant.at("scale") == Json("row");
    if (!is_short_form(ops.front()) || (ops.front().gate != Gate::none && has_row_scale)) {
      continue;
    }
    if (tower.scope->holds(rule->add)) {
      ops.push_back(tower.ops->fused(*rule));
    }
    for (const Op& op : ops) {
      if (const std::optional<Op> quantized = with_quant(op, quant, listing)) {
        listing.add_fusion(*quantized, joined_path(tower.prefix, site));
      }
    }
  }
}

void list_chain(const Tower& tower, const Rule& chain, Listing& listing) {
  if (tower.scope->holds(chain.when)) {
    const Op op = tower.ops->plain(chain);
    for (const std::string& site : chain.sites) {
      listing.add_fusion(op, joined_path(tower.prefix, site));
    }
  }
}

}  // namespace

void list_fusions(const Tower& tower, const Quantization& quantization, Budget& budget,
                  Listing& listing) {
  const auto path_of = [&](const std::string& site) { return joined_path(tower.prefix, site); };
  QuantsBySite quants;
  if (quantization.quantizes_inputs()) {
    quants = find_quants(tower, quantization, budget);
  }
  for (const auto& entry : quants) {
    needed_for("the quantized form of " + path_of(entry.first), [&] {
      for (const Json& quant : entry.second) {
        list_quantized(tower, entry.first, quant, listing);
      }
    });
  }
  for (const Sandwich& sandwich : tower.family->sandwiches) {
    needed_for("the sandwich of " + path_of(sandwich.post), [&] {
      if (const std::optional<SandwichOps> found = tower.ops->halves(sandwich)) {
        list_sandwich(*found, site_of_chain(*found, sandwich, path_of),
                      quants[site_of(sandwich.next.value_or(""))], listing);
      }
    });
  }
  for (const Rotation& rotation : tower.family->rotations) {
    needed_for("the rotation after " + path_of(rotation.sites.front()),
               [&] { list_rotation(tower, rotation, listing); });
  }
  for (const Rule& chain : tower.family->chains) {
    needed_for("the chain of " + path_of(chain.sites.front()),
               [&] { list_chain(tower, chain, listing); });
  }
}

}  // namespace nj::model
