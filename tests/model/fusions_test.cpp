// The chains that "fusions" lists. Their results are checked against transformers in Python.
#include <doctest/doctest.h>

#include "normjit/model.hpp"
#include "runtime/core/json.h"

namespace {

using doctest::Contains;
using nj::Json;
using Sites = std::vector<std::string>;

// The chains of a family with this entry.
std::vector<normjit::ModelOp> chains_of(const std::string& entry) {
  std::vector<normjit::ModelOp> ops =
      normjit::detail::load_model(normjit_model_parse, R"({"model_type": "mine", "dtype": "bf16"})",
                                  R"({"fusions": true, "families": {"mine": )" + entry + "}}");
  std::erase_if(ops, [](const normjit::ModelOp& op) {
    return Json::parse(op.op_json, "op").find("steps") == nullptr;
  });
  return ops;
}

// A family with the norm "a", and a sandwich of the norm "b" and that one.
std::string with_post_norm(const std::string& rule) {
  return R"({"like": "llama", "sandwiches": [{"post": "b", "next": "a"}],
             "norms": [{"sites": ["a"]}, )" +
         rule + "]}";
}

}  // namespace

TEST_CASE("fusions adds one chain to Gemma 2, for both boundaries of a layer") {
  const std::string config = R"({"model_type": "gemma2", "dtype": "bf16"})";
  CHECK(normjit::parse_model(config).size() == 2);
  const auto ops = normjit::parse_model(config, {.fusions = true});
  REQUIRE(ops.size() == 3);
  CHECK(ops[2].sites.size() == 3);
  CHECK(Json::parse(ops[2].op_json, "op") == Json::parse(R"({"hidden": 2304, "dtype": "bf16",
      "steps": [{"norm": "rms", "eps": 1e-6},
                {"mul": "post_weight", "per": "column", "offset": 1}, {"round": "bf16"},
                {"add": "residual"}, {"round": "bf16"}, {"store": "sum"},
                {"norm": "rms", "eps": 1e-6},
                {"mul": "weight", "per": "column", "offset": 1}, {"store": "y"}]})",
                                                         "the chain"));
}

TEST_CASE("a family inherits sandwiches, unless it has norms or sandwiches of its own") {
  CHECK(chains_of(R"({"like": "gemma2", "more_norms": [{"sites": ["a"]}]})").size() == 1);
  CHECK(chains_of(R"({"like": "gemma2", "norms": [{"sites": ["norm"]}]})").empty());
  CHECK(chains_of(R"({"like": "gemma2", "sandwiches": []})").empty());
}

TEST_CASE("a sandwich follows its norms") {
  CHECK(chains_of(with_post_norm(R"({"sites": ["b"], "when": false})")).empty());
  CHECK(chains_of(with_post_norm(R"({"sites": ["b"], "op": {"weight": false}})")).at(0).sites ==
        Sites{"model.b -> model.a (weight)"});
}

TEST_CASE("a mistake in a sandwich is named") {
  const std::initializer_list<std::pair<std::string, const char*>> cases = {
      {R"({"like": "llama", "sandwiches": [{"next": "norm"}]})", "post"},
      {R"({"like": "llama", "sandwiches": [{"post": "norm", "nxt": "a"}]})", R"(mean "next")"},
      {with_post_norm(R"({"sites": ["c"]})"), R"("b" is not a site)"},
      {with_post_norm(R"({"sites": ["b"]}, {"sites": ["b"]})"), "more than once"},
      {with_post_norm(R"({"sites": ["b"], "op": {"hidden": 8}})"),
       "one width, not 8 and 4096 (needed for the sandwich of model.b)"},
      {with_post_norm(R"({"sites": ["b"], "op": {"residual": true}})"), "residual or quant"},
      {with_post_norm(R"({"sites": ["b"], "op": {"stats": "output"}})"), "backward or stats"},
  };
  for (const auto& bad : cases) {
    CHECK_THROWS_WITH(chains_of(bad.first), Contains(bad.second));
  }
  CHECK_THROWS_WITH(normjit::detail::load_model(normjit_model_parse, R"({"model_type": "llama"})",
                                                R"({"fusions": "yes"})"),
                    Contains("fusions must be"));
}
