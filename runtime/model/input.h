// What a user's path stands for: JSON, or the header of a GGUF file.
#pragma once

#include <optional>
#include <string>

#include "runtime/core/json.h"
#include "runtime/model/gguf_header.h"

namespace nj::model {

struct Input {
  std::string file = {};  // For messages. Empty if there is none.
  Json json = {};
  std::optional<GgufHeader> gguf = std::nullopt;
};

// `path` is a file, a pipe, or a model's folder.
Input read_input(const std::string& path);

// Whether it is a model, and not an op's description.
bool is_model(const Input& input);

}  // namespace nj::model
