// The objects behind the driver's handles. A handle is the object's address.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#include "tests/support/cuda/control.h"
#include "tests/support/cuda/error.h"
#include "tests/support/cuda/ptx/interpreter.h"

namespace nj::cuda_double {

/// Owns the objects of one kind, and so tells a live handle from any other pointer.
template <class T>
class Handles {
 public:
  T* add(T object) {
    auto owned = std::make_unique<T>(std::move(object));
    T* const handle = owned.get();
    objects_[handle] = std::move(owned);
    return handle;
  }
  T* find(const void* handle) const {
    const auto found = objects_.find(handle);
    return found != objects_.end() ? found->second.get() : nullptr;
  }
  T& at(const void* handle, Result otherwise = CUDA_ERROR_INVALID_HANDLE) const {
    T* const object = find(handle);
    require(object != nullptr, otherwise, "the handle is null, destroyed or of another kind");
    return *object;
  }
  void remove(const void* handle) { objects_.erase(&at(handle)); }
  template <class Condition>
  void remove_if(Condition condition) {
    std::erase_if(objects_, [&](const auto& entry) { return condition(*entry.second); });
  }
  template <class Visit>
  void for_each(Visit visit) const {
    for (const auto& entry : objects_) {
      visit(*entry.second);
    }
  }

 private:
  std::unordered_map<const void*, std::unique_ptr<T>> objects_;
};

struct Context;
struct Stream;

using Work = std::function<void(Stream&)>;

enum class CaptureMode : int { global, per_thread, relaxed };  // NOLINT(performance-enum-size)

struct Capture {
  CaptureMode mode;
  std::thread::id thread;
  bool invalidated = false;
  std::vector<Work> nodes{};
};

/// Work stays queued until something waits for it, so a missing synchronization reads stale data.
struct Stream {
  Context* context = nullptr;
  bool blocking = true;  ///< Whether it is ordered with the legacy default stream.
  std::vector<Work> queue{};
  std::optional<Capture> capture{};
  uint64_t last_launch = 0;
};

struct Context {
  int device = 0;
  unsigned long long id = 0;
  bool is_primary = false;
  int references = 0;  ///< Of a primary context.
  bool active = false;
  Result fault = CUDA_SUCCESS;  ///< Of a kernel. It stays until the context is destroyed.
  Stream* legacy_stream = nullptr;
  Stream* per_thread_stream = nullptr;
  std::vector<uint64_t> allocations{};
};

/// A cubin or PTX text: a CUmodule if it has a context, else a CUlibrary.
struct Image {
  PtxModule ptx;
  int cubin_arch = 0;  ///< 0 for PTX text.
  Context* context = nullptr;
};

/// A CUkernel, which belongs to no context.
struct Kernel {
  Image* image;
  std::shared_ptr<const Program> program;
  std::map<int, int> max_dynamic_shared{};  ///< By device.
  std::map<Context*, struct Function*> loaded{};
};

/// A CUfunction: a kernel loaded into one context.
struct Function {
  Kernel* kernel;
  Context* context;
  std::optional<int> max_dynamic_shared{};
};

struct Event {
  bool timed;
  Context* context;
  std::optional<std::chrono::steady_clock::time_point> recorded{};
};

/// A CUgraph or a CUgraphExec.
struct Graph {
  std::vector<Work> nodes;
};

struct Driver {
  Machine machine;
  bool initialized = false;
  bool forked = false;
  bool shut_down = false;
  unsigned long long next_context_id = 1;
  uint64_t next_launch = 1;
  std::vector<Context*> primary_contexts;
  Handles<Context> contexts;
  Handles<Stream> streams;
  Handles<Event> events;
  Handles<Graph> graphs;
  Handles<Graph> executable_graphs;
  Handles<Image> images;
  Handles<Kernel> kernels;
  Handles<Function> functions;
  GlobalMemory memory;
  Counters counters;
  std::string last_error;
};

/// The process's one driver. Entry points hold its lock.
Driver& driver();

// contexts.cpp
int compute_capability(int device);
bool is_tegra(int device);
int shared_memory_limit(int device);
/// The calling thread's context, which must be alive and free of faults.
Context& current_context();
void check_usable(const Context& context);
void forget_current_contexts();

// modules.cpp
/// Loads `kernel` into `context` if it is not there yet.
Function& load_function(Kernel& kernel, Context& context);
int max_dynamic_shared(const Function& function);
void unload_from(Context& context);

// streams.cpp
/// Takes the special handles of the default streams too.
Stream& resolve_stream(Stream* handle);
void enqueue(Stream& stream, Work work);
void finish(Stream& stream);
void finish(Context& context);
/// Waits for the legacy default stream, as the synchronous copies do.
void finish_legacy_stream();
/// Fails, and spoils the capture, if one forbids this thread the calls that it cannot record.
void check_no_capture(const char* why);

}  // namespace nj::cuda_double
