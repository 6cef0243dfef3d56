#include "runtime/model/quant_schemes.h"

#include <algorithm>
#include <array>

#include "runtime/core/error.h"
#include "runtime/core/text.h"

namespace nj::model {
namespace {

constexpr double kMxBlock = 32;
constexpr double kNvBlock = 16;

constexpr auto kWeightOnlyMethods = std::to_array<std::string_view>(
    {"aqlm", "auto-round", "awq", "bitsandbytes", "eetq", "exl2", "exl3", "gguf", "gptq", "higgs",
     "hqq", "metal", "mxfp4", "sinq", "spqr", "vptq", "fp8_pb_wo"});

struct NamedScheme {
  std::string_view name;  // A quant_method, or Model Optimizer's quant_algo in lower case.
  std::string_view quant;
};

constexpr auto kNamedSchemes = std::to_array<NamedScheme>({
    {"fbgemm_fp8", R"({"dtype": "f8e4m3", "scale": "row", "scale_ub": true})"},
    {"fp8", R"({"dtype": "f8e4m3", "scale": "static"})"},
    {"fp8_per_channel_per_token", R"({"dtype": "f8e4m3", "scale": "row"})"},
    {"mxfp8", R"({"format": "mxfp8"})"},
    {"nvfp4", R"({"format": "nvfp4"})"},
    {"w8a8_fp8", R"({"dtype": "f8e4m3", "scale": "row"})"},
    {"w8a8_int8", R"({"dtype": "i8", "scale": "row"})"},
});

// In lower case; empty if it is absent.
std::string word_at(const Json& object, std::string_view key) {
  const Json* value = object.find(key);
  return value == nullptr ? "" : to_lower(value->as_string(key));
}

double number_at(const Json& object, std::string_view key) {
  const Json* value = object.find(key);
  return value == nullptr ? 0 : value->as_number(key);
}

bool is_set(const Json& object, std::string_view key, const Json& value) {
  const Json* found = object.find(key);
  return found != nullptr && *found == value;
}

Json formatted(std::string_view format) {
  return Json::Object{{"format", format}};
}

Json scaled(std::string_view dtype, std::string_view scale) {
  return Json::Object{{"dtype", dtype}, {"scale", scale}};
}

Json in_groups(std::string_view dtype, double group) {
  Json quant = scaled(dtype, "group");
  quant.set("group", group);
  return quant;
}

Json quant_of_fp8(const Json& config) {
  const std::string_view dtype = word_at(config, "fmt").ends_with("e5m2") ? "f8e5m2" : "f8e4m3";
  const std::string scheme = word_at(config, "activation_scheme");
  if (scheme == "static") {
    return scaled(dtype, "static");
  }
  if (!scheme.empty() && scheme != "dynamic") {
    reject("the activation_scheme {} is unknown", quote(scheme));
  }
  const Json* block = config.find("weight_block_size");
  if (block == nullptr || block->as_array("weight_block_size").empty()) {
    return scaled(dtype, "row");
  }
  // Activations are cut as the weights' rows are.
  const double group = block->as_array("").back().as_number("weight_block_size");
  const bool has_powers_of_two = word_at(config, "scale_fmt") == "ue8m0";
  if (has_powers_of_two && group == kMxBlock) {
    return formatted("mxfp8");
  }
  Json quant = in_groups(dtype, group);
  quant.set("scale_rule", has_powers_of_two ? "rceil" : "exact");
  return quant;
}

// AMD's Quark says the same as a group does, in other words.
Json quant_of_quark(const Json& config) {
  const Json* inputs = config.at("global_quant_config").find("input_tensors");
  if (inputs == nullptr) {
    return {};
  }
  const std::string dtype = word_at(*inputs, "dtype");
  if (dtype != "fp4" && dtype != "fp8_e4m3" && dtype != "int8") {
    reject("Quark's input type {} is unknown", quote(dtype));
  }
  const bool is_per_tensor = word_at(*inputs, "qscheme") == "per_tensor";
  Json quant =
      quant_of_activations(Json::Object{{"type", dtype == "int8" ? "int" : "float"},
                                        {"num_bits", dtype == "fp4" ? 4 : 8},
                                        {"strategy", is_per_tensor ? "tensor" : "token"},
                                        {"group_size", number_at(*inputs, "group_size")},
                                        {"symmetric", !is_set(*inputs, "symmetric", false)},
                                        {"dynamic", is_set(*inputs, "is_dynamic", true)}});
  if (const Json* rule = inputs->find("scale_calculation_mode");
      rule != nullptr && quant.find("format") != nullptr) {
    quant.set("scale_rule", *rule);
  }
  return quant;
}

}  // namespace

Json quant_of_method(const Json& config) {
  const std::string method = word_at(config, "quant_method");
  if (method == "fp8") {
    return quant_of_fp8(config);
  }
  if (method == "quark") {
    return quant_of_quark(config);
  }
  const std::string algorithm = word_at(config, "quant_algo");
  const std::string& name = algorithm.empty() ? method : algorithm;
  const auto* named = std::ranges::find(kNamedSchemes, name, &NamedScheme::name);
  if (named != kNamedSchemes.end()) {
    return Json::parse(named->quant, name);
  }
  // MLX and older releases of bitsandbytes name no method.
  const bool is_unnamed =
      name.empty() && (config.find("bits") != nullptr || config.find("load_in_4bit") != nullptr);
  if (is_unnamed || std::ranges::count(kWeightOnlyMethods, name) > 0 ||
      name.find("a16") != std::string::npos ||
      (name == "quanto" && config.find("activations") == nullptr)) {
    return {};
  }
  if (name.empty()) {
    reject("it has no quant_method");
  }
  reject("the scheme {} is unknown", quote(name));
}

Json quant_of_activations(const Json& inputs) {
  const bool is_float = word_at(inputs, "type") == "float";
  const double bits = number_at(inputs, "num_bits");
  const double group = number_at(inputs, "group_size");
  const bool is_dynamic = is_set(inputs, "dynamic", true);
  const bool is_symmetric = is_float || !is_set(inputs, "symmetric", false);
  const std::string strategy = word_at(inputs, "strategy");
  const std::string_view dtype = is_float ? "f8e4m3" : "i8";
  if (is_float && bits == 4 && (group == kNvBlock || group == kMxBlock)) {
    return formatted(group == kNvBlock ? "nvfp4" : "mxfp4");
  }
  if (bits == 8 && is_symmetric && group > 0) {
    return is_float && group == kMxBlock ? formatted("mxfp8") : in_groups(dtype, group);
  }
  if (bits == 8 && is_symmetric && is_dynamic && strategy != "tensor") {
    return scaled(dtype, "row");
  }
  if (bits == 8 && !is_dynamic && group <= 0 && (strategy.empty() || strategy == "tensor")) {
    Json quant = scaled(dtype, "static");
    quant.set("offset", !is_symmetric);
    return quant;
  }
  reject("no op gives its {}{} {}-bit {} inputs with the strategy {}",
         is_dynamic ? "dynamic" : "static", is_symmetric ? "" : " asymmetric", bits,
         is_float ? "float" : "integer", quote(strategy));
}

}  // namespace nj::model
