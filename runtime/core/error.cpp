#include "runtime/core/error.h"

#include <new>

#include "runtime/core/text.h"

namespace nj {

void throw_error(normjit_status status, fmt::string_view format, fmt::format_args args) {
  // Any argument may be a user's text. Only a toolchain's log takes more than a line.
  const std::string message = fmt::vformat(format, args);
  throw Error(status,
              status == NORMJIT_COMPILE_ERROR ? printable_lines(message) : printable(message));
}

normjit_status describe_current_exception(std::string& message) noexcept {
  try {
    try {
      throw;
    } catch (const Error& error) {
      message = error.what();
      return error.status();
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::exception& error) {
      message = fmt::format("internal error: {}", printable(error.what()));
    } catch (...) {
      message = "internal error: an unknown exception";
    }
    return NORMJIT_INTERNAL_ERROR;
  } catch (...) {
    message = "out of memory";  // Short enough to need no allocation.
    return NORMJIT_OUT_OF_MEMORY;
  }
}

}  // namespace nj
