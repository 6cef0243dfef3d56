#include "runtime/core/settings.h"

#include "runtime/core/error.h"
#include "runtime/core/text.h"

namespace nj {

Settings parse_settings(const Json& json, std::string_view what) {
  constexpr int64_t kLargestExact = int64_t{1} << 53;
  Settings settings;
  for (const auto& [name, value] : json.as_object(what)) {
    settings[name] = value.as_integer(fmt::format("{} in {}", quote(name), what), 0, kLargestExact);
  }
  return settings;
}

Json to_json(const Settings& settings) {
  return Json::Object(settings.begin(), settings.end());
}

int64_t setting_or(const Settings& settings, std::string_view name, int64_t fallback) {
  const auto found = settings.find(name);
  return found == settings.end() ? fallback : found->second;
}

int64_t setting_in_range(const Settings& overrides, std::string_view name, int64_t fallback,
                         int64_t lowest, int64_t highest) {
  const int64_t value = setting_or(overrides, name, fallback);
  if (value < lowest || value > highest) {
    reject("schedule.{} must be from {} to {} for this op, not {}", name, lowest, highest, value);
  }
  return value;
}

}  // namespace nj
