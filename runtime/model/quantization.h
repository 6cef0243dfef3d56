// How a quantized checkpoint's matrix products want their input, from its quantization_config.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/core/op.h"
#include "runtime/model/listing.h"
#include "runtime/model/name_patterns.h"

namespace nj::model {

class Quantization {
 public:
  // `config` is the whole model's. What it cannot follow becomes a note, and quantizes nothing.
  Quantization(const Json& config, Listing& listing);

  bool quantizes_inputs() const;

  // The key `quant` of an op that feeds the module at `path`. Null if that reads plain values.
  Json quant_for(const std::string& path, Budget& budget) const;

 private:
  struct Group {
    std::optional<NamePatterns> targets;  // Nothing for every linear module.
    Json quant;
  };

  void read(const Json& config);
  void read_groups(const Json& groups);
  void read_layers(const Json& layers);

  std::vector<Group> groups_;
  NamePatterns ignored_;
};

// The different values among what a norm's readers want, each with keep_y if another reader wants
// something else.
std::vector<Json> distinct_quants(const std::vector<Json>& wanted);

// A short form with a quantized output. Nothing, and a note, if the format does not fit the op.
std::optional<Op> with_quant(const Op& op, const Json& quant, Listing& listing);

}  // namespace nj::model
