// Maps a flat image: position-independent code and constants that import nothing.
#pragma once

#include <cstdint>
#include <string_view>

#include "runtime/core/error.h"

namespace nj::cpu {

// The process may run no generated code at all, so neither another kernel nor compiling would help.
class ExecutionDenied : public Error {
 public:
  using Error::Error;
};

class Image {
 public:
  explicit Image(std::string_view bytes);
  ~Image();
  Image(const Image&) = delete;
  Image& operator=(const Image&) = delete;

  template <typename Function>
  Function function_at(int64_t offset) const {
    return reinterpret_cast<Function>(address_at(offset));
  }

 private:
  char* address_at(int64_t offset) const;

  char* base_;
  size_t size_;
};

}  // namespace nj::cpu
