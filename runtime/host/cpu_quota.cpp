#include "runtime/host/cpu_quota.h"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <vector>

#include "runtime/core/error.h"
#include "runtime/core/file.h"
#include "runtime/core/text.h"

namespace nj {
namespace {

namespace fs = std::filesystem;

enum class Version : uint8_t { v1, v2 };

// A mount of the hierarchy that has the CPU controller.
struct Mount {
  Version version;
  fs::path group;  // The one that `folder` shows.
  fs::path folder;
};

std::string read_or_empty(const std::string& path) {
  try {
    return std::string(trim(read_file(path)));
  } catch (const Error&) {
    return "";
  }
}

bool lists_cpu(std::string_view controllers) {
  return std::ranges::count(split(controllers, ','), "cpu") > 0;
}

// mountinfo writes white space and backslashes as a backslash and three octal digits.
std::string unescape(std::string path) {
  for (size_t at = path.find('\\'); at < path.size(); at = path.find('\\', at + 1)) {
    const std::string digits = path.substr(at + 1, 3);
    int code = 0;
    std::from_chars(digits.data(), digits.data() + digits.size(), code, 8);
    path.replace(at, 4, 1, static_cast<char>(code));
  }
  return path;
}

// ID PARENT DEVICE ROOT FOLDER OPTIONS [TAG...] - TYPE SOURCE CONTROLLERS
std::optional<Mount> parse_mount(std::string_view line) {
  const std::vector<std::string> fields = split(line, ' ');
  const auto dash = std::ranges::find(fields, "-");
  if (dash - fields.begin() < 6 || fields.end() - dash < 3) {
    return std::nullopt;
  }
  const bool is_v1 = dash[1] == "cgroup" && lists_cpu(fields.back());
  if (!is_v1 && dash[1] != "cgroup2") {
    return std::nullopt;
  }
  return Mount{.version = is_v1 ? Version::v1 : Version::v2,
               .group = unescape(fields[3]),
               .folder = unescape(fields[4])};
}

// Each line is ID:CONTROLLERS:GROUP, and version 2 lists no controllers.
fs::path own_group(const std::string& root, Version version) {
  for (const std::string& line : split(read_or_empty(root + "/proc/self/cgroup"), '\n')) {
    const size_t start = line.find(':') + 1;
    const size_t end = line.find(':', start);
    if (end != std::string::npos &&
        (version == Version::v2 ? end == start : lists_cpu(line.substr(start, end - start)))) {
      return line.substr(end + 1);
    }
  }
  return {};
}

// A group without a limit has the quota "max", or -1.
int64_t quota_in(const fs::path& folder, Version version) {
  const std::vector<std::string> words =
      version == Version::v2 ? split(read_or_empty(folder / "cpu.max"), ' ')
                             : std::vector{read_or_empty(folder / "cpu.cfs_quota_us"),
                                           read_or_empty(folder / "cpu.cfs_period_us")};
  int64_t quota = 0;
  int64_t period = 0;
  const bool is_limited = words.size() == 2 && parse_number(words[0], quota) &&
                          parse_number(words[1], period) && quota > 0 && period > 0;
  return is_limited ? ((quota - 1) / period) + 1 : kNoQuota;
}

int64_t quota_under(const std::string& root, const Mount& mount) {
  const fs::path descent = own_group(root, mount.version).lexically_relative(mount.group);
  if (descent.empty() || *descent.begin() == "..") {
    return kNoQuota;  // The mount shows other groups.
  }
  fs::path folder = root + mount.folder.string();
  int64_t quota = quota_in(folder, mount.version);
  for (const fs::path& name : descent) {
    folder /= name;
    quota = std::min(quota, quota_in(folder, mount.version));
  }
  return quota;
}

}  // namespace

int64_t cpu_quota(const std::string& root) {
  int64_t quota = kNoQuota;
  for (const std::string& line : split(read_or_empty(root + "/proc/self/mountinfo"), '\n')) {
    if (const std::optional<Mount> mount = parse_mount(line)) {
      quota = std::min(quota, quota_under(root, *mount));
    }
  }
  return quota;
}

}  // namespace nj
