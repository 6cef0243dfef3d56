// What each target gives the runtime: finding the device, loading an artifact, and launching it.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "normjit/normjit.h"
#include "runtime/core/artifact.h"

namespace nj {

// The largest limit on threads that a user may set.
inline constexpr int kMaxThreadLimit = 4096;

// The arguments that come from the kernel's creation, not from its artifact or its launch.
struct KernelParameters {
  std::array<double, kMaxNorms> eps = {};     // Of each norm, in order.
  int threads = 0;                            // Zero if the user set no limit.
  std::array<int64_t, kMaxParts> inner = {};  // Of each part.
};

// An artifact made ready to run. Kernels that differ only in their parameters share one.
class Executable {
 public:
  virtual ~Executable() = default;

  // Called whenever a kernel is created, for work that depends on the caller's current device.
  virtual void prepare() const {}

  virtual size_t workspace_size(int64_t rows) const = 0;

  // `args` has been validated. It has zero rows only if there are column sums to clear. Sums that
  // keep a row axis keep the outer one: see load_passes(). Must not allocate, lock or synchronize
  // unless it fails.
  virtual void launch(const normjit_launch_args& args,
                      const KernelParameters& parameters) const = 0;
};

// Calls may come from many threads. Those that need a device that is not there fail with
// NORMJIT_UNAVAILABLE, and say what is missing and what to do.
class Device {
 public:
  virtual ~Device() = default;

  // The architecture to compile for, for the device at hand.
  virtual std::string current_arch() const = 0;

  // The architectures whose artifacts a device of `arch` can run, the best first.
  virtual std::vector<std::string> compatible_archs(const std::string& arch) const = 0;

  // One line about the device at hand and its driver.
  virtual std::string describe() const = 0;

  // Refuses an artifact that the device cannot run.
  virtual std::shared_ptr<const Executable> load(const Artifact& artifact) const = 0;
};

const Device& device_for(Family family);

// Fills in the architecture of a target that names none.
Target resolve(Target target);

}  // namespace nj
