// The ops of a whole model, from its config or its GGUF file: a header-only wrapper over model.h.
#ifndef NORMJIT_MODEL_HPP
#define NORMJIT_MODEL_HPP

#include <optional>
#include <string>
#include <vector>

#include "normjit/model.h"
#include "normjit/normjit.hpp"

namespace normjit {

/// One distinct op, and the places that use it. See normjit_model_ops().
struct ModelOp {
  /// Paths of modules with N for each index, such as "model.layers.N.input_layernorm".
  /// A chain's site has several; see normjit_model_op.
  std::vector<std::string> sites;
  /// A description for Kernel.
  std::string op_json;
};

/// How a config is read.
struct ModelOptions {
  /// The model's type; by default the config's, or f32 if it names none.
  std::optional<DType> dtype = std::nullopt;
  /// The path of a file with further model families.
  std::string families = {};
  /// Also lists the model's chains of steps, and its norms with quantized outputs.
  bool fusions = false;

  /// The options as normjit_model_read() takes them.
  std::string to_json() const {
    detail::JsonObject json;
    json.add("dtype", dtype ? detail::json_string(name_of(*dtype)) : "null");
    json.add("families", families.empty() ? "null" : detail::json_string(families));
    json.add("fusions", fusions ? "true" : "false");
    return json.text();
  }
};

namespace detail {

inline std::vector<ModelOp> load_model(decltype(&normjit_model_read) load, const std::string& input,
                                       const std::string& options_json) {
  normjit_model* model = nullptr;
  check(load(input.c_str(), options_json.c_str(), &model));
  const std::unique_ptr<normjit_model, void (*)(normjit_model*)> owner(model,
                                                                       normjit_model_destroy);
  size_t count = 0;
  const normjit_model_op* first = normjit_model_ops(model, &count);
  std::vector<ModelOp> ops;
  for (const normjit_model_op& op : std::span(first, count)) {
    ops.push_back({.sites = {op.sites, op.sites + op.site_count}, .op_json = op.op_json});
  }
  return ops;
}

}  // namespace detail

/// Reads a config or a GGUF file. See normjit_model_read().
inline std::vector<ModelOp> read_model(const std::string& path, const ModelOptions& options = {}) {
  return detail::load_model(normjit_model_read, path, options.to_json());
}

/// The same, for the text of a config.json.
inline std::vector<ModelOp> parse_model(const std::string& config_json,
                                        const ModelOptions& options = {}) {
  return detail::load_model(normjit_model_parse, config_json, options.to_json());
}

}  // namespace normjit

#endif  // NORMJIT_MODEL_HPP
