#include "runtime/model/model.h"

#include <array>

#include "runtime/core/error.h"
#include "runtime/core/file.h"
#include "runtime/core/text.h"
#include "runtime/model/collector.h"
#include "runtime/model/gguf_model.h"

namespace nj::model {
namespace {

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

// The key that tells which library saved a config also names its family.
std::string family_name_of(const Json& config) {
  if (const Json* type = config.find("model_type")) {
    return type->as_string("model_type");
  }
  if (config.find("peft_type") != nullptr) {
    const Json* base = config.find("base_model_name_or_path");
    reject("this is the config of a PEFT adapter, which has the norms of its base model{}. Use {}",
           base == nullptr ? "" : ", " + quote(base->as_string("base_model_name_or_path")),
           "that model's config.json");
  }
  if (const Json* name = config.find("_class_name")) {
    if (name->as_string("_class_name").ends_with("Pipeline")) {
      reject(
          "this is the index of a diffusers pipeline. Use the folder of one of its models, such as "
          "transformer or text_encoder");
    }
    return name->as_string("_class_name");
  }
  if (config.find("dim") != nullptr && config.find("n_layers") != nullptr) {
    return "params.json";
  }
  reject(
      "the config has no \"model_type\", and its other keys do not determine its norms. Use the "
      "config.json that transformers saves. {}",
      kHowToDerive);
}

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
  Budget budget;
  const Family family = find_family(family_name_of(config), options.families, budget);
  const std::optional<DType> dtype = options.dtype ? options.dtype : find_dtype(config);
  Model model{
      .family = family.name, .dtype = dtype.value_or(kDefaultDType), .dtype_is_default = !dtype};
  Listing listing(budget);
  collect_ops(config, family, model.dtype, options, budget, listing);
  listing.finish(model);
  if (model.ops.empty()) {
    reject("this {} model has no RMSNorm or LayerNorm modules", quote(family.name));
  }
  return model;
}

Model describe(const Input& input, const Options& options) {
  try {
    return input.gguf ? describe_gguf(*input.gguf, options) : describe(input.json, options);
  } catch (const Error& error) {
    fail(error.status(), "{}{}{}", input.file, input.file.empty() ? "" : ": ", error.what());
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
