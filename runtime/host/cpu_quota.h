// The processor time that cgroups allow the process, as in a container with a CPU limit.
#pragma once

#include <cstdint>
#include <limits>
#include <string>

namespace nj {

inline constexpr int64_t kNoQuota = std::numeric_limits<int64_t>::max();

// In processors, rounded up: the tightest limit of the process's cgroup and those above it, in
// either version. What cannot be read sets no limit. `root` goes before every path.
int64_t cpu_quota(const std::string& root = "");

}  // namespace nj
