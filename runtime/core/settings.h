#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "runtime/core/json.h"

namespace nj {

// Named integers whose meaning one target defines: schedule overrides, and launch rules.
using Settings = std::map<std::string, int64_t, std::less<>>;

Settings parse_settings(const Json& json, std::string_view what);
Json to_json(const Settings& settings);

int64_t setting_or(const Settings& settings, std::string_view name, int64_t fallback);

// As setting_or(), for a schedule's key. It rejects a value outside `lowest` to `highest`.
int64_t setting_in_range(const Settings& overrides, std::string_view name, int64_t fallback,
                         int64_t lowest, int64_t highest);

}  // namespace nj
