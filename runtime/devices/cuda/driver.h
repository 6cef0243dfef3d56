// NVIDIA's driver, opened at run time. The declarations follow cuda.h as of CUDA 12.0, which is the
// version that every function is asked for: later ones give some of the same names more parameters.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "runtime/core/error.h"

namespace nj::cuda {

using Result = int;
inline constexpr Result kSuccess = 0;

using ContextHandle = struct OpaqueContext*;
using LibraryHandle = struct OpaqueLibrary*;
// A CUkernel, which belongs to no context and runs in that of its stream.
using KernelHandle = struct OpaqueKernel*;

struct LaunchAttribute {
  int id;
  alignas(8) std::array<int, 16> value;
};

struct LaunchConfig {
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> block;
  unsigned shared_bytes;
  void* stream;
  const LaunchAttribute* attributes;
  unsigned attribute_count;
};

// Values of cuda.h's enumerations.
inline constexpr int kClusterDimension = 4;  // CUlaunchAttributeID
inline constexpr int kProgrammaticStreamSerialization = 6;
inline constexpr int kMaxDynamicSharedBytes = 8;  // CUfunction_attribute
inline constexpr int kMultiprocessorCount = 16;   // CUdevice_attribute
inline constexpr int kIsIntegrated = 18;
inline constexpr int kCapabilityMajor = 75;
inline constexpr int kCapabilityMinor = 76;
inline constexpr int kSharedBytesWithOptIn = 97;
inline constexpr int kRelaxedCapture = 2;  // CUstreamCaptureMode
inline constexpr int kErrorLog = 5;        // CUjit_option
inline constexpr int kErrorLogSize = 6;

// The code is from a newer CUDA than the driver. MLIR's would load.
class OldDriver : public Error {
 public:
  explicit OldDriver(const std::string& message) : Error(NORMJIT_UNAVAILABLE, message) {}
};

// A driver function, by its name without a version. Fails with NORMJIT_UNAVAILABLE, and says what
// to do, if there is no driver or it is too old.
void* find_driver_function(const char* name);

template <typename... Parameters>
class DriverFunction {
 public:
  explicit DriverFunction(const char* name)
      : name_(name),
        function_(reinterpret_cast<Result (*)(Parameters...)>(find_driver_function(name))) {}

  // Throws if the driver reports a failure.
  void operator()(Parameters... arguments) const;

  Result unchecked(Parameters... arguments) const { return function_(arguments...); }

 private:
  const char* name_;
  Result (*function_)(Parameters...);
};

struct Driver {
  DriverFunction<unsigned> init{"cuInit"};
  DriverFunction<int*> get_version{"cuDriverGetVersion"};
  DriverFunction<int*> count_devices{"cuDeviceGetCount"};
  DriverFunction<int*, int> get_device{"cuDeviceGet"};
  DriverFunction<char*, int, int> get_device_name{"cuDeviceGetName"};
  DriverFunction<int*, int, int> get_device_attribute{"cuDeviceGetAttribute"};

  DriverFunction<ContextHandle*, int> retain_primary_context{"cuDevicePrimaryCtxRetain"};
  DriverFunction<ContextHandle*> get_current_context{"cuCtxGetCurrent"};
  DriverFunction<int*> get_context_device{"cuCtxGetDevice"};
  DriverFunction<ContextHandle> push_context{"cuCtxPushCurrent"};
  DriverFunction<ContextHandle*> pop_context{"cuCtxPopCurrent"};

  DriverFunction<void*, ContextHandle*> get_stream_context{"cuStreamGetCtx"};
  DriverFunction<void*> synchronize_stream{"cuStreamSynchronize"};
  DriverFunction<void*, int*> is_capturing{"cuStreamIsCapturing"};
  DriverFunction<int*> exchange_capture_mode{"cuThreadExchangeStreamCaptureMode"};

  DriverFunction<LibraryHandle*, const void*, int*, void**, unsigned, int*, void**, unsigned>
      load_library{"cuLibraryLoadData"};
  DriverFunction<LibraryHandle> unload_library{"cuLibraryUnload"};
  DriverFunction<KernelHandle*, LibraryHandle, const char*> get_kernel{"cuLibraryGetKernel"};
  DriverFunction<void**, KernelHandle> get_kernel_function{"cuKernelGetFunction"};
  DriverFunction<int, int, KernelHandle, int> set_kernel_attribute{"cuKernelSetAttribute"};
  DriverFunction<const LaunchConfig*, KernelHandle, void**, void**> launch{"cuLaunchKernelEx"};
};

// The initialized driver. Fails with NORMJIT_UNAVAILABLE if it or a GPU is missing.
const Driver& driver();

// The newest CUDA that the driver supports, such as 12040; and as "12.4".
int driver_version();
std::string driver_version_name();

// Throws the error for a driver call's result, with its likely cause where one is known, and with
// the log of the driver's compiler.
[[noreturn]] void fail_in_driver(std::string_view call, Result result, std::string_view log = "");

template <typename... Parameters>
void DriverFunction<Parameters...>::operator()(Parameters... arguments) const {
  if (const Result result = function_(arguments...); result != kSuccess) {
    fail_in_driver(name_, result);
  }
}

}  // namespace nj::cuda
