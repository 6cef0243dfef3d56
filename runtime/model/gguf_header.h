// The header of a GGUF file: its metadata, and the names, shapes and types of its tensors.
#pragma once

#include <cstdint>
#include <cstdio>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/core/json.h"

namespace nj::model {

inline constexpr std::string_view kGgufMagic = "GGUF";

struct GgufTensor {
  std::string name;
  std::vector<uint64_t> sizes;  // The row's first.
  uint32_t type = 0;            // A value of ggml's enum.
};

struct GgufHeader {
  // Long strings and arrays, such as the vocabulary, are null.
  std::map<std::string, Json> metadata;
  std::vector<GgufTensor> tensors;
};

// Reads on from just after the magic, and no further than the header's end, give or take a buffer.
// Adds its tensors to those of `header`, and the metadata that `header` lacks.
void read_gguf_header(std::FILE* file, GgufHeader& header);

}  // namespace nj::model
