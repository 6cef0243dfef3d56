// Devices and contexts.
#include <cstdio>

#include "tests/support/cuda/driver/api.h"

namespace nj::cuda_double {
namespace {

/// A thread's contexts. It has no destructor, so it still works while the process exits.
struct ContextStack {
  std::array<Context*, 32> entries{};
  size_t depth = 0;

  Context* top() const { return depth > 0 ? entries[depth - 1] : nullptr; }
  void push(Context* context) {
    require(depth < entries.size(), CUDA_ERROR_UNKNOWN, "contexts are pushed and never popped");
    entries[depth++] = context;
  }
  void pop() { depth -= depth > 0 ? 1 : 0; }
};
thread_local ContextStack stack;

Context& primary_context(int device) {
  compute_capability(device);
  return *driver().primary_contexts[device];
}

Context& known_context(Context* handle) {
  return driver().contexts.at(handle, CUDA_ERROR_INVALID_CONTEXT);
}

Context& given_or_current(Context* handle) {
  return handle != nullptr ? known_context(handle) : current_context();
}

void activate(Context& context) {
  context.id = driver().next_context_id++;
  context.active = true;
  context.legacy_stream = driver().streams.add({&context});
  context.per_thread_stream = driver().streams.add({&context});
}

/// Destroys everything that the context owns.
void deactivate(Context& context) {
  finish(context);
  unload_from(context);
  driver().streams.remove_if([&](const Stream& stream) { return stream.context == &context; });
  driver().events.remove_if([&](const Event& event) { return event.context == &context; });
  for (const uint64_t address : context.allocations) {
    driver().memory.release(address);
  }
  context.allocations.clear();
  context.fault = CUDA_SUCCESS;
  context.active = false;
}

}  // namespace

int compute_capability(int device) {
  const std::vector<int>& devices = driver().machine.devices;
  require(static_cast<size_t>(device) < devices.size(), CUDA_ERROR_INVALID_DEVICE,
          "there is no such device");
  return devices[device];
}

bool is_tegra(int device) {
  return compute_capability(device) == 87 || compute_capability(device) == 110;
}

int shared_memory_limit(int device) {
  const int arch = compute_capability(device);
  if (arch < 80) {
    return 64 * 1024;
  }
  if (arch == 80 || arch == 87) {
    return 163 * 1024;
  }
  return (arch >= 90 && arch < 120 ? 227 : 99) * 1024;
}

void check_usable(const Context& context) {
  require(context.active, CUDA_ERROR_CONTEXT_IS_DESTROYED,
          "the primary context has been released or reset");
  if (context.fault != CUDA_SUCCESS) {
    throw Error(context.fault, driver().last_error);
  }
}

Context& current_context() {
  require(stack.top() != nullptr, CUDA_ERROR_INVALID_CONTEXT, "the thread has no current context");
  Context& context = driver().contexts.at(stack.top(), CUDA_ERROR_CONTEXT_IS_DESTROYED);
  check_usable(context);
  return context;
}

void forget_current_contexts() {
  stack = {};
}

void device_get(int* device, int ordinal) {
  compute_capability(ordinal);
  *device = ordinal;
}

void device_get_count(int* count) {
  *count = static_cast<int>(driver().machine.devices.size());
}

void device_get_name(char* name, int capacity, int device) {
  std::snprintf(name, capacity, "Test double of sm_%d", compute_capability(device));
}

void device_get_attribute(int* value, int attribute, int device) {
  const int arch = compute_capability(device);
  const std::map<int, int> attributes = {
      {1, 1024},                          // MAX_THREADS_PER_BLOCK
      {5, 0x7FFFFFFF},                    // MAX_GRID_DIM_X
      {6, 65535},                         // MAX_GRID_DIM_Y
      {7, 65535},                         // MAX_GRID_DIM_Z
      {8, 48 * 1024},                     // MAX_SHARED_MEMORY_PER_BLOCK
      {10, 32},                           // WARP_SIZE
      {16, 4},                            // MULTIPROCESSOR_COUNT
      {18, is_tegra(device) ? 1 : 0},     // INTEGRATED
      {38, 1 << 20},                      // L2_CACHE_SIZE
      {75, arch / 10},                    // COMPUTE_CAPABILITY_MAJOR
      {76, arch % 10},                    // COMPUTE_CAPABILITY_MINOR
      {97, shared_memory_limit(device)},  // MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
  };
  require(attributes.contains(attribute), CUDA_ERROR_INVALID_VALUE,
          "the double does not know this device attribute");
  *value = attributes.at(attribute);
}

void primary_retain(Context** context, int device) {
  Context& primary = primary_context(device);
  if (!primary.active) {
    activate(primary);
  }
  ++primary.references;
  *context = &primary;
}

void primary_release(int device) {
  Context& primary = primary_context(device);
  require(primary.references > 0, CUDA_ERROR_INVALID_CONTEXT, "the context was not retained");
  if (--primary.references == 0) {
    deactivate(primary);
  }
}

void primary_reset(int device) {
  deactivate(primary_context(device));
}

void primary_get_state(int device, unsigned* flags, int* active) {
  *flags = 0;
  *active = static_cast<int>(primary_context(device).active);
}

void context_create(Context** context, unsigned /*flags*/, int device) {
  compute_capability(device);
  *context = driver().contexts.add({.device = device});
  activate(**context);
  stack.push(*context);
}

void context_create_v3(Context** context, void* /*affinity*/, int /*count*/, unsigned flags,
                       int device) {
  context_create(context, flags, device);
}

void context_create_v4(Context** context, void* /*parameters*/, unsigned flags, int device) {
  context_create(context, flags, device);
}

void context_destroy(Context* context) {
  require(!known_context(context).is_primary, CUDA_ERROR_INVALID_CONTEXT,
          "a primary context is released, not destroyed");
  deactivate(*context);
  if (stack.top() == context) {
    stack.pop();
  }
  driver().contexts.remove(context);
}

void context_push(Context* context) {
  stack.push(&known_context(context));
}

void context_pop(Context** context) {
  require(stack.top() != nullptr, CUDA_ERROR_INVALID_CONTEXT, "the thread has no current context");
  if (context != nullptr) {
    *context = stack.top();
  }
  stack.pop();
}

void context_set_current(Context* context) {
  Context* const next = context != nullptr ? &known_context(context) : nullptr;
  stack.pop();
  if (next != nullptr) {
    stack.push(next);
  }
}

void context_get_current(Context** context) {
  *context = stack.top();
}

void context_get_device(int* device) {
  *device = current_context().device;
}

void context_get_device_v2(int* device, Context* context) {
  *device = given_or_current(context).device;
}

void context_get_id(Context* context, unsigned long long* id) {
  const Context& known = given_or_current(context);
  require(known.active, CUDA_ERROR_CONTEXT_IS_DESTROYED, "the primary context is not retained");
  *id = known.id;
}

void context_synchronize() {
  context_synchronize_v2(nullptr);
}

void context_synchronize_v2(Context* context) {
  Context& known = given_or_current(context);
  bool capturing = false;
  driver().streams.for_each([&](Stream& stream) {
    if (stream.context == &known && stream.capture) {
      stream.capture->invalidated = true;
      capturing = true;
    }
  });
  require(!capturing, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
          "a context cannot be synchronized during a capture");
  finish(known);
  check_usable(known);
}

}  // namespace nj::cuda_double
