// From a model's config or GGUF file to the ops of that model's norms.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/core/op.h"
#include "runtime/model/input.h"

namespace nj::model {

// For a config that names no dtype. It is the type that transformers builds such a model in.
inline constexpr DType kDefaultDType = DType::f32;

struct Options {
  std::optional<DType> dtype = {};  // Overrides the config's.
  Json families = {};               // Null, or a table of the user's own.
  bool fusions = false;             // Whether chains and quantized forms are listed too.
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
  // Distinct, with the fusions last. A site that follows a residual add is in two short forms.
  std::vector<ModelOp> ops = {};
  // What the list leaves out, and why.
  std::vector<std::string> notes = {};
};

Model describe(const Json& config, const Options& options);

// Its messages name the input's file.
Model describe(const Input& input, const Options& options);

// An array of {"sites": [...], "op": {...}}.
Json to_json(const Model& model);

}  // namespace nj::model
