// The library's exported symbols, and the state of the driver as a whole.
#include <pthread.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <mutex>
#include <sstream>
#include <string_view>

#include "tests/support/cuda/driver/api.h"

namespace nj::cuda_double {
namespace {

constinit std::mutex lock;
/// Symbols newer than this are hidden from dlsym. The loader may read it before any constructor.
constinit int exported_version = std::numeric_limits<int>::max();

Machine machine_from_environment() {
  Machine machine;
  if (const char* devices = std::getenv("CUDA_DOUBLE_DEVICES")) {
    machine.devices.clear();
    std::istringstream list(devices);
    for (std::string device; std::getline(list, device, ',');) {
      machine.devices.push_back(std::stoi(device));
    }
  }
  if (const char* version = std::getenv("CUDA_DOUBLE_DRIVER")) {
    machine.driver_version = std::stoi(version);
  }
  const char* skip = std::getenv("CUDA_DOUBLE_SKIP_KERNELS");
  machine.skip_kernels = skip != nullptr && std::string_view(skip) == "1";
  return machine;
}

void start_over(const Machine& machine) {
  driver() = Driver();
  driver().machine = machine;
  exported_version = machine.driver_version;
  forget_current_contexts();
}

[[gnu::constructor]] void on_load() {
  start_over(machine_from_environment());
  pthread_atfork([] { lock.lock(); }, [] { lock.unlock(); },
                 [] {
                   driver().forked = driver().initialized;
                   lock.unlock();
                 });
}

void check_process() {
  require(!driver().shut_down, CUDA_ERROR_DEINITIALIZED, "the process is exiting");
  require(!driver().forked, CUDA_ERROR_NOT_INITIALIZED,
          "the driver does not work in the child of a process that has initialized it");
}

/// Gives a function of api.h the driver's calling convention.
template <auto kFunction, bool kNeedsInit>
struct Entry;

template <class... Arguments, void (*kFunction)(Arguments...), bool kNeedsInit>
struct Entry<kFunction, kNeedsInit> {
  static Result call(Arguments... arguments) {
    const std::scoped_lock locked(lock);
    try {
      if (kNeedsInit) {
        check_process();
        require(driver().initialized, CUDA_ERROR_NOT_INITIALIZED, "cuInit has not succeeded");
      }
      kFunction(arguments...);
      return CUDA_SUCCESS;
    } catch (const Error& error) {
      driver().last_error = error.what();
      return error.result;
    }
  }
};

struct Symbol {
  std::string_view name;
  int version;
  void* function;
};

const std::vector<Symbol>& symbols() {
#define NJ_SYMBOL(name, version, function, needs_init) \
  {#name, version, reinterpret_cast<void*>(&Entry<function, needs_init>::call)},
#define NJ_ENTRY(name, version, symbol, function) NJ_SYMBOL(name, version, function, true)
#define NJ_EARLY_ENTRY(name, version, symbol, function) NJ_SYMBOL(name, version, function, false)
  static const auto* const all = new std::vector<Symbol>{
#include "tests/support/cuda/driver/entry_points.inc"
  };
#undef NJ_EARLY_ENTRY
#undef NJ_ENTRY
#undef NJ_SYMBOL
  return *all;
}

class Controls final : public Control {
 public:
  void reset(const Machine& machine) override {
    const std::scoped_lock locked(lock);
    start_over(machine);
  }

  void shut_down() override {
    const auto locked = settle();
    driver().shut_down = true;
  }

  void skip_kernels(bool skip) override {
    const auto locked = settle();
    driver().machine.skip_kernels = skip;
  }

  void clear_counters() override {
    const auto locked = settle();
    driver().counters = {};
    driver().memory.clear_counters();
  }

  Counters counters() override {
    const auto locked = settle();
    return driver().counters;
  }

  Traffic traffic(uint64_t address) override {
    const auto locked = settle();
    const Allocation& allocation = driver().memory.near(address);
    Traffic traffic;
    traffic.bytes_read = tally(allocation.loads, traffic.loads);
    traffic.bytes_written = tally(allocation.stores, traffic.stores);
    return traffic;
  }

  std::string last_error() override {
    const auto locked = settle();
    return driver().last_error;
  }

 private:
  static std::unique_lock<std::mutex> settle() {
    std::unique_lock locked(lock);
    driver().streams.for_each([](Stream& stream) { finish(stream); });
    return locked;
  }

  static uint64_t tally(const Allocation::Histogram& histogram, std::map<int, uint64_t>& by_width) {
    uint64_t bytes = 0;
    for (size_t index = 0; index < histogram.size(); ++index) {
      if (histogram[index] != 0) {
        by_width[1 << index] = histogram[index];
        bytes += histogram[index] << index;
      }
    }
    return bytes;
  }
};

}  // namespace

Driver& driver() {
  // Never destroyed: static destructors elsewhere may still call the driver.
  static auto* const instance = new Driver();
  return *instance;
}

void init(unsigned flags) {
  check_process();
  Driver& state = driver();
  require(flags == 0, CUDA_ERROR_INVALID_VALUE, "cuInit takes no flags");
  require(!state.machine.devices.empty(), CUDA_ERROR_NO_DEVICE, "the machine has no device");
  while (state.primary_contexts.size() < state.machine.devices.size()) {
    const auto device = static_cast<int>(state.primary_contexts.size());
    state.primary_contexts.push_back(state.contexts.add({.device = device, .is_primary = true}));
  }
  state.initialized = true;
}

void driver_get_version(int* version) {
  *version = driver().machine.driver_version;
}

void get_error_name(Result result, const char** name) {
  *name = nullptr;
#define NJ_NAME(enumerator, value) *name = result == (enumerator) ? #enumerator : *name;
  NJ_CUDA_RESULTS(NJ_NAME)
#undef NJ_NAME
  require(*name != nullptr, CUDA_ERROR_INVALID_VALUE, "unknown error code");
}

void get_proc_address(const char* name, void** function, int version, uint64_t /*flags*/,
                      int* status) {
  enum : uint8_t { found, unknown, version_too_low };
  require(version <= driver().machine.driver_version, CUDA_ERROR_INVALID_VALUE,
          "the version asked for is newer than the driver");
  *function = nullptr;
  int outcome = unknown;
  for (const Symbol& symbol : symbols()) {
    if (symbol.name != name || symbol.version > driver().machine.driver_version) {
      continue;
    }
    if (symbol.version <= version) {
      *function = symbol.function;
    }
    outcome = *function != nullptr ? found : version_too_low;
  }
  if (status != nullptr) {
    *status = outcome;
  }
}

void get_export_table(const void** table, const void* /*id*/) {
  *table = nullptr;
  throw Error(CUDA_ERROR_NOT_SUPPORTED, "the double has no private tables");
}

// Each symbol is an indirect function, which spares spelling out its parameters again.
#define NJ_EXPORT(version, symbol, function, needs_init)                                    \
  extern "C" [[gnu::no_sanitize("address", "thread")]] auto* resolve_##symbol() {           \
    return (version) <= exported_version ? &Entry<function, needs_init>::call : nullptr;    \
  }                                                                                         \
  extern "C" [[gnu::visibility("default"),                                                  \
               gnu::ifunc("resolve_" #symbol)]] decltype(Entry<function, needs_init>::call) \
      symbol;  // NOLINT(bugprone-macro-parentheses)
#define NJ_ENTRY(name, version, symbol, function) NJ_EXPORT(version, symbol, function, true)
#define NJ_EARLY_ENTRY(name, version, symbol, function) NJ_EXPORT(version, symbol, function, false)
#include "tests/support/cuda/driver/entry_points.inc"

extern "C" [[gnu::visibility("default")]] Control* cuda_double_control() {
  static Controls controls;
  return &controls;
}

}  // namespace nj::cuda_double
