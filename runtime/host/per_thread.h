#pragma once

#include <pthread.h>

#include <optional>
#include <utility>

#include "runtime/host/cancellation.h"

namespace nj {

// One T for each thread. A thread_local is destroyed before the host's exit handlers and thread
// destructors have made their last calls. This survives exit(), and a call that comes after its
// end in an ending thread gets a new one.
template <typename T>
class PerThread {
 public:
  // Null before this thread's first get().
  static T* find() { return value; }

  static T& get() {
    if (value == nullptr) {
      value = new T();
      destroy_at_thread_end();
    }
    return *value;
  }

 private:
  static void destroy_at_thread_end() {
    static const std::optional<pthread_key_t> kKey = []() -> std::optional<pthread_key_t> {
      pthread_key_t key = 0;
      return pthread_key_create(&key, destroy) == 0 ? std::optional(key) : std::nullopt;
    }();
    if (kKey) {
      pthread_setspecific(*kKey, value);
    }
  }

  // Keys are destroyed in rounds. Sitting out the first puts this after the host's own keys.
  static void destroy(void* /*value*/) {
    if (!std::exchange(has_waited, true)) {
      destroy_at_thread_end();
      return;
    }
    const NoCancellation no_cancellation;
    delete std::exchange(value, nullptr);
  }

  static inline thread_local bool has_waited = false;
  static inline thread_local T* value = nullptr;
};

}  // namespace nj
