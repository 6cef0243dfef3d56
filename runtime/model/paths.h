// The dotted paths of modules.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <string>
#include <vector>

#include "runtime/core/op.h"
#include "runtime/core/text.h"

namespace nj::model {

inline std::string joined_path(const std::string& prefix, const std::string& path) {
  return prefix.empty() || path.empty() ? prefix + path : prefix + "." + path;
}

// With `to` for each name that is `from`.
inline std::string renamed(const std::string& path, const std::string& from,
                           const std::string& to) {
  std::vector<std::string> names = split(path, '.');
  std::ranges::replace(names, from, to);
  return join(names, ".");
}

// From "layers.N+1.norm" to the site "layers.N.norm".
inline std::string site_of(const std::string& path) {
  return renamed(path, "N+1", "N");
}

// A module's path, and the operands that take its parameters.
inline std::string with_operands(const std::string& path, const Op& op, const std::string& prefix) {
  std::vector<std::string> names;
  if (op.weight) {
    names.push_back(prefix + "weight");
  }
  if (op.bias) {
    names.push_back(prefix + "bias");
  }
  return names.empty() ? path : fmt::format("{} ({})", path, join(names));
}

}  // namespace nj::model
