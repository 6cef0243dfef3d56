#include "runtime/devices/device.h"

#include "runtime/devices/ascend/device.h"
#include "runtime/devices/cpu/device.h"
#include "runtime/devices/cuda/device.h"

namespace nj {

const Device& device_for(Family family) {
  static constexpr std::array kDevices = {cpu::device, cuda::device, ascend::device};
  return entry_for(family, kDevices)();
}

Target resolve(Target target) {
  if (!target.is_resolved()) {
    target.arch = device_for(target.family).current_arch();
  }
  return target;
}

}  // namespace nj
