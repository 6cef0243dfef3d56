#include "runtime/devices/cpu/thread_pool.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <memory>
#include <mutex>
#include <thread>

#include "runtime/core/cpu_abi.h"
#include "runtime/devices/cpu/shared_tasks.h"

namespace nj::cpu {
namespace {

using Clock = std::chrono::steady_clock;

// Long enough to catch the next of a run of launches, and short beside any other work of the host.
constexpr std::chrono::microseconds kSpinTime{30};

// Something that threads wait for: first by spinning, and then asleep.
class alignas(kCacheLineBytes) Event {
 public:
  template <typename Condition>
  void wait(Condition condition) {
    if (condition()) {
      return;
    }
    const auto deadline = Clock::now() + kSpinTime;
    while (Clock::now() < deadline) {
      if (condition()) {
        return;
      }
    }
    std::unique_lock lock(mutex_);
    ++sleepers_;
    signal_.wait(lock, condition);
    --sleepers_;
  }

  // Call it once the condition holds. A thread that it does not find asleep will see the condition.
  void notify(int count) {
    if (sleepers_ == 0) {
      return;
    }
    const std::scoped_lock lock(mutex_);
    for (int woken = 0; woken < count; ++woken) {
      signal_.notify_one();
    }
  }

 private:
  std::atomic<int> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable signal_;
};

// A job has a number of seats. A worker takes one to join in; the caller withdraws those that are
// left when the tasks run out, so it never waits for a worker that has not woken yet.
class Pool {
 public:
  void run(int threads, JobLength length, SharedTasks& job) {
    const std::unique_lock in_use(in_use_, std::try_to_lock);
    if (!in_use) {
      job.work(0);
      return;
    }
    const Clock::time_point now = Clock::now();
    if (now - last_end_ > kSpinTime) {
      streak_start_ = now;
    }
    if (length == JobLength::brief && now - streak_start_ < kSpinTime) {
      job.work(0);
    } else {
      share(threads, job);
    }
    last_end_ = Clock::now();
  }

 private:
  void share(int threads, SharedTasks& job) {
    grow(threads - 1);
    const int seats = std::min(threads - 1, workers_);
    job_ = &job;
    finished_.store(0, std::memory_order_relaxed);
    seats_ = seats;
    work_ready_.notify(seats);
    job.work(0);
    const int joined = seats - seats_.exchange(0);
    work_done_.wait([&] { return finished_ == joined; });
  }

  void grow(int workers) {
    if (workers_ >= workers) {
      return;
    }
    // Workers inherit this mask, which leaves the host's signals to the host's threads.
    sigset_t all;
    sigset_t original;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &original);
    for (; workers_ < workers; ++workers_) {
      try {
        std::thread([this, thread = workers_ + 1] { serve(static_cast<size_t>(thread)); }).detach();
      } catch (const std::exception&) {
        break;  // Fewer threads give the same result.
      }
    }
    pthread_sigmask(SIG_SETMASK, &original, nullptr);
  }

  [[noreturn]] void serve(size_t thread) {
    pthread_setname_np(pthread_self(), "normjit");
    while (true) {
      work_ready_.wait([&] { return take_seat(); });
      job_->work(thread);
      ++finished_;
      work_done_.notify(1);
    }
  }

  bool take_seat() {
    int seats = seats_;
    while (seats > 0) {
      if (seats_.compare_exchange_weak(seats, seats - 1)) {
        return true;
      }
    }
    return false;
  }

  std::mutex in_use_;
  int workers_ = 0;
  Clock::time_point last_end_;
  Clock::time_point streak_start_;  // Since then, no pause between jobs has outlasted a spin.
  // Workers spin on this line, so it holds nothing else that the caller writes.
  alignas(kCacheLineBytes) SharedTasks* job_ = nullptr;
  std::atomic<int> seats_ = 0;
  std::atomic<int> finished_ = 0;
  Event work_ready_;
  Event work_done_;
};

// Never destroyed, since its workers outlive main(). The child of a fork has none of them, and may
// find the locks held, so it abandons the parent's pool.
std::atomic<Pool*> current_pool = nullptr;

Pool& default_pool() {
  [[maybe_unused]] static const int kForkHandler =
      pthread_atfork(nullptr, nullptr, [] { current_pool = nullptr; });
  Pool* pool = current_pool;
  if (pool == nullptr) {
    auto fresh = std::make_unique<Pool>();
    if (current_pool.compare_exchange_strong(pool, fresh.get())) {
      pool = fresh.release();
    }
  }
  return *pool;
}

}  // namespace

void run_on_default_pool(int threads, JobLength length, normjit_task task, void* task_data,
                         size_t count) {
  SharedTasks job(task, task_data, count, static_cast<size_t>(threads));
  default_pool().run(threads, length, job);
}

}  // namespace nj::cpu
