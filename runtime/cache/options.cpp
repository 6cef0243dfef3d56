#include "runtime/cache/options.h"

#include <array>
#include <charconv>
#include <cmath>
#include <filesystem>

#include "runtime/core/error.h"
#include "runtime/core/target.h"
#include "runtime/core/text.h"

namespace nj {
namespace {

constexpr int64_t kLargestSize = int64_t{1} << 53;

// The bytes in a lower-case unit, or zero if it is none.
double unit_size(std::string_view unit) {
  if (unit.ends_with('b')) {
    unit.remove_suffix(1);
  }
  if (unit.empty()) {
    return 1;
  }
  const size_t position = std::string_view("kmgt").find(unit.front());
  const bool is_binary = unit.substr(1) == "i";
  if (position == std::string_view::npos || (unit.size() > 1 && !is_binary)) {
    return 0;
  }
  return std::pow(is_binary ? 1024.0 : 1000.0, static_cast<double>(position + 1));
}

// A variable without the spaces or the carriage return that a settings file may leave around it.
std::string variable(const char* name) {
  return std::string(trim(environment(name)));
}

std::optional<std::string> cache_dir_from_environment() {
  if (const std::string folder = variable("NORMJIT_CACHE_DIR"); !folder.empty()) {
    return parse_path(folder, "NORMJIT_CACHE_DIR");
  }
  // The XDG specification says to ignore a relative path.
  if (const std::string folder = environment("XDG_CACHE_HOME"); folder.starts_with('/')) {
    return folder + "/normjit";
  }
  if (const std::string home = environment("HOME"); home.starts_with('/')) {
    return home + "/.cache/normjit";
  }
  return std::nullopt;
}

int64_t max_size_from_environment() {
  const std::string size = variable("NORMJIT_CACHE_MAX_SIZE");
  return size.empty() ? kDefaultCacheMaxSize : parse_size(size, "NORMJIT_CACHE_MAX_SIZE");
}

bool no_compile_from_environment() {
  // Off and on, in turn.
  constexpr auto kWords =
      std::to_array<std::string_view>({"0", "1", "false", "true", "no", "yes", "off", "on"});
  const std::string word = variable("NORMJIT_NO_COMPILE");
  return !word.empty() && Json(word).as_choice("NORMJIT_NO_COMPILE", kWords) % 2 == 1;
}

std::vector<std::string> parse_bundle_path(const std::string& text, std::string_view what) {
  std::vector<std::string> folders = split(text, ':');
  for (std::string& folder : folders) {
    folder = parse_path(folder, what);
  }
  return folders;
}

int64_t read_size(const Json& size, std::string_view what) {
  return size.is_string() ? parse_size(size.as_string(what), what)
                          : size.as_integer(what, 0, kLargestSize);
}

}  // namespace

int64_t parse_size(std::string_view text, std::string_view what) {
  const std::string lower = to_lower(trim(text));
  const char* const end = lower.data() + lower.size();
  double number = 0;
  const auto [unit, problem] = std::from_chars(lower.data(), end, number);
  const double scale = unit_size(trim({unit, end}));
  const double size = number * scale;
  const bool is_in_range = size >= 0 && size <= static_cast<double>(kLargestSize);
  if (problem != std::errc() || scale == 0 || !is_in_range) {
    reject("{} must be a size such as 500MB, 2G or 1.5GiB, not {}", what, quote(text));
  }
  return std::llround(size);
}

std::string parse_path(const std::string& text, std::string_view what) {
  if (text.empty() || text.find('\0') != std::string::npos) {
    reject("{} must be a path, not {}", what, quote(text));
  }
  if (const std::string home = environment("HOME"); text.starts_with("~/") && !home.empty()) {
    return home + text.substr(1);
  }
  std::error_code problem;
  const std::filesystem::path path = std::filesystem::absolute(text, problem);
  return problem ? text : path.string();
}

ContextOptions parse_context_options(const Json& overrides) {
  constexpr auto kKeys = std::to_array<std::string_view>(
      {"cache_dir", "cache_max_size", "bundle_path", "no_compile", "toolchain"});
  if (!overrides.is_null()) {
    overrides.check_keys("the context's options", kKeys);
  }
  ContextOptions options;
  if (const Json* folder = overrides.find("cache_dir")) {
    const std::string& text = folder->as_string("cache_dir");
    options.cache_dir = text.empty() ? text : parse_path(text, "cache_dir");
  } else {
    options.cache_dir = cache_dir_from_environment();
  }

  const Json* size = overrides.find("cache_max_size");
  options.cache_max_size =
      size != nullptr ? read_size(*size, "cache_max_size") : max_size_from_environment();

  const Json* path = overrides.find("bundle_path");
  options.bundles = parse_bundle_path(
      path != nullptr ? path->as_string("bundle_path") : variable("NORMJIT_BUNDLE_PATH"),
      "bundle_path");

  const Json* no_compile = overrides.find("no_compile");
  options.no_compile =
      no_compile != nullptr ? no_compile->as_bool("no_compile") : no_compile_from_environment();

  if (const Json* toolchain = overrides.find("toolchain")) {
    const std::vector<std::string_view> known = toolchains_of(Family::cuda);
    options.toolchain = known[toolchain->as_choice("toolchain", known)];
  }
  return options;
}

}  // namespace nj
