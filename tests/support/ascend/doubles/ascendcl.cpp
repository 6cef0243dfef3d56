// A double of libascendcl.so over the host model: two devices, and launches that run only when
// their stream is synchronized.
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <list>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tests/support/ascend/doubles/controls.h"
#include "tests/support/ascend/model/core.h"

namespace npu {
namespace {

enum AclError {
  success = 0,
  invalid_parameter = 100000,
  uninitialized = 100001,
  already_initialized = 100002,
  invalid_device = 107001,
  no_context = 107002,
  wrong_context = 107003,
  out_of_memory = 207001,
  kernel_exception = 507035,
};

struct Refusal {
  AclError code;
  std::string message;
};

void expect(bool condition, const char* message, AclError code = invalid_parameter) {
  if (!condition) {
    throw Refusal{code, message};
  }
}

struct LoadOption {
  int type;
  std::array<uint32_t, 4> value;
};

struct LoadOptions {
  const LoadOption* options;
  size_t count;
};

struct Device;

struct Binary {
  Device* device;
  int file;
  void* module;
  Chip chip;
};

struct Function {
  Binary* binary;
  Entry entry;
};

/// The kinds of core, as resource limits number them.
constexpr int kAiCoreLimit = 0;
constexpr int kVectorCoreLimit = 1;

struct Stream {
  Device* device;
  std::vector<std::function<void()>> pending;
  std::array<uint32_t, 2> limits = {};  ///< Zero where none is set.
};

/// A device is also its own default context.
struct Device {
  GlobalMemory memory;
  Stream default_stream{this, {}};
};

struct Driver {
  std::mutex mutex;
  bool initialized = false;
  std::array<Device, 2> devices;
  std::list<Stream> streams;
  std::list<Binary> binaries;
  std::list<Function> functions;
  Int last_launch_cores = 0;
  Work work;
};

Driver& driver() {
  static Driver& instance = *new Driver;  // Kernels may be unloaded during exit.
  return instance;
}

thread_local Device* current_device = nullptr;
thread_local const Stream* limiting_stream = nullptr;
thread_local std::string recent_error;

Device& device() {
  expect(current_device != nullptr, "this thread has no current context", no_context);
  return *current_device;
}

const char* soc_name() {
  const char* name = std::getenv(kModelSocVariable);
  return name != nullptr ? name : "Ascend910B1";
}

Chip installed_chip() {
  return std::string_view(soc_name()).starts_with("Ascend310P") ? Chip::ascend310p
                                                                : Chip::ascend910b;
}

/// The object behind a handle, which must be alive.
template <typename T>
T& alive(std::list<T>& objects, const void* handle) {
  const auto found =
      std::ranges::find(objects, handle, [](const T& object) -> const void* { return &object; });
  expect(found != objects.end(), "a handle is not alive");
  return *found;
}

Stream& stream_of(void* handle) {
  Stream& stream = handle == nullptr ? device().default_stream : alive(driver().streams, handle);
  expect(stream.device == &device(), "the stream is of another context", wrong_context);
  return stream;
}

void drain(Stream& stream) {
  for (const std::function<void()>& task : std::exchange(stream.pending, {})) {
    task();
  }
}

void run(const void* handle, Int cores, std::span<const unsigned char> arguments) {
  const Function& function = alive(driver().functions, handle);
  GlobalMemory& memory = function.binary->device->memory;
  memory.allow_racing_stores(std::getenv(kModelRacesVariable) != nullptr);
  try {
    driver().work += run_kernel(function.binary->chip, memory, function.entry, cores, arguments);
  } catch (const Violation& violation) {
    expect(false, violation.what(), kernel_exception);
  }
}

uint32_t installed_cores(int kind) {
  expect(kind == kAiCoreLimit || kind == kVectorCoreLimit, "unknown kind of core");
  if (installed_chip() == Chip::ascend310p) {
    return kind == kAiCoreLimit ? 8 : 7;
  }
  return kind == kAiCoreLimit ? 24 : 48;
}

uint32_t limit_of(const Stream* stream, int kind) {
  const uint32_t installed = installed_cores(kind);
  return stream != nullptr && stream->limits.at(kind) > 0 ? stream->limits.at(kind) : installed;
}

std::byte* device_bytes(const void* address, size_t size) {
  return device().memory.storage(reinterpret_cast<Address>(address), static_cast<Int>(size));
}

void check_load_options(const LoadOptions* options) {
  constexpr int kMagicOption = 2;
  const uint32_t magic = installed_chip() == Chip::ascend910b ? 0x41415246 : 0x43554245;
  expect(options != nullptr && options->count == 1 && options->options[0].type == kMagicOption,
         "loading from memory takes the magic option");
  expect(options->options[0].value[0] == magic, "the magic names the wrong kind of core");
}

std::string path_of(int file) {
  return fmt::format("/proc/self/fd/{}", file);
}

void unload(const Binary& binary) {
  if (binary.module != nullptr) {
    dlclose(binary.module);
  }
  close(binary.file);
}

Binary load(const void* data, size_t size) {
  Binary binary{&device(), memfd_create("npu-binary", MFD_CLOEXEC), nullptr, installed_chip()};
  if (std::cmp_equal(write(binary.file, data, size), size)) {
    binary.module = dlopen(path_of(binary.file).c_str(), RTLD_NOW);
  }
  const void* chip = binary.module != nullptr ? dlsym(binary.module, "npu_chip") : nullptr;
  const bool fits = chip != nullptr && *static_cast<const Chip*>(chip) == binary.chip;
  if (!fits) {
    unload(binary);
  }
  expect(fits, "the data is no device binary for this chip");
  return binary;
}

template <typename Body>
int call(Body body) {
  const std::scoped_lock lock(driver().mutex);
  try {
    body();
    return success;
  } catch (const Refusal& refusal) {
    recent_error = refusal.message;
    return refusal.code;
  } catch (const Violation& violation) {
    recent_error = violation.what();
    return invalid_parameter;
  } catch (const std::bad_alloc&) {
    return out_of_memory;
  }
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): Huawei's names.
#pragma GCC visibility push(default)
extern "C" {

int aclInit(const char* /*config*/) {
  return call([] {
    expect(!std::exchange(driver().initialized, true), "repeated aclInit", already_initialized);
  });
}

const char* aclGetRecentErrMsg() {
  thread_local std::string reported;
  reported = std::exchange(recent_error, {});
  return reported.empty() ? nullptr : reported.c_str();
}

const char* aclrtGetSocName() {
  return soc_name();
}

int aclrtSetDevice(int32_t index) {
  return call([&] {
    expect(driver().initialized, "aclInit has not been called", uninitialized);
    expect(index >= 0 && index < std::ssize(driver().devices), "no such device", invalid_device);
    current_device = &driver().devices[index];
  });
}

int aclrtGetDevice(int32_t* index) {
  return call([&] { *index = static_cast<int32_t>(&device() - driver().devices.data()); });
}

int aclrtGetCurrentContext(void** context) {
  return call([&] { *context = &device(); });
}

int aclrtSetCurrentContext(void* context) {
  return call([&] {
    expect(context != nullptr, "null context");
    current_device = static_cast<Device*>(context);
  });
}

int aclrtGetDeviceInfo(uint32_t index, int attribute, int64_t* value) {
  return call([&] {
    constexpr int kAiCores = 101;
    constexpr int kVectorCores = 201;
    expect(index < driver().devices.size(), "no such device", invalid_device);
    expect(attribute == kAiCores || attribute == kVectorCores, "unknown attribute");
    *value = installed_cores(attribute == kAiCores ? kAiCoreLimit : kVectorCoreLimit);
  });
}

int aclrtSetStreamResLimit(void* stream, int kind, uint32_t cores) {
  return call([&] {
    expect(cores <= installed_cores(kind), "the limit is above the device's cores");
    stream_of(stream).limits.at(kind) = cores;
  });
}

int aclrtGetStreamResLimit(void* stream, int kind, uint32_t* cores) {
  return call([&] { *cores = limit_of(&stream_of(stream), kind); });
}

int aclrtUseStreamResInCurrentThread(void* stream) {
  return call([&] { limiting_stream = &stream_of(stream); });
}

int aclrtUnuseStreamResInCurrentThread(void* stream) {
  return call([&] {
    expect(limiting_stream == &stream_of(stream), "the thread does not use that stream's limits");
    limiting_stream = nullptr;
  });
}

int aclrtGetResInCurrentThread(int kind, uint32_t* cores) {
  return call([&] {
    device();
    *cores = limit_of(limiting_stream, kind);
  });
}

int aclrtCreateStream(void** stream) {
  return call([&] { *stream = &driver().streams.emplace_back(Stream{&device(), {}}); });
}

int aclrtSynchronizeStream(void* stream) {
  return call([&] { drain(stream_of(stream)); });
}

int aclrtDestroyStream(void* stream) {
  return call([&] {
    expect(alive(driver().streams, stream).pending.empty(), "the stream has unfinished work");
    driver().streams.remove_if([&](const Stream& other) { return &other == stream; });
  });
}

int aclrtMalloc(void** address, size_t size, int policy) {
  return call([&] {
    expect(size > 0, "aclrtMalloc of no bytes");
    expect(policy >= 0 && policy <= 2, "unknown allocation policy");
    *address = reinterpret_cast<void*>(device().memory.allocate(static_cast<Int>(size)));
  });
}

int aclrtFree(void* address) {
  return call([&] { device().memory.free(reinterpret_cast<Address>(address)); });
}

/// Like the real call, this waits for no stream.
int aclrtMemcpy(void* to, size_t capacity, const void* from, size_t size, int kind) {
  return call([&] {
    constexpr int kToDevice = 1;
    constexpr int kToHost = 2;
    expect(size <= capacity, "the copy is larger than destMax");
    expect(kind >= 1 && kind <= 3, "unknown kind of copy");
    std::memcpy(kind == kToHost ? to : device_bytes(to, size),
                kind == kToDevice ? from : device_bytes(from, size), size);
  });
}

int aclrtMemsetAsync(void* address, size_t capacity, int32_t value, size_t size, void* stream) {
  return call([&] {
    expect(size <= capacity, "the count is larger than maxCount");
    stream_of(stream).pending.emplace_back(
        [=] { std::memset(device_bytes(address, size), value, size); });
  });
}

int aclrtBinaryLoadFromData(const void* data, size_t size, const void* options, void** binary) {
  return call([&] {
    check_load_options(static_cast<const LoadOptions*>(options));
    *binary = &driver().binaries.emplace_back(load(data, size));
  });
}

int aclrtBinaryGetFunction(void* handle, const char* name, void** function) {
  return call([&] {
    Binary& binary = alive(driver().binaries, handle);
    void* entry = dlsym(binary.module, fmt::format("npu_entry_{}", name).c_str());
    expect(entry != nullptr, "the binary has no kernel of that name");
    *function = &driver().functions.emplace_back(Function{&binary, reinterpret_cast<Entry>(entry)});
  });
}

int aclrtBinaryUnLoad(void* handle) {
  return call([&] {
    const Binary& binary = alive(driver().binaries, handle);
    expect(binary.device == &device(), "the binary is of another context", wrong_context);
    unload(binary);
    driver().functions.remove_if([&](const Function& entry) { return entry.binary == handle; });
    driver().binaries.remove_if([&](const Binary& other) { return &other == handle; });
  });
}

int aclrtLaunchKernelWithHostArgs(void* handle, uint32_t cores, void* stream, void* config,
                                  void* arguments, size_t size, void* placeholders,
                                  size_t placeholder_count) {
  return call([&] {
    const Function& function = alive(driver().functions, handle);
    expect(function.binary->device == &device(), "the kernel is of another device", wrong_context);
    expect(cores >= 1 && cores <= 65535, "a launch has 1 to 65535 cores");
    expect(arguments != nullptr && size > 0 && size % 8 == 0, "badly packed arguments");
    expect(config == nullptr && placeholders == nullptr && placeholder_count == 0,
           "launch configurations and placeholders are not modelled");
    const auto* bytes = static_cast<const unsigned char*>(arguments);
    stream_of(stream).pending.emplace_back(
        [handle, cores, copy = std::vector(bytes, bytes + size)] { run(handle, cores, copy); });
    driver().last_launch_cores = cores;
  });
}

void npu_model_traffic(const void* address, int64_t* read, int64_t* written) {
  call([&] {
    const Traffic traffic = device().memory.traffic(reinterpret_cast<Address>(address));
    *read = traffic.read;
    *written = traffic.written;
  });
}

int64_t npu_model_last_launch_cores() {
  return driver().last_launch_cores;
}

void npu_model_take_work(Work* work) {
  call([&] { *work = std::exchange(driver().work, {}); });
}

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)

}  // namespace npu
