#include "runtime/cache/fork_guard.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>

#include "runtime/host/cancellation.h"

namespace nj {
namespace {

// The guarded thread may itself be waiting for the one that forks, so the wait has an end.
constexpr std::chrono::seconds kLongestWait{10};

std::mutex gate;  // Held during a fork, which keeps new guards out.
std::atomic<int> guards = 0;

void before_fork() {
  const NoCancellation no_cancellation;
  gate.lock();
  const auto deadline = std::chrono::steady_clock::now() + kLongestWait;
  while (guards > 0 && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

void after_fork_in_parent() {
  gate.unlock();
}

void after_fork_in_child() {
  guards = 0;
  gate.unlock();
}

[[maybe_unused]] const int kRegistered =
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);

}  // namespace

ForkGuard::ForkGuard() {
  const std::scoped_lock lock(gate);
  ++guards;
}

ForkGuard::~ForkGuard() {
  --guards;
}

}  // namespace nj
