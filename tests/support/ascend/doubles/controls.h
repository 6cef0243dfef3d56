// What a test can ask of the AscendCL double, beyond AscendCL's own calls.
#pragma once

#include <cstdint>

#include "tests/support/ascend/model/work.h"

/// The environment variable that holds what aclrtGetSocName returns. Default: Ascend910B1.
constexpr const char* kModelSocVariable = "NPU_MODEL_SOC";

/// While this environment variable is set, stores may overwrite each other in any order.
constexpr const char* kModelRacesVariable = "NPU_MODEL_RACING_STORES";

extern "C" {

/// The bytes that kernels have read from and written to the allocation around `address`.
[[gnu::visibility("default")]] void npu_model_traffic(const void* address, int64_t* read,
                                                      int64_t* written);

/// The number of cores that the latest launch asked for.
[[gnu::visibility("default")]] int64_t npu_model_last_launch_cores();

/// What all cores have done since the last call.
[[gnu::visibility("default")]] void npu_model_take_work(npu::Work* work);
}
