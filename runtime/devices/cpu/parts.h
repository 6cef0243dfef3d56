// Launches the parts of a forward op together, so that memory is gone through once and in order.
#pragma once

#include "runtime/devices/device.h"

namespace nj::cpu {

std::shared_ptr<const Executable> load_parts(const Artifact& artifact);

}  // namespace nj::cpu
