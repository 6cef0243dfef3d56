#pragma once

#include <string>
#include <vector>

#include "tests/support/cuda/control.h"
#include "tests/support/target.h"

namespace nj::testing {

using ScheduleKeys = std::map<std::string, int64_t>;

// "nvrtc", and "mlir" if this build has it.
std::vector<std::string> cuda_toolchains();

// The toolchain for tests that do not depend on it: the one that compiles fastest.
inline std::string quick_toolchain() {
  return cuda_toolchains().back();
}

normjit::Kernel cuda_kernel(const Op& op, const std::string& toolchain,
                            const ScheduleKeys& schedule = {}, const std::string& target = "cuda");

// The driver double's controls; null on a real GPU.
inline cuda_double::Control* driver_double() {
  return cuda_double::control();
}

// Launches on random data, expects the contract to hold, and returns the outputs.
Data check_kernel(const normjit::Kernel& kernel, const Op& op, int64_t rows,
                  const DataOptions& data = {}, const Placement& placement = {});

}  // namespace nj::testing
