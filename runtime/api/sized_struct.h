// Reads the C API's structs that start with their `struct_size`. A program that was built when a
// struct had fewer fields gives a smaller size, and the fields that it lacks count as zero.
#pragma once

#include <cstring>
#include <string_view>

#include "runtime/core/error.h"

namespace nj {

// `least` is the size of the fields that a call cannot do without.
template <typename Struct>
void check_struct_size(size_t size, size_t least, std::string_view type) {
  if (size > sizeof(Struct)) {
    reject("struct_size is {}, but this release's {} has {} bytes: are the headers newer?", size,
           type, sizeof(Struct));
  }
  if (size < least || size % alignof(Struct) != 0) {
    reject("struct_size is {}; set it to sizeof({})", size, type);
  }
}

// Reads no byte past the caller's `struct_size`.
template <typename Struct>
Struct read_struct(const Struct* given, size_t least, std::string_view type) {
  check_struct_size<Struct>(given->struct_size, least, type);
  Struct whole = {};
  std::memcpy(&whole, given, given->struct_size);
  whole.struct_size = sizeof whole;
  return whole;
}

}  // namespace nj
