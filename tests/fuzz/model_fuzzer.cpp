// Any text is either refused as a bad config, or gives ops that are valid descriptions. A member
// "families" serves as the user's own table, so that tables and their expressions are fuzzed too.
#include "runtime/model/model.h"
#include "tests/fuzz/fuzzer.h"

namespace nj::fuzz {
namespace {

model::Model read_model(std::string_view text) {
  const Json config = Json::parse(text, "the config");
  Json options = Json::Object{{"fusions", true}};
  // A string would be the path of a file, which a fuzzer has no business opening.
  if (const Json* families = config.find("families");
      families != nullptr && families->is_object()) {
    options.set("families", *families);
  }
  return model::describe(config, model::parse_options(options));
}

void check_model(const model::Model& model) {
  const Json listed = Json::parse(to_json(model).dump(), "the list of ops");
  for (const Json& entry : listed.as_array("the list of ops")) {
    require(!entry.at("sites").as_array("sites").empty(), "each op is used somewhere");
    require(to_json(parse_op(entry.at("op"))) == entry.at("op"), "each op is canonical");
  }
}

}  // namespace
}  // namespace nj::fuzz

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto read = [&] { return nj::fuzz::read_model(nj::fuzz::as_text(data, size)); };
  if (const auto model = nj::fuzz::unless_refused(NORMJIT_INVALID_ARGUMENT, read)) {
    nj::fuzz::check_model(*model);
  }
  return 0;
}
