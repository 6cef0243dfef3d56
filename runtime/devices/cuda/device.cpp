#include "runtime/devices/cuda/device.h"

#include "runtime/core/cuda_abi.h"
#include "runtime/devices/cuda/context.h"
#include "runtime/devices/cuda/executable.h"

namespace nj::cuda {
namespace {

// Newest first. A GPU runs all of them, through their PTX if need be.
std::vector<std::string> archs_up_to(int capability) {
  std::vector<std::string> archs;
  for (const std::string_view arch : architectures_of(Family::cuda)) {
    if (capability_of(std::string(arch)) <= capability) {
      archs.emplace(archs.begin(), arch);
    }
  }
  return archs;
}

class CudaDevice final : public Device {
 public:
  std::string current_arch() const override {
    const int capability = capability_of_device(current_device());
    const std::vector<std::string> archs = archs_up_to(capability);
    if (archs.empty()) {
      fail(NORMJIT_UNAVAILABLE, "this GPU is sm_{}, and normjit needs {} or later", capability,
           architectures_of(Family::cuda).front());
    }
    return archs.front();
  }

  std::vector<std::string> compatible_archs(const std::string& arch) const override {
    return archs_up_to(capability_of(arch));
  }

  std::string describe() const override {
    const int device = current_device();
    std::array<char, 256> name = {};
    driver().get_device_name(name.data(), static_cast<int>(name.size()), device);
    return fmt::format("{}, {}, {} multiprocessors, driver for CUDA {}", name.data(),
                       current_arch(), device_attribute(device, kMultiprocessorCount),
                       driver_version_name());
  }

  std::shared_ptr<const Executable> load(const Artifact& artifact) const override {
    return load_executable(artifact);
  }
};

}  // namespace

const Device& device() {
  static const CudaDevice kDevice;
  return kDevice;
}

}  // namespace nj::cuda
