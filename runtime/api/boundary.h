// What the functions of the C API share.
#pragma once

#include <string_view>

#include "runtime/cache/context.h"
#include "runtime/core/error.h"
#include "runtime/host/cancellation.h"
#include "runtime/host/float_mode.h"

// NOLINTNEXTLINE(readability-identifier-naming): named by the C API.
struct normjit_context : nj::Context {
  using Context::Context;
};

namespace nj {

// Keeps the exception being handled for normjit_last_error(), and returns its status.
normjit_status record_current_exception() noexcept;

// Runs `body`, and turns any exception into a status.
template <typename Body>
normjit_status status_of(const Body& body) noexcept {
  try {
    body();
    return NORMJIT_OK;
  } catch (...) {
    return record_current_exception();
  }
}

// Runs the body of a C function, which the calling thread's floating-point mode and cancellation
// do not reach. A launch leaves both to its executable, which knows when they matter.
template <typename Body>
normjit_status guarded(const Body& body) noexcept {
  const NoCancellation no_cancellation;
  const DefaultFloatMode float_mode;
  return status_of(body);
}

inline void require_pointer(const void* pointer, std::string_view name) {
  if (pointer == nullptr) {
    reject("{} must not be null", name);
  }
}

// Parses a JSON argument, within the size limit of inputs. A null pointer gives a null value.
Json parse_argument(const char* text, std::string_view what);

// `context`, or the process-wide one if that is null.
Context& context_or_default(normjit_context* context);

}  // namespace nj
