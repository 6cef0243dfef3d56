// What people are told about their JSON, and how their text is shown.
#include "runtime/core/json.h"

#include <doctest/doctest.h>

#include <array>

#include "runtime/core/error.h"
#include "runtime/core/text.h"

namespace nj {
namespace {

using doctest::Contains;

TEST_CASE("the usual mistakes in JSON are named") {
  const std::initializer_list<std::pair<const char*, const char*>> cases = {
      {R"({"a": 1,})", "trailing comma"},
      {"{\"a\": [1, 2,\r\n ]}", "trailing comma"},
      {R"({"a": 1,, "b": 2})", "comma too many"},
      {R"({"a": 1 "b": 2})", "comma is missing"},
      {R"({"a": true"b": 2})", "comma is missing"},
      {"{\"a\": \"x\"\n \"b\": 2}", "line 2, column 2: A comma is missing"},
      {R"({"a": [1 2]})", "comma is missing"},
      {R"({"a": [{} {}]})", "comma is missing"},
      {R"({"a" 1})", "colon is missing"},
      {R"({"a": , "b": 1})", "value is missing"},
      {R"({"a" = 1})", "not an equals sign"},
      {R"({"a": 1; "b": 2})", "no semicolons"},
      {"// mine\n{}", "no comments"},
      {"{\"a\": 1, # mine\n}", "no comments"},
      {R"({"a": 1/* mine */})", "no comments"},
      {"{} // mine", "no comments"},
      {R"({'a': 1})", "Single quotes"},
      {R"({"a": 'x'})", "Single quotes"},
      {"{\u201ca\u201d: 1}", "Curly quotes"},
      {"{\"a\": \u2018x\u2019}", "Curly quotes"},
      {"{\"a\u201d: \"x\"}", "Curly quotes"},
      {"{\"a\": \"x\u201d\n}", "Curly quotes"},
      {"{\"a\": \"it\u2019s\",}", "trailing comma"},
      {R"({\"a\": 1})", "takes no backslash"},
      {R"({"a": True})", "Write true in place of True"},
      {R"({"a": [FALSE]})", "Write false in place of FALSE"},
      {R"({"a": None, "b": 1})", "Write null in place of None"},
      {R"({"a": nan})", "Write NaN in place of nan"},
      {R"({"a": -inf})", "Write -Infinity in place of -inf"},
      {R"({"a": (1, 2)})", "square brackets"},
      {R"({norm: "rms"})", R"(The key "norm" needs double quotes)"},
      {R"({"dtype": f16})", R"(The string "f16" needs double quotes)"},
      {R"({"dtype": torch.bfloat16})", R"("torch.bfloat16" needs double quotes)"},
      {R"({"a": .5})", R"(".5" is not a number)"},
      {R"({"a": 5.})", R"("5." is not a number)"},
      {R"({"a": +5})", R"("+5" is not a number)"},
      {R"({"a": 007})", R"("007" is not a number)"},
      {R"({"a": 0x10})", R"("0x10" is not a number)"},
      {R"({"a": 4_096})", R"("4_096" is not a number)"},
      {R"({"a": 4,096})", "number holds no comma"},
      {"{\"a\": 1e\u22125}", "plain hyphen"},
      {"{\"a\":\u00a01}", "invisible character"},
      {R"({"a": "C:\models"})", "backslash in a string"},
      {R"({"a": "C:\users"})", "backslash in a string"},
      {"{\"a\": \"x,\n \"b\": 1}", "lacks its closing quote"},
      {R"({"a": "x, "b": 1})", "lacks its closing quote"},
      {"{\"a\": \"x\ty\"}", "control character"},
      {"{\"a\": \"caf\xE9\"}", "not UTF-8"},
      {R"({"a": [1, 2})", "brackets do not match"},
      {"{}\n{}", "More text follows"},
      {R"({"a": 1}})", "More text follows"},
      {"```json\n{}\n```", "Markdown fence"},
      {"norm: rms\nhidden: 4\n", R"(It starts with "norm")"},
      {"<!DOCTYPE html>", "web page"},
      {"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"},
      {" \n", "It is empty"},
  };
  for (const auto& bad : cases) {
    INFO(std::string(bad.first));
    CHECK_THROWS_WITH(Json::parse(bad.first, "it"), Contains(bad.second));
  }
}

TEST_CASE("JSON that is cut off anywhere is said to be") {
  const std::string whole =
      "{\"a\": [1.5e-5, -2, true, null, NaN],\n \"b\": {\"c\": \"x\\n\\u00e9\u00e9\"}}";
  REQUIRE(Json::parse(whole, "it").is_object());
  for (size_t length = 1; length < whole.size(); ++length) {
    INFO(whole.substr(0, length));
    CHECK_THROWS_WITH(Json::parse(whole.substr(0, length), "it"), Contains("cut off"));
  }
}

TEST_CASE("only a near key is suggested") {
  constexpr auto kKeys =
      std::to_array<std::string_view>({"eps", "hidden", "dtype", "dtypes", "bias", "x_scale", "y"});
  const std::initializer_list<std::pair<const char*, const char*>> cases = {
      {"esp", "eps"},
      {"epsilon", "eps"},
      {"rms_norm_eps", "eps"},
      {"Hidden", "hidden"},
      {"hidden_size", "hidden"},
      {"hidden ", "hidden"},
      {"type", "dtype"},
      {"torch_dtype", "dtype"},
      {"scale", "x_scale"},
      {"remarks", ""},
      {"comment", ""},
      {"name", ""},
      {"timesteps", ""},
      {"z", ""},
      {"", ""},
  };
  for (const auto& [key, meant] : cases) {
    CHECK(nearest(key, kKeys) == meant);
  }
  CHECK_THROWS_WITH(Json(Json::Object{{"remarks", 1}}).check_keys("it", kKeys),
                    Contains(R"(unknown key "remarks" in it; its keys are eps, hidden, )"));
}

TEST_CASE("a required key that is null is told from one that is absent") {
  const Json json = Json::parse(R"({"a": null})", "it");
  CHECK_THROWS_WITH(json.at("a"), R"(the key "a" is required, and cannot be null)");
  CHECK_THROWS_WITH(json.at("b"), R"(the key "b" is required)");
}

TEST_CASE("text is shown as text") {
  const std::string raw = "a\x1b[2J\r\n\x7f\xC2\x9B\xE2\x80\xA8\x9B \u00e9\u6a21";
  const std::string shown = R"(a\u001b[2J\u000d\n\u007f\u009b\u2028\ufffd )"
                            "\u00e9\u6a21";
  CHECK(printable(raw) == shown);
  CHECK(printable(shown) == shown);
  CHECK(printable_lines("a\n\x1b") == "a\n\\u001b");
  CHECK_THROWS_WITH(reject("{}", raw), shown.c_str());

  const Json controls = "\x1b\x7f\xC2\x9B";
  CHECK(controls.dump_indented() == R"("\u001B\u007f\u009b")");
  CHECK(Json::parse(controls.dump_indented(), "it") == controls);
}

TEST_CASE("a copy of a JSON value changes apart from the original") {
  const Json original = Json::parse(R"({"a": {"b": 1}})", "it");
  Json copy = original;
  copy.set("c", 2);
  CHECK(original.dump() == R"({"a":{"b":1}})");
  copy = copy.at("a");
  CHECK(copy.dump() == R"({"b":1})");
}

}  // namespace
}  // namespace nj
