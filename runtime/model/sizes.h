// Keeps a default from standing in for a width or an eps that the config gives in another place.
#pragma once

#include <map>
#include <set>
#include <string>

#include "runtime/core/json.h"
#include "runtime/model/budget.h"

namespace nj::model {

// Where transformers keeps the keys that differ in single layers.
inline constexpr const char* kPerLayerKey = "per_layer_config";

// The numbers that a model's widths and eps came from. Each is named by its path in the config.
class Sizes {
 public:
  void add(const std::string& path, double value) { values_.emplace(path, value); }

  // A key that a family knows to set none of its norms, whatever its name suggests.
  void add_unrelated(const std::string& path) { unrelated_.insert(path); }

  // Rejects a config that leaves one of the numbers out, and has a different one under a key of the
  // same meaning that nothing reads: beside it, further out, or one level further in.
  // Rejects too a number that differs in single layers, unless the family follows that.
  void check_defaults(const Json& config, Budget& budget) const;

 private:
  void check_object(const std::string& path, const Json& object, const std::string& prefix,
                    Budget& budget) const;
  void check_layers(const std::string& path, const Json& holder, const std::string& prefix,
                    Budget& budget) const;
  bool reads_from(const std::string& prefix) const;
  bool uses(std::string_view key, double value) const;

  std::map<std::string, double> values_;
  std::set<std::string> unrelated_;
};

}  // namespace nj::model
