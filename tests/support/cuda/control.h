// What a test may ask of the CUDA driver double, beyond the driver's own API.
#pragma once

#include <dlfcn.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace nj::cuda_double {

/// The machine that the double stands for. A process starts with the one that the environment
/// variables named below describe.
struct Machine {
  /// Each device's compute capability. CUDA_DOUBLE_DEVICES, such as "90,80"; "" is no device.
  std::vector<int> devices = {90};
  /// As cuDriverGetVersion gives it. CUDA_DOUBLE_DRIVER, such as "12040".
  int driver_version = 13000;
  /// Launches are checked and then dropped, without allocating. CUDA_DOUBLE_SKIP_KERNELS=1.
  bool skip_kernels = false;
};

/// Kernels' accesses to global memory. Copies and memsets are not counted.
struct Traffic {
  uint64_t bytes_read = 0;
  uint64_t bytes_written = 0;
  std::map<int, uint64_t> loads;   ///< How many there were of each width in bytes.
  std::map<int, uint64_t> stores;  ///< Likewise.
};

struct Counters {
  uint64_t launches = 0;
  uint64_t dependent_launches = 0;  ///< Those with programmatic stream serialization.
  uint64_t blocks = 0;
  uint64_t barriers = 0;     ///< One for each time that a block's threads pass a barrier.
  uint64_t local_bytes = 0;  ///< Local memory read and written.
  uint64_t images_loaded = 0;
};

/// Queries first finish all queued work, on every stream.
class Control {
 public:
  /// Forgets every context, module and allocation, and cuInit too, as a new process would.
  /// Nothing that holds a handle may outlive this call.
  virtual void reset(const Machine& machine) = 0;
  /// Makes every later call return CUDA_ERROR_DEINITIALIZED, as at process exit, until reset().
  virtual void shut_down() = 0;
  virtual void skip_kernels(bool skip) = 0;

  /// Zeroes the counters and all traffic.
  virtual void clear_counters() = 0;
  virtual Counters counters() = 0;
  /// Traffic of the allocation that holds `address`.
  virtual Traffic traffic(uint64_t address) = 0;
  /// Why the latest failing call or kernel failed.
  virtual std::string last_error() = 0;

 protected:
  ~Control() = default;
};

/// The double's controls, or null when libcuda.so.1 is missing or is a real driver.
inline Control* control() {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  void* const get = library != nullptr ? dlsym(library, "cuda_double_control") : nullptr;
  return get != nullptr ? reinterpret_cast<Control* (*)()>(get)() : nullptr;
}

}  // namespace nj::cuda_double
