// Any text is either refused as a bad config, or gives ops that are valid descriptions. A member
// "families" serves as the user's own table, so that tables and their expressions are fuzzed too.
#include "runtime/model/model.h"
#include "tests/fuzz/model_checks.h"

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

}  // namespace
}  // namespace nj::fuzz

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto read = [&] { return nj::fuzz::read_model(nj::fuzz::as_text(data, size)); };
  if (const auto model = nj::fuzz::unless_refused(NORMJIT_INVALID_ARGUMENT, read)) {
    nj::fuzz::check_model(*model);
  }
  return 0;
}
