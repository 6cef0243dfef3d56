// Any bytes after GGUF's magic are either refused, or give ops that are valid descriptions.
#include <memory>

#include "runtime/model/model.h"
#include "tests/fuzz/model_checks.h"

namespace nj::fuzz {
namespace {

model::Model read_model(std::string_view bytes) {
  std::string rest(bytes.substr(model::kGgufMagic.size()));
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(
      fmemopen(rest.data(), rest.size(), "r"), std::fclose);
  model::Input input;
  model::read_gguf_header(file.get(), input.gguf.emplace());
  return model::describe(input, {.fusions = true});
}

}  // namespace
}  // namespace nj::fuzz

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size <= nj::model::kGgufMagic.size()) {
    return 0;
  }
  const auto read = [&] { return nj::fuzz::read_model(nj::fuzz::as_text(data, size)); };
  if (const auto model = nj::fuzz::unless_refused(NORMJIT_INVALID_ARGUMENT, read)) {
    nj::fuzz::check_model(*model);
  }
  return 0;
}
