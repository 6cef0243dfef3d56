#include "runtime/devices/cpu/thread_pool.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "runtime/core/cpu_abi.h"
#include "runtime/devices/cpu/shared_tasks.h"
#include "runtime/host/own_thread.h"
#include "runtime/host/per_thread.h"
#include "runtime/host/processors.h"

namespace nj::cpu {
namespace {

using Clock = std::chrono::steady_clock;

// Long enough to catch the next of a run of launches, and short beside any other work of the host.
constexpr std::chrono::microseconds kSpinTime{30};
// Asking for the process's affinity is a system call, so a run of launches shares one answer.
constexpr std::chrono::microseconds kAffinityLifetime{200};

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
  int count_threads() {
    if (const Clock::time_point now = Clock::now(); now > next_check_.load()) {
      if (const std::unique_lock in_use(in_use_, std::try_to_lock); in_use) {
        follow_affinity();
        next_check_ = now + kAffinityLifetime;
      }
    }
    return threads_;
  }

  // A later job starts new ones.
  void end_workers() {
    const std::scoped_lock in_use(in_use_);
    is_ending_ = true;
    work_ready_.notify(static_cast<int>(workers_.size()));
    workers_.clear();
    is_ending_ = false;
  }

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
  void follow_affinity() {
    const Processors current = Processors::of_process();
    if (current == processors_) {
      return;
    }
    processors_ = current;
    threads_ = current.threads();
    for (std::jthread& worker : workers_) {
      current.assign_to(worker.native_handle());
    }
  }

  void share(int threads, SharedTasks& job) {
    grow(static_cast<size_t>(threads - 1));
    const int seats = std::min(threads - 1, static_cast<int>(workers_.size()));
    job_ = &job;
    finished_.store(0, std::memory_order_relaxed);
    seats_ = seats;
    work_ready_.notify(seats);
    job.work(0);
    const int joined = seats - seats_.exchange(0);
    work_done_.wait([&] { return finished_ == joined; });
  }

  void grow(size_t workers) {
    try {
      workers_.reserve(workers);
      while (workers_.size() < workers) {
        workers_.push_back(
            start_own_thread([this, thread = workers_.size() + 1] { serve(thread); }));
      }
    } catch (const std::exception&) {
      return;  // Fewer threads give the same result.
    }
  }

  void serve(size_t thread) {
    while (true) {
      work_ready_.wait([&] { return is_ending_ || take_seat(); });
      if (is_ending_) {
        return;
      }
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
  std::vector<std::jthread> workers_;
  Processors processors_ = Processors::of_process();
  std::atomic<int> threads_ = processors_.threads();
  std::atomic<Clock::time_point> next_check_;
  Clock::time_point last_end_;
  Clock::time_point streak_start_;  // Since then, no pause between jobs has outlasted a spin.
  // Workers spin on this line, so it holds nothing else that the caller writes.
  alignas(kCacheLineBytes) SharedTasks* job_ = nullptr;
  std::atomic<int> seats_ = 0;
  std::atomic<int> finished_ = 0;
  std::atomic<bool> is_ending_ = false;
  Event work_ready_;
  Event work_done_;
};

// Never destroyed, since launches may go on while the process exits.
std::atomic<Pool*> current_pool = nullptr;
std::atomic<int> pool_users = 0;

// A thread of the host that the workers stay for.
struct PoolUser {
  PoolUser() { ++pool_users; }

  ~PoolUser() {
    if (--pool_users == 0 && current_pool != nullptr) {
      current_pool.load()->end_workers();
    }
  }
};

// The child has none of the workers, and may find the locks held, so it abandons the parent's pool.
void after_fork_in_child() {
  current_pool = nullptr;
  pool_users = PerThread<PoolUser>::find() != nullptr ? 1 : 0;
}

// The loading thread counts as a user, so that short-lived threads do not each start the workers.
[[gnu::constructor]] void watch_process() {
  PerThread<PoolUser>::get();
  pthread_atfork(nullptr, nullptr, after_fork_in_child);
}

Pool& default_pool() {
  PerThread<PoolUser>::get();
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

int default_pool_threads() {
  return default_pool().count_threads();
}

void run_on_default_pool(int threads, JobLength length, normjit_task task, void* task_data,
                         size_t count) {
  SharedTasks job(task, task_data, count, static_cast<size_t>(threads));
  default_pool().run(threads, length, job);
}

}  // namespace nj::cpu
