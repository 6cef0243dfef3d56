// MLIR has thread-local objects, and a host may compile after those are usually destroyed: from an
// exit handler, or from a destructor of its own thread. The linker sends their registrations here,
// which gives them the longer life of a PerThread.
#include <vector>

#include "runtime/host/per_thread.h"

namespace {

struct ThreadObjects {
  struct Entry {
    void (*destructor)(void*);
    void* object;
  };

  ~ThreadObjects() {
    for (; !entries.empty(); entries.pop_back()) {
      entries.back().destructor(entries.back().object);
    }
  }

  std::vector<Entry> entries;
};

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): named by the linker.
extern "C" int __wrap___cxa_thread_atexit(void (*destructor)(void*), void* object,
                                          void* /*library*/) {
  nj::PerThread<ThreadObjects>::get().entries.push_back({destructor, object});
  return 0;
}
