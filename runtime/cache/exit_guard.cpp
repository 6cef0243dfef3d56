// Exit handlers run in reverse order, and a compiler registers destructors as it goes. So the
// handlers here are registered again whenever that puts them ahead. They use on_exit(), because
// atexit() does nothing in normjit's libraries (runtime/core/static_objects.cpp).
#include "runtime/cache/exit_guard.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "runtime/core/error.h"
#include "runtime/host/cancellation.h"

namespace nj {
namespace {

using Clock = std::chrono::steady_clock;

// For a compiler that hangs.
constexpr std::chrono::seconds kLongestWait{60};
// A thread that comes too late is held for so long, and most processes end meanwhile. It cannot be
// held for good, since an exit handler may join it.
constexpr std::chrono::seconds kUsualExit{2};

std::atomic<int> guards = 0;
std::atomic<bool> is_exiting = false;
std::atomic<Clock::time_point> exit_start;
std::atomic<bool> are_compilers_gone = false;
thread_local bool holds_guard = false;  // A signal handler may call exit() on such a thread.
thread_local bool runs_exit = false;

void stop_other_threads(int /*status*/, void* /*data*/) {
  const NoCancellation no_cancellation;
  runs_exit = true;
  if (!is_exiting) {
    exit_start = Clock::now();
    is_exiting = true;
  }
  while (guards > (holds_guard ? 1 : 0) && Clock::now() < exit_start.load() + kLongestWait) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

void stop_all_threads(int status, void* data) {
  stop_other_threads(status, data);
  are_compilers_gone = true;
}

// exit() destroys its caller's thread-local objects before it runs any handler. So a handler that
// is registered then comes ahead even of the destructors of a compilation that is under way.
struct FirstAtExit {
  ~FirstAtExit() { on_exit(stop_other_threads, nullptr); }
};

// Runs on the thread that loads normjit, which is nearly always the one that exits.
[[gnu::constructor]] void watch_process() {
  [[maybe_unused]] thread_local const FirstAtExit kFirst;
  pthread_atfork(nullptr, nullptr, [] { guards = 0; });
}

}  // namespace

ExitGuard::ExitGuard() {
  ++guards;
  if (runs_exit ? are_compilers_gone : is_exiting) {
    --guards;
    if (!runs_exit) {
      std::this_thread::sleep_until(exit_start.load() + kUsualExit);
    }
    fail(NORMJIT_UNAVAILABLE, "the process is exiting, which shuts down the vendor's compiler");
  }
  holds_guard = true;
  on_exit(stop_all_threads, nullptr);
}

ExitGuard::~ExitGuard() {
  on_exit(stop_all_threads, nullptr);
  holds_guard = false;
  --guards;
}

}  // namespace nj
