#include "runtime/api/boundary.h"

#include <cstring>

#include "runtime/core/file.h"
#include "runtime/host/per_thread.h"

namespace nj {
namespace {

struct LastError {
  std::string message;
};

}  // namespace

normjit_status record_current_exception() noexcept {
  try {
    return describe_current_exception(PerThread<LastError>::get().message);
  } catch (const std::bad_alloc&) {
    return NORMJIT_OUT_OF_MEMORY;
  }
}

Json parse_argument(const char* text, std::string_view what) {
  if (text == nullptr) {
    return {};
  }
  const size_t size = strnlen(text, kMaxInputFileSize + 1);
  if (size > kMaxInputFileSize) {
    reject("{} is larger than the limit of {} MB", what, kMaxInputFileSize >> 20);
  }
  const DefaultFloatMode float_mode;
  return Json::parse({text, size}, what);
}

}  // namespace nj

const char* normjit_version(void) {
  return NORMJIT_VERSION;
}

const char* normjit_last_error(void) {
  const nj::LastError* error = nj::PerThread<nj::LastError>::find();
  return error == nullptr ? "" : error->message.c_str();
}
