// Finds the code for a request: in memory, in a bundle, in the disk cache, or by compiling it.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/cache/disk_cache.h"
#include "runtime/cache/options.h"
#include "runtime/cache/tuning.h"
#include "runtime/devices/device.h"

namespace nj {

// An artifact that has been loaded on its device.
struct LoadedKernel {
  std::shared_ptr<const Executable> executable;
  std::vector<OperandSpec> operands;
  Target target;
  std::string toolchain;
  std::string_view origin;  // "compiled", "cache", "bundle" or "memory".
  Settings schedule;        // The overrides that it was compiled with.
};

// Safe for many threads. Requests for one kernel take turns, so it is compiled once; requests for
// different kernels do not wait for each other.
class Context {
 public:
  explicit Context(ContextOptions options);

  // The request for an op, with the target resolved and this context's choice of toolchain. Kernel
  // creation and precompilation both start here.
  Request make_request(const Op& op, const Target& target, Settings schedule = {}) const;

  LoadedKernel load(const Request& request);

  // Makes sure that load() need not compile, without touching a device. Returns whether it
  // compiled.
  bool warm(const Request& request);

  // Compiles whatever is stored, and even with compilation off. Returns the artifact's bytes.
  std::string compile_counted(const Request& request);

  // The schedule that tuning chose for a plain request, if this release's compiler takes it.
  std::optional<TuningRecord> usable_tuning(const Request& request);

  normjit_counters counters() const;

 private:
  // What this context has of one kernel.
  struct Slot {
    std::mutex mutex;
    std::optional<Artifact> compiled;  // Until it is loaded.
    std::optional<LoadedKernel> loaded;
  };

  // Why stored kernels were passed over, for the message of a miss.
  using Problems = std::vector<std::string>;

  Slot& slot_for(const Request& request);
  LoadedKernel load_any(const Request& request, Slot& slot);
  LoadedKernel load_stored_or_compiled(const Request& request);

  // Each offers the stored artifacts that answer `request` to `use`, the best first, until it takes
  // one without failing.
  template <typename Use>
  bool use_stored(const Request& request, Problems& problems, const Use& use);
  template <typename Use>
  bool use_bundled(const Request& request, Problems& problems, const Use& use);
  template <typename Use>
  bool use_cached(const Request& request, Problems& problems, const Use& use);
  // Compiles the tuned kernel if need be, rather than pass on to a stored default one.
  template <typename Use>
  bool use_tuned(const Request& request, Problems& problems, const Use& use);

  std::optional<TuningRecord> find_tuning(const Request& request, Problems& problems);
  void warn_of_tuning(const Request& request, std::string_view cause, Problems& problems);
  std::vector<Folder> open_bundles(Problems& problems);
  void warn_of(const std::string& problem, Problems& problems);
  Artifact compile_missing(Request request, const Problems& problems);
  void count(uint64_t normjit_counters::* counter);

  ContextOptions options_;
  DiskCache disk_;
  TuningStore tuning_;
  // The CUDA driver has refused code from NVRTC, so MLIR takes its place as the default.
  std::atomic<bool> has_old_driver_ = false;

  mutable std::mutex mutex_;  // Guards the rest, and is never held during slow work.
  std::map<std::string, Slot> slots_;
  std::set<std::string> warnings_;
  normjit_counters counters_ = {};
};

}  // namespace nj
