#include "runtime/devices/cuda/driver.h"

#include <dlfcn.h>

#include <algorithm>

namespace nj::cuda {
namespace {

constexpr int kApiVersion = 12000;

using GetProcAddress = Result (*)(const char* name, void** function, int version, uint64_t flags,
                                  int* status);

GetProcAddress open_driver() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    fail(NORMJIT_UNAVAILABLE,
         "there is no CUDA driver ({}); install NVIDIA's driver, give this container the GPU, or "
         "use the target cpu",
         dlerror());
  }
  void* function = dlsym(library, "cuGetProcAddress_v2");
  if (function == nullptr) {
    fail(NORMJIT_UNAVAILABLE,
         "the CUDA driver is too old: normjit needs one for CUDA 12.0; install release 525 or "
         "later");
  }
  return reinterpret_cast<GetProcAddress>(function);
}

struct Explanation {
  Result result;
  normjit_status status;
  std::string_view advice;
};

constexpr std::string_view kOlderDriver =
    "the kernel may come from a newer CUDA than the driver supports; update the driver, use an "
    "NVRTC that is no newer than it, or choose the toolchain mlir";

constexpr auto kExplanations = std::to_array<Explanation>({
    {2, NORMJIT_OUT_OF_MEMORY, "the GPU is out of memory"},
    {3, NORMJIT_UNAVAILABLE,
     "CUDA cannot be used after fork() in a child whose parent had used it; spawn the process"},
    {4, NORMJIT_DEVICE_ERROR, "the process is exiting, and the driver has shut down"},
    {34, NORMJIT_UNAVAILABLE,
     "libcuda.so.1 is the toolkit's stub; take its folder off the library path"},
    {100, NORMJIT_UNAVAILABLE, "no GPU is visible; check nvidia-smi and CUDA_VISIBLE_DEVICES"},
    {200, NORMJIT_UNAVAILABLE, kOlderDriver},
    {209, NORMJIT_UNAVAILABLE,
     "the kernel was loaded for another kind of GPU; create it with the target cuda while this GPU "
     "is current"},
    {221, NORMJIT_UNAVAILABLE, "the driver's PTX compiler, libnvidia-ptxjitcompiler, is missing"},
    {222, NORMJIT_UNAVAILABLE, kOlderDriver},
    {803, NORMJIT_UNAVAILABLE,
     "libcuda.so.1 and the kernel module are from different releases; reboot, or reinstall the "
     "driver"},
    {900, NORMJIT_DEVICE_ERROR,
     "a stream is being captured; create the kernel beforehand, while this GPU is current"},
});

std::string name_of_result(Result result) {
  const char* name = nullptr;
  const DriverFunction<Result, const char**> get_name("cuGetErrorName");
  return get_name.unchecked(result, &name) == kSuccess ? name : fmt::format("error {}", result);
}

Driver initialize() {
  const Driver opened;
  opened.init(0);
  return opened;
}

}  // namespace

void* find_driver_function(const char* name) {
  static const GetProcAddress kGetProcAddress = open_driver();
  void* function = nullptr;
  // An unknown name gives success and a null pointer.
  const Result result = kGetProcAddress(name, &function, kApiVersion, 0, nullptr);
  if (function == nullptr) {
    fail(
        NORMJIT_UNAVAILABLE,
        "libcuda.so.1 does not provide {} (error {}); it may be the toolkit's stub, where NVIDIA's "
        "driver, release 525 or later, is needed",
        name, result);
  }
  return function;
}

const Driver& driver() {
  static const Driver kDriver = initialize();
  return kDriver;
}

int driver_version() {
  int version = 0;
  driver().get_version(&version);
  return version;
}

std::string driver_version_name() {
  return fmt::format("{}.{}", driver_version() / 1000, driver_version() % 1000 / 10);
}

void fail_in_driver(std::string_view call, Result result, std::string_view log) {
  const auto* known = std::ranges::find(kExplanations, result, &Explanation::result);
  const bool is_known = known != kExplanations.end();
  std::string message = fmt::format("{} gave {}", call, name_of_result(result));
  message += is_known ? fmt::format(": {}", known->advice) : "";
  message += log.empty() ? "" : fmt::format(". The driver's compiler said: {}", log);
  if (is_known && known->advice == kOlderDriver) {
    throw OldDriver(message);
  }
  const normjit_status otherwise = call == "cuInit" ? NORMJIT_UNAVAILABLE : NORMJIT_DEVICE_ERROR;
  throw Error(is_known ? known->status : otherwise, message);
}

}  // namespace nj::cuda
