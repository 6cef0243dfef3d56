// The built-in table, families.json. Only the entries that a model uses are ever parsed.
#pragma once

#include <span>
#include <string_view>

namespace nj::model {

struct BuiltInEntry {
  std::string_view name;
  std::string_view json;
};

std::span<const BuiltInEntry> built_in_entries();

}  // namespace nj::model
