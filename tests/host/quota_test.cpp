// host/cpu-quota, on files laid out as Linux shows them.
#include <filesystem>

#include "runtime/host/cpu_quota.h"
#include "tests/cache/support.h"

namespace nj::testing {
namespace {

struct System {
  TempFolder root;

  void write(const std::string& path, std::string_view text) const {
    const std::filesystem::path file = root.path() + path;
    std::filesystem::create_directories(file.parent_path());
    write_file(file, std::string(text) + "\n");
  }

  void write_v1(const std::string& folder, std::string_view quota) const {
    write(folder + "/cpu.cfs_quota_us", quota);
    write(folder + "/cpu.cfs_period_us", "100000");
  }

  int64_t quota() const { return cpu_quota(root.path()); }
};

TEST_CASE_FIXTURE(System, "a version 2 quota is the tightest on the way up, in whole processors") {
  CHECK(quota() == kNoQuota);
  write("/proc/self/mountinfo",
        "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
        "30 22 0:26 / /sys/fs/cgroup rw shared:4 master:1 - cgroup2 cgroup2 rw,nsdelegate");
  write("/proc/self/cgroup", "0::/pods/a:b/engine");
  write("/sys/fs/cgroup/pods/other/cpu.max", "100000 100000");
  write("/sys/fs/cgroup/pods/a:b/engine/cpu.max", "max 100000");
  CHECK(quota() == kNoQuota);
  write("/sys/fs/cgroup/pods/a:b/engine/cpu.max", "400000 50000");
  CHECK(quota() == 8);
  write("/sys/fs/cgroup/pods/cpu.max", "250000 100000");
  CHECK(quota() == 3);
  write("/sys/fs/cgroup/cpu.max", "1000 100000");
  CHECK(quota() == 1);

  SUBCASE("in a container's own namespace") {
    write("/proc/self/cgroup", "0::/");
    CHECK(quota() == 1);
  }
  SUBCASE("but not for a process outside the mount") {
    write("/proc/self/cgroup", "0::/../elsewhere");
    CHECK(quota() == kNoQuota);
  }
}

TEST_CASE_FIXTURE(System, "a version 1 quota is found wherever its controller is mounted") {
  write("/proc/self/mountinfo",
        "31 22 0:27 / /groups/cpuset rw - cgroup cgroup rw,cpuset\n"
        "32 22 0:28 /docker/1 /my\\040groups/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
        "33 22 0:28 /docker/12 /neighbour rw - cgroup cgroup rw,cpu,cpuacct\n"
        "34 22 0:29 / /groups/unified rw - cgroup2 cgroup2 rw");
  write("/proc/self/cgroup", "3:cpuset:/\n2:cpu,cpuacct:/docker/1/engine\n0::/");
  write_v1("/groups/cpuset", "100000");
  write_v1("/neighbour", "100000");
  write_v1("/my groups/cpu/engine", "-1");
  CHECK(quota() == kNoQuota);
  write_v1("/my groups/cpu/engine", "600000");
  CHECK(quota() == 6);
  write_v1("/my groups/cpu", "200000");
  CHECK(quota() == 2);
}

TEST_CASE_FIXTURE(System, "files that make no sense set no quota") {
  write("/proc/self/mountinfo",
        "- - -\n1 2 3 / /cut\\ rw - cgroup2 none rw\n"
        "1 2 3 / /groups rw - cgroup2 none rw");
  write("/proc/self/cgroup", "nonsense\n0::/");
  for (const char* text : {"", "100000", "100000 0", "0 100000", "a b", "99999999999999999999 1"}) {
    write("/groups/cpu.max", text);
    CHECK(quota() == kNoQuota);
  }
}

}  // namespace
}  // namespace nj::testing
