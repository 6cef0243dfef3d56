#pragma once

#include <stdexcept>
#include <string>

// X(name in the driver's API, its value)
#define NJ_CUDA_RESULTS(X)                       \
  X(CUDA_SUCCESS, 0)                             \
  X(CUDA_ERROR_INVALID_VALUE, 1)                 \
  X(CUDA_ERROR_OUT_OF_MEMORY, 2)                 \
  X(CUDA_ERROR_NOT_INITIALIZED, 3)               \
  X(CUDA_ERROR_DEINITIALIZED, 4)                 \
  X(CUDA_ERROR_NO_DEVICE, 100)                   \
  X(CUDA_ERROR_INVALID_DEVICE, 101)              \
  X(CUDA_ERROR_INVALID_IMAGE, 200)               \
  X(CUDA_ERROR_INVALID_CONTEXT, 201)             \
  X(CUDA_ERROR_NO_BINARY_FOR_GPU, 209)           \
  X(CUDA_ERROR_INVALID_PTX, 218)                 \
  X(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, 222)     \
  X(CUDA_ERROR_INVALID_HANDLE, 400)              \
  X(CUDA_ERROR_ILLEGAL_STATE, 401)               \
  X(CUDA_ERROR_NOT_FOUND, 500)                   \
  X(CUDA_ERROR_ILLEGAL_ADDRESS, 700)             \
  X(CUDA_ERROR_LAUNCH_TIMEOUT, 702)              \
  X(CUDA_ERROR_CONTEXT_IS_DESTROYED, 709)        \
  X(CUDA_ERROR_MISALIGNED_ADDRESS, 716)          \
  X(CUDA_ERROR_LAUNCH_FAILED, 719)               \
  X(CUDA_ERROR_NOT_SUPPORTED, 801)               \
  X(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, 900)  \
  X(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, 901)  \
  X(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, 906)     \
  X(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, 908) \
  X(CUDA_ERROR_INVALID_CLUSTER_SIZE, 912)        \
  X(CUDA_ERROR_UNKNOWN, 999)

namespace nj::cuda_double {

enum Result : int {  // NOLINT(performance-enum-size): the size is the driver's ABI.
#define NJ_ENUMERATOR(name, value) name = (value),
  NJ_CUDA_RESULTS(NJ_ENUMERATOR)
#undef NJ_ENUMERATOR
};

/// A broken rule. The entry point that it reaches returns `result`.
struct Error : std::runtime_error {
  Error(Result code, const std::string& why) : std::runtime_error(why), result(code) {}
  Result result;
};

inline void require(bool rule_holds, Result otherwise, const char* why) {
  if (!rule_holds) {
    throw Error(otherwise, why);
  }
}

}  // namespace nj::cuda_double
