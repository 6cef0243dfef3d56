// From a Hugging Face config.json to the ops of that model's norms.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/core/op.h"

namespace nj::model {

// For a config that names no dtype. It is the type that transformers builds such a model in.
inline constexpr DType kDefaultDType = DType::f32;

struct Options {
  std::optional<DType> dtype = {};  // Overrides the config's.
  Json families = {};               // Null, or a table of the user's own.
  bool fusions = false;             // Whether chains of steps are listed too.
};

// Reads null, or an object with "dtype", "families" (a table, or the path of one) and "fusions".
Options parse_options(const Json& options);

struct ModelOp {
  // Module paths, with N for each index. A chain's site is several: "a (post_weight) -> b
  // (weight)".
  std::vector<std::string> sites;
  Op op;
};

struct Model {
  std::string family;
  DType dtype = kDefaultDType;
  bool dtype_is_default = false;
  // Distinct, with the chains last. A site that follows a residual add is in two short forms.
  std::vector<ModelOp> ops;
};

Model describe(const Json& config, const Options& options);

// The config.json in `path` if that is a folder, and otherwise `path` itself.
std::string config_file(const std::string& path);

// `path` is a config.json or its folder.
Model read(const std::string& path, const Options& options);

// An array of {"sites": [...], "op": {...}}.
Json to_json(const Model& model);

}  // namespace nj::model
