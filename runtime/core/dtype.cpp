#include "runtime/core/dtype.h"

#include <algorithm>

#include "runtime/core/error.h"
#include "runtime/core/text.h"

namespace nj {

std::vector<std::string_view> dtype_names(bool (*is_listed)(DType)) {
  std::vector<std::string_view> names;
  for (size_t index = 0; index < kFormats.size(); ++index) {
    if (is_listed == nullptr || is_listed(static_cast<DType>(index))) {
      names.push_back(kFormats[index].name);
    }
  }
  return names;
}

DType parse_dtype(std::string_view text, std::string_view what, bool (*is_listed)(DType)) {
  constexpr std::string_view kTorchPrefix = "torch.";
  std::string name = to_lower(text);
  if (name.starts_with(kTorchPrefix)) {
    name.erase(0, kTorchPrefix.size());
  }
  const auto* found = std::ranges::find_if(kFormats, [&](const Format& format) {
    return format.name == name || std::ranges::count(format.spellings, name) > 0;
  });
  if (name.empty() || found == kFormats.end()) {
    reject("{} must be one of {}, not {}", what, join(dtype_names(is_listed)), quote(text));
  }
  return static_cast<DType>(found - kFormats.begin());
}

}  // namespace nj
