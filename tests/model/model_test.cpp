// The model reader through its public API. Each family is checked against transformers in Python.
#include "normjit/model.hpp"

#include <doctest/doctest.h>

#include <fstream>

#include "runtime/core/json.h"
#include "tests/support/temp_folder.h"

namespace {

using doctest::Contains;
using nj::Json;

// One line for each op: its description, then its sites.
std::string listing(const std::vector<normjit::ModelOp>& ops) {
  std::string text;
  for (const normjit::ModelOp& op : ops) {
    text += op.op_json;
    for (const std::string& site : op.sites) {
      text += " " + site;
    }
    text += "\n";
  }
  return text;
}

std::vector<normjit::ModelOp> parse(const std::string& config, const std::string& families = "{}") {
  return normjit::detail::load_model(normjit_model_parse, config,
                                     R"({"families": )" + families + "}");
}

Json first_op(const std::vector<normjit::ModelOp>& ops) {
  return Json::parse(ops.at(0).op_json, "op");
}

// The width of a family whose width is `expression`.
Json width_from(const std::string& expression) {
  const std::string config = R"({"model_type": "mine", "a": 6, "b": 4, "zero": 0, "on": true,
      "kinds": ["x", "y"], "nested": {"sizes": [7, 9]}, "same": {"0": {"d": 5}, "1": {}},
      "mixed": {"0": {"d": 5}, "1": {"d": 6}}})";
  const std::string families = R"({"mine": {"like": "llama", "op": {"hidden": ")" + expression +
                               R"("}, "defaults": {"twice": "a * 2", "loop": "loop"}}})";
  return first_op(parse(config, families)).at("hidden");
}

void write(const std::string& path, const std::string& text) {
  std::ofstream(path, std::ios::binary) << text;
}

constexpr const char* kLlama =
    R"({"model_type": "llama", "hidden_size": 2048, "rms_norm_eps": 0.00002, "dtype": "bfloat16"})";

}  // namespace

TEST_CASE("a model lists each distinct op once, alone and fused with the residual add") {
  const std::string op =
      R"({"norm":"rms","hidden":2048,"dtype":"bf16","eps":2e-05,)";  // What both ops begin with.
  const std::string rest = R"("rounding":"before_weight"} model.layers.N.input_layernorm )"
                           "model.layers.N.post_attention_layernorm model.norm\n";
  CHECK(listing(normjit::parse_model(kLlama)) == op + rest + op + R"("residual":true,)" + rest);

  // Here the heads are as wide as the model, so their norms share its op.
  const auto ops = parse(R"({"model_type": "qwen3", "hidden_size": 128})");
  REQUIRE(ops.size() == 2);
  CHECK(ops[0].sites.size() == 5);
  CHECK(ops[1].sites.size() == 3);
}

TEST_CASE("a config is read from its path or its folder") {
  const nj::testing::TempFolder folder;
  CHECK_THROWS_WITH(normjit::read_model(folder.path()), Contains("config.json: No such file"));
  write(folder.path() + "/config.json", kLlama);
  const std::string expected = listing(normjit::parse_model(kLlama));
  CHECK(listing(normjit::read_model(folder.path())) == expected);
  CHECK(listing(normjit::read_model(folder.path() + "/config.json")) == expected);
}

TEST_CASE("a config as people save it gives the result of a clean one") {
  const nj::testing::TempFolder folder;
  write(folder.path() + "/config.json",
        "\xEF\xBB\xBF{\r\n\t\"time_step_limit\": [0.0, Infinity],\r\n\t\"loss\": NaN,\r\n"
        "\t\"dtype\": null,\r\n\t\"torch_dtype\": \"torch.bfloat16\",\r\n\t\"head_dim\": null,\r\n"
        "\t\"rms_norm_eps\": 2e-05,\r\n\t\"hidden_size\": 2048.0,\r\n"
        "\t\"model_type\": \"llama\"\r\n}\r\n");
  CHECK(listing(normjit::read_model(folder.path())) == listing(normjit::parse_model(kLlama)));
}

TEST_CASE("null stands for the default, except where it switches a norm off") {
  CHECK(listing(parse(R"({"model_type": "gemma3", "text_config": {"head_dim": null},
                          "vision_config": null})")) ==
        listing(parse(R"({"model_type": "gemma3"})")));
  CHECK(parse(R"({"model_type": "deepseek_v2"})").size() == 4);
  CHECK(parse(R"({"model_type": "deepseek_v2", "q_lora_rank": null})").size() == 3);
}

TEST_CASE("the dtype is the option's, the config's, its text part's or f32") {
  const auto dtype = [](const std::string& config, const normjit::ModelOptions& options = {}) {
    return first_op(normjit::parse_model(config, options)).at("dtype").as_string("dtype");
  };
  const std::string fp8 = R"({"model_type": "llama", "torch_dtype": "float8_e4m3fn"})";
  CHECK(dtype(kLlama, {.dtype = normjit::DType::f16}) == "f16");
  CHECK(dtype(fp8, {.dtype = normjit::DType::bf16}) == "bf16");
  CHECK(dtype(kLlama) == "bf16");
  CHECK(dtype(R"({"model_type": "llava", "text_config": {"torch_dtype": "float16"}})") == "f16");
  CHECK(dtype(R"({"model_type": "llama"})") == "f32");
  CHECK_THROWS_WITH(dtype(fp8), Contains("--dtype"));
  CHECK_THROWS_WITH(dtype(kLlama, {.dtype = normjit::DType::i8}), Contains("dtype must be f16"));
}

TEST_CASE("a file past the limits is refused") {
  const nj::testing::TempFolder folder;
  const std::string path = folder.path() + "/config.json";
  write(path, kLlama + std::string(size_t{16} << 20, ' '));
  CHECK_THROWS_WITH(normjit::read_model(path), Contains("limit of 16 MB"));
  write(path,
        R"({"model_type": "llama", "deep": )" + std::string(64, '[') + std::string(64, ']') + "}");
  CHECK_THROWS_WITH(normjit::read_model(path), Contains("more than 64 deep"));
}

TEST_CASE("an unknown family is refused by name, however much it looks like a known one") {
  normjit_model* model = nullptr;
  CHECK(normjit_model_parse(R"({"model_type": "llama9", "architectures": ["LlamaForCausalLM"],
                                "hidden_size": 64, "rms_norm_eps": 1e-6})",
                            nullptr, &model) == NORMJIT_INVALID_ARGUMENT);
  CHECK(model == nullptr);
  CHECK(doctest::String(normjit_last_error()) == Contains(R"(unknown model family "llama9")"));
  CHECK(doctest::String(normjit_last_error()) == Contains("--families"));
  CHECK_THROWS_WITH(parse(R"({"model_type": "llava", "text_config": {"model_type": "other"}})"),
                    Contains(R"(unknown model family "other")"));
  CHECK_THROWS_WITH(parse(R"({"d_model": 2560, "rms_norm": true})"), Contains("no \"model_type\""));
}

TEST_CASE("a family is suggested only for another spelling of its name") {
  CHECK_THROWS_WITH(parse(R"({"model_type": " LLaMA."})"), Contains(R"(did you mean "llama")"));
  CHECK_THROWS_WITH(parse(R"({"model_type": "gpt-neox"})"), Contains(R"(mean "gpt_neox")"));
  CHECK_THROWS_WITH(parse(R"({"model_type": "gemma9"})"), Contains(R"("gemma9". To measure)"));
}

TEST_CASE("a bad value is refused by the name of its key") {
  const std::initializer_list<std::pair<const char*, const char*>> cases = {
      {R"([])", "must be an object"},
      {R"({"model_type": 3})", "model_type must be a string"},
      {R"({"model_type": "llama", "hidden_size": 0})", "hidden_size must be a whole number"},
      {R"({"model_type": "llama", "hidden_size": 64.5})", "hidden_size must be a whole number"},
      {R"({"model_type": "gpt2", "n_embd": "768"})", "n_embd must be a whole number"},
      {R"({"model_type": "llama", "rms_norm_eps": "1e-5"})", "rms_norm_eps must be a number"},
      {R"({"model_type": "llama", "rms_norm_eps": -1})", "eps must be zero or more"},
      {R"({"model_type": "llama", "rms_norm_eps": Infinity})", "eps must be finite"},
      {R"({"model_type": "cohere", "use_qk_norm": "false"})", "use_qk_norm must be true or false"},
      {R"({"model_type": "mamba2", "n_groups": 0})", "n_groups must not be zero"},
      {R"({"model_type": "llava", "text_config": 1})", "text_config must be an object"},
      {R"({"model_type": "llava", "text_config": {"hidden_size": -1}})", "text_config.hidden_size"},
  };
  for (const auto& bad : cases) {
    CHECK_THROWS_WITH(parse(bad.first), Contains(bad.second));
  }
}

TEST_CASE("null arguments give a status") {
  normjit_model* model = nullptr;
  CHECK(normjit_model_read(nullptr, nullptr, &model) == NORMJIT_INVALID_ARGUMENT);
  CHECK(normjit_model_parse(nullptr, nullptr, &model) == NORMJIT_INVALID_ARGUMENT);
  CHECK(normjit_model_parse(kLlama, nullptr, nullptr) == NORMJIT_INVALID_ARGUMENT);
  size_t count = 1;
  CHECK(normjit_model_ops(nullptr, &count) == nullptr);
  CHECK(count == 0);
  normjit_model_destroy(nullptr);
}

TEST_CASE("users add a family with one entry") {
  const nj::testing::TempFolder folder;
  const std::string path = folder.path() + "/families.json";
  write(path, R"({"mine": {
      "op": {"norm": "layer", "hidden": "dim", "eps": "ln_eps", "bias": "ln_bias"},
      "defaults": {"ln_eps": 0.001, "ln_bias": false},
      "norms": [{"sites": ["blocks.N.ln"]}]}})");
  CHECK(listing(normjit::parse_model(R"({"model_type": "mine", "dim": 40, "ln_bias": true})",
                                     {.families = path})) ==
        R"({"norm":"layer","hidden":40,"dtype":"f32","eps":0.001,"bias":true} blocks.N.ln)"
        "\n");
  CHECK_THROWS_WITH(normjit::parse_model(R"({"model_type": "mine"})", {.families = path}),
                    Contains(R"(the key "dim" is missing)"));
  CHECK(listing(parse(R"({"model_type": "llava", "text_config": {"model_type": "mine"}})",
                      R"({"mine": {"like": "llama"}})")) ==
        listing(parse(R"({"model_type": "llava"})")));
}

TEST_CASE("a user's entry amends the built-in family of its name, and no other") {
  const std::string families = R"({"llama": {"like": "llama", "op": {"rounding": "once"}}})";
  CHECK(first_op(parse(kLlama, families)).find("rounding") == nullptr);
  CHECK(first_op(parse(R"({"model_type": "mistral"})", families)).at("rounding") ==
        Json("before_weight"));
}

TEST_CASE("a mistake in a user's family is named") {
  const std::initializer_list<std::pair<const char*, const char*>> cases = {
      {R"({"mine": {}})", "needs norms"},
      {R"({"mine": {"lik": "llama"}})", R"(did you mean "like")"},
      {R"({"mine": {"like": "lama"}})", R"(unknown model family "lama")"},
      {R"({"mine": {"like": "other"}, "other": {"like": "mine"}})", "in a circle"},
      {R"({"mine": {"like": "llama", "op": {"ofset": 1}}})", R"(unknown key "ofset")"},
      {R"({"mine": {"like": "llama", "norms": [{"add": true}]}})", "needs sites"},
      {R"({"mine": {"parts": [{"config": "self", "family": "mine", "prefix": "p"}]}})", "8 deep"},
      {R"([])", "families must be an object"},
  };
  for (const auto& bad : cases) {
    CHECK_THROWS_WITH(parse(R"({"model_type": "mine"})", bad.first), Contains(bad.second));
  }
}

TEST_CASE("expressions mean what they do in Python") {
  CHECK(width_from("a // b * b") == Json(4));
  CHECK(width_from("a * a // b") == Json(9));
  CHECK(width_from("zero or b") == Json(4));
  CHECK(width_from("a or absent") == Json(6));
  CHECK(width_from("a or zero and b") == Json(6));
  CHECK(width_from("not on and a or b") == Json(4));
  CHECK(width_from("not a == b and a or b") == Json(6));
  CHECK(width_from("'y' in kinds and a or b") == Json(6));
  CHECK(width_from("'z' in kinds and a or b") == Json(4));
  CHECK(width_from("nested.sizes.1") == Json(9));
  CHECK(width_from("same.N.d") == Json(5));
  CHECK(width_from("a + a * b - 1") == Json(29));
  CHECK(width_from("a > b and on == true and a or b") == Json(6));
  CHECK(width_from("nested.sizes.length") == Json(2));
  CHECK(width_from("twice") == Json(12));

  CHECK_THROWS_WITH(width_from("mixed.N.d"), Contains("several values"));
  CHECK_THROWS_WITH(width_from("a % b"), Contains("the operators are"));
  CHECK_THROWS_WITH(width_from("a *"), Contains("lacks an operand"));
  CHECK_THROWS_WITH(width_from("loop"), Contains("in a circle"));
}
