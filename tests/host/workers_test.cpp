// host/affinity, and what else the pool's workers must not take from the thread that starts them.
// Each case runs in a child, which has a new pool.
#include <sched.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include "runtime/core/file.h"
#include "runtime/devices/cpu/host.h"
#include "runtime/host/own_thread.h"
#include "tests/cache/support.h"

namespace nj::testing {
namespace {

const bool kHasOneProcessor = cpu::host_threads() == 1;

void launch_on_pool(int threads = 0) {
  check_launch(normjit::Kernel(small_op(1024).dump(), {.threads = threads}), 512);
}

std::vector<pid_t> workers() {
  std::vector<pid_t> found;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    if (read_file(task.path() / "comm") == "normjit\n") {
      found.push_back(std::stoi(task.path().filename()));
    }
  }
  return found;
}

cpu_set_t affinity_of(pid_t thread) {
  cpu_set_t set;
  expect(sched_getaffinity(thread, sizeof set, &set) == 0, "a thread has an affinity");
  return set;
}

void set_own_affinity(const cpu_set_t& set) {
  expect(sched_setaffinity(0, sizeof set, &set) == 0, "a thread can set its affinity");
  usleep(1000);  // Longer than the pool keeps its last answer.
}

void pin_this_thread() {
  cpu_set_t one = {};
  CPU_SET(sched_getcpu(), &one);
  set_own_affinity(one);
}

void expect_workers_follow_process() {
  const cpu_set_t process = affinity_of(getpid());
  expect(!workers().empty(), "there are workers");
  for (const pid_t worker : workers()) {
    const cpu_set_t set = affinity_of(worker);
    expect(CPU_EQUAL(&set, &process), "a worker has the process's affinity");
  }
}

TEST_CASE("workers that a pinned thread starts use the process's processors" *
          doctest::skip(kHasOneProcessor)) {
  Child child([] {
    std::thread([] {
      pin_this_thread();
      launch_on_pool();
    }).join();
    expect_workers_follow_process();
  });
  CHECK(child.wait() == 0);
}

TEST_CASE("the pool follows the process's affinity as it changes" *
          doctest::skip(kHasOneProcessor)) {
  Child child([] {
    const cpu_set_t all = affinity_of(getpid());
    pin_this_thread();
    launch_on_pool();
    launch_on_pool(8);
    expect(workers().empty(), "one processor gets no workers");
    for (int round = 0; round < 2; ++round) {
      set_own_affinity(all);
      launch_on_pool();
      expect_workers_follow_process();
      pin_this_thread();
      launch_on_pool();
      expect_workers_follow_process();
    }
  });
  CHECK(child.wait() == 0);
}

TEST_CASE("a signal that the host waits for is not taken by a worker") {
  Child child([] {
    launch_on_pool();
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGTERM);
    sigset_t original;
    pthread_sigmask(SIG_BLOCK, &wanted, &original);
    expect(sigismember(&original, SIGTERM) == 0, "the caller's mask is as it was");
    kill(getpid(), SIGTERM);
    expect(sigwaitinfo(&wanted, nullptr) == SIGTERM, "the host gets the signal");
  });
  CHECK(child.wait() == 0);
}

TEST_CASE("normjit's threads block the host's signals, but not their own faults") {
  sigset_t blocked;
  start_own_thread([&] { pthread_sigmask(SIG_BLOCK, nullptr, &blocked); }).join();
  CHECK(sigismember(&blocked, SIGINT) == 1);
  CHECK(sigismember(&blocked, SIGSEGV) == 0);
}

}  // namespace
}  // namespace nj::testing
