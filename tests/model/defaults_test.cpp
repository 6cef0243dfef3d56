// A default never stands in for a width or an eps that a config gives in another place.
#include <doctest/doctest.h>

#include <algorithm>

#include "normjit/model.hpp"
#include "runtime/core/json.h"

namespace {

using doctest::Contains;
using nj::Json;

std::vector<normjit::ModelOp> parse(const std::string& config) {
  return normjit::detail::load_model(normjit_model_parse, config,
                                     R"({"families": {"guess": {"like": "llama"}}})");
}

Json op_at(const std::string& config, const std::string& site) {
  for (const normjit::ModelOp& op : parse(config)) {
    if (std::ranges::count(op.sites, site) > 0) {
      return Json::parse(op.op_json, "op");
    }
  }
  return {};
}

}  // namespace

TEST_CASE("a flat LLaVA has its own width and eps") {
  const Json op = op_at(R"({"model_type": "llava", "hidden_size": 5120, "rms_norm_eps": 2e-5})",
                        "model.language_model.norm");
  CHECK(op.at("hidden") == Json(5120));
  CHECK(op.at("eps") == Json(2e-5));
  CHECK_THROWS_WITH(parse(R"({"model_type": "llava", "mm_hidden_size": 1152})"),
                    Contains("mm_hidden_size"));
}

TEST_CASE("a size under another key or at another depth is refused with both places") {
  const std::initializer_list<std::pair<const char*, const char*>> cases = {
      {R"({"model_type": "guess", "dim": 768})",
       R"(no "hidden_size", whose default is 4096, but it has "dim": 768)"},
      {R"({"model_type": "guess", "text_config": {"hidden_size": 5120}})",
       R"("text_config.hidden_size": 5120)"},
      {R"({"model_type": "llama", "layer_norm_eps": 1e-5})", R"(no "rms_norm_eps")"},
      {R"({"model_type": "qwen3", "kv_channels": 64})", R"(no "head_dim")"},
      {R"({"model_type": "mistral3", "hidden_size": 96})", R"(_config.hidden_size", whose)"},
      {R"({"model_type": "gemma3", "rms_norm_eps": 1e-5, "text_config": {}})", "ambiguous"},
      {R"({"model_type": "qwen3", "per_layer_config": {"3": {"head_dim": 64}}})", "single layers"},
  };
  for (const auto& bad : cases) {
    CHECK_THROWS_WITH(parse(bad.first), Contains(bad.second));
  }
}

TEST_CASE("a key that only repeats a size, or sets something else, is no rival") {
  for (const char* config : {
           R"({"model_type": "llama", "d_model": 4096, "norm_eps": 1e-6})",
           R"({"model_type": "llama", "hidden_size": 64, "dim": 768})",
           R"({"model_type": "distilbert", "hidden_dim": 1024})",
           R"({"model_type": "gemma3", "hidden_size": 96, "text_config": {"hidden_size": 96}})",
       }) {
    CHECK_FALSE(parse(config).empty());
  }
}
