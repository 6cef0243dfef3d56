#include "runtime/devices/cpu/device.h"

#include <algorithm>

#include "runtime/core/error.h"
#include "runtime/devices/cpu/executable.h"
#include "runtime/devices/cpu/host.h"

namespace nj::cpu {
namespace {

class CpuDevice final : public Device {
 public:
  std::string current_arch() const override { return std::string(host_arch()); }

  std::vector<std::string> compatible_archs(const std::string& arch) const override {
    if (arch == "x86-64-v4") {
      return {arch, "x86-64-v3", "x86-64"};
    }
    if (arch == "x86-64-v3") {
      return {arch, "x86-64"};
    }
    if (arch == "aarch64-bf16") {
      return {arch, "aarch64"};
    }
    return {arch};
  }

  std::string describe() const override {
    return fmt::format("{}, {} threads, {} MB of last-level cache", host_arch(), host_threads(),
                       host_cache_bytes() >> 20);
  }

  std::shared_ptr<const Executable> load(const Artifact& artifact) const override {
    const Target& target = artifact.request.target;
    if (std::ranges::count(compatible_archs(current_arch()), target.arch) == 0) {
      fail(NORMJIT_UNAVAILABLE, "this processor is {}, and cannot run code for {}", host_arch(),
           target.name());
    }
    return load_executable(artifact);
  }
};

}  // namespace

const Device& device() {
  static const CpuDevice kDevice;
  return kDevice;
}

}  // namespace nj::cpu
