// Families and configs that multiply work. Without the limits, these would run for hours.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include "normjit/model.hpp"
#include "runtime/core/json.h"
#include "runtime/core/text.h"

namespace {

using doctest::Contains;

// `count` copies of `pattern`, each with its index for {0} and the next one for {1}.
std::string repeated(int count, std::string_view pattern, std::string_view separator = ", ") {
  std::vector<std::string> copies;
  copies.reserve(static_cast<size_t>(count));
  for (int index = 0; index < count; ++index) {
    copies.push_back(fmt::format(fmt::runtime(pattern), index, index + 1));
  }
  return nj::join(copies, separator);
}

// Describes a model of the family f0, given the members of the table and of the config.
std::vector<normjit::ModelOp> describe(const std::string& families,
                                       const std::string& config = R"("hidden_size": 64)") {
  return normjit::detail::load_model(normjit_model_parse, R"({"model_type": "f0", )" + config + "}",
                                     R"({"fusions": true, "families": {)" + families + "}}");
}

double width_of(const std::vector<normjit::ModelOp>& ops) {
  return nj::Json::parse(ops.at(0).op_json, "op").at("hidden").as_number("hidden");
}

double width_from_defaults(const std::string& defaults) {
  return width_of(describe(R"("f0": {"like": "llama", "op": {"hidden": "d0 * 8"}, "defaults": {)" +
                           defaults + "}}"));
}

std::string family_with_norms(const std::string& norms) {
  return R"("f0": {"like": "llama", "norms": [)" + norms + "]}";
}

}  // namespace

TEST_CASE("each default is worked out once") {
  const std::string product = R"("d{0}": ")" + repeated(32, "d{{1}}", " * ") + '"';
  CHECK(width_from_defaults(repeated(12, product) + R"(, "d12": 1)") == 8);
}

TEST_CASE("a long chain is not a circle") {
  const std::string_view link = R"("d{0}": "d{1}")";
  CHECK(width_from_defaults(repeated(500, link) + R"(, "d500": 3)") == 24);
  CHECK_THROWS_WITH(width_from_defaults(repeated(50000, link) + R"(, "d50000": 3)"),
                    Contains("nested more than 512 deep"));
  CHECK_THROWS_WITH(width_from_defaults(repeated(100, link) + R"(, "d100": "d7")"),
                    Contains(R"(in a circle, through "d7")"));

  const std::string likes = repeated(1000, R"("f{0}": {{"like": "f{1}"}})");
  CHECK(width_of(describe(likes + R"(, "f1000": {"like": "llama"})")) == 64);
  CHECK_THROWS_WITH(describe(likes + R"(, "f1000": {"like": "f7"})"),
                    Contains(R"(in a circle, through "f7")"));
}

TEST_CASE("many norms, sites and defaults get an answer") {
  const std::string norms = repeated(10000, R"({{"sites": ["s"], "op": {{"hidden": {1}}}}})");
  CHECK(describe(family_with_norms(norms)).size() == 10000);
  const std::string sites = R"({"sites": [)" + repeated(100000, R"("s{0}")") + "]}";
  CHECK(describe(family_with_norms(sites)).at(0).sites.size() == 100000);
  CHECK(width_from_defaults(repeated(200000, R"("d{0}": 2)")) == 16);
}

TEST_CASE("families that multiply their size are refused") {
  const std::string part = R"({{{{"config": "self", "family": "f{{1}}", "prefix": "p{0}"}}}})";
  const std::string parts = R"("f{0}": {{"parts": [)" + repeated(32, part) + "]}}";
  CHECK_THROWS_WITH(describe(repeated(7, parts) + R"(, "f7": {"like": "llama"})"),
                    Contains("limit of 4 MB"));

  const std::string long_prefix = R"("f0": {"like": "llama", "prefix": ")" +
                                  std::string(100000, 'p') + R"(", "norms": [{"sites": [)" +
                                  repeated(100000, R"("s{0}")") + "]}]}";
  CHECK_THROWS_WITH(describe(long_prefix), Contains("limit of 4 MB"));

  const std::string growing_op = repeated(5000, R"("f{0}": {{"like": "f{1}"}})") +
                                 R"(, "f5000": {"like": "llama", "op": {)" +
                                 repeated(50000, R"("k{0}": 1)") + "}}";
  CHECK_THROWS_WITH(describe(growing_op), Contains("limit of 4 MB"));
}

TEST_CASE("sandwiches that use a large norm again and again are refused") {
  const std::string sandwiches =
      R"("f0": {"like": "llama", "sandwiches": [)" + repeated(20000, R"({{"post": "s"}})") + "], ";
  const std::string switched_off = repeated(20000, R"({{"sites": ["s"], "when": false}})");
  CHECK_THROWS_WITH(describe(sandwiches + R"("norms": [)" + switched_off + "]}"),
                    Contains("limit of 4 MB"));
  const std::string long_prefix = R"("prefix": ")" + std::string(100000, 'p') + '"';
  CHECK_THROWS_WITH(describe(sandwiches + long_prefix + R"(, "norms": [{"sites": ["s"]}]})"),
                    Contains("limit of 4 MB"));
}

TEST_CASE("families that search a large config again and again are refused") {
  const std::string text(1000000, 'x');
  const std::string config = fmt::format(R"("a": "{0}", "b": ["{0}"])", text);
  for (const std::string condition : {"not a == a", "not a in b"}) {
    const std::string norms =
        repeated(20000, R"({{"sites": ["s"], "when": ")" + condition + "\"}}");
    CHECK_THROWS_WITH(describe(family_with_norms(norms), config), Contains("100 million steps"));
  }

  const std::string many_keys = repeated(200000, R"("k{0}": 0)");
  const std::string norms = repeated(20000, R"({{"sites": ["s"], "when": "k{0}"}})");
  CHECK_THROWS_WITH(describe(family_with_norms(norms), many_keys), Contains("100 million steps"));
  CHECK(width_of(describe(R"("f0": {"like": "gemma3_text"})", many_keys)) == 2304);
}
