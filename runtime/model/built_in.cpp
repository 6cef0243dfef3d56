#include "runtime/model/built_in.h"

#include <vector>

#include "embedded/runtime/model/families.json.h"

namespace nj::model {
namespace {

// `./dev families` starts each entry on a line of its own, and indents the lines inside it further.
std::vector<BuiltInEntry> split_table(std::string_view table) {
  constexpr std::string_view kEntryStart = "\n  \"";
  std::vector<BuiltInEntry> entries;
  table = table.substr(0, table.rfind('}'));
  for (size_t start = table.find(kEntryStart); start != std::string_view::npos;) {
    start += kEntryStart.size();
    const size_t end = table.find(kEntryStart, start);
    const std::string_view text = table.substr(start, end - start);
    const size_t brace = text.find('{');
    entries.push_back({.name = text.substr(0, text.find('"')),
                       .json = text.substr(brace, text.rfind('}') + 1 - brace)});
    start = end;
  }
  return entries;
}

}  // namespace

std::span<const BuiltInEntry> built_in_entries() {
  static const std::vector<BuiltInEntry> kEntries =
      split_table(embedded::runtime_model_families_json);
  return kEntries;
}

}  // namespace nj::model
