// The threads that share a launch's work.
#pragma once

#include <algorithm>
#include <cstdint>

#include "normjit/normjit.h"
#include "runtime/devices/cpu/host.h"
#include "runtime/devices/cpu/thread_pool.h"
#include "runtime/devices/device.h"
#include "runtime/host/cancellation.h"
#include "runtime/host/float_mode.h"

namespace nj::cpu {

// Work is counted in elements read or written, which take about as long in every type. This much
// takes about 5 microseconds, which repays waking a thread or calling the user's parallel-for.
inline constexpr int64_t kTaskWork = int64_t{64} << 10;
// This much repays handing it to a worker of the default pool that is awake.
inline constexpr int64_t kBriefTaskWork = int64_t{20} << 10;
// Enough to keep any machine busy, and few enough that their work cannot overflow.
inline constexpr int64_t kMostCountedRows = int64_t{1} << 32;
// More tasks than threads even out threads that start late or run slowly.
inline constexpr int64_t kTasksPerThread = 4;

// The start of share `index`, when `total` items are split into even shares.
inline int64_t split_point(int64_t total, int64_t shares, int64_t index) {
  return (index * (total / shares)) + std::min(index, total % shares);
}

// The threads that share some work.
struct Team {
  int64_t threads;
  JobLength length;
};

inline Team choose_team(const normjit_launch_args& args, int64_t most_threads, int64_t work) {
  if (work >= 2 * kTaskWork || args.parallel_for != nullptr) {
    return {.threads = std::clamp<int64_t>(work / kTaskWork, 1, most_threads),
            .length = JobLength::long_enough_to_wake};
  }
  return {.threads = work >= 2 * kBriefTaskWork ? std::min<int64_t>(2, most_threads) : 1,
          .length = JobLength::brief};
}

// Calls `body(index)` for each index below `count`, in the default floating-point mode.
template <typename Body>
void run_tasks(const normjit_launch_args& args, Team team, int64_t count, Body body) {
  const normjit_task task = [](void* data, size_t index) {
    const DefaultFloatMode float_mode;
    (*static_cast<Body*>(data))(static_cast<int64_t>(index));
  };
  if (team.threads == 1 || count <= 1) {
    const DefaultFloatMode float_mode;
    for (int64_t index = 0; index < count; ++index) {
      body(index);
    }
    return;
  }
  const NoCancellation no_cancellation;
  if (args.parallel_for != nullptr) {
    args.parallel_for(args.parallel_for_data, task, &body, static_cast<size_t>(count));
  } else {
    run_on_default_pool(static_cast<int>(std::min(team.threads, count)), team.length, task, &body,
                        static_cast<size_t>(count));
  }
}

// Chooses a launch's threads, within the user's limit and the host's.
class Teams {
 public:
  Team choose(const normjit_launch_args& args, int users_limit, int64_t work) const {
    return choose_team(args, thread_limit(args, users_limit, work), work);
  }

 private:
  int thread_limit(const normjit_launch_args& args, int users_limit, int64_t work) const {
    if (users_limit == 1 || work < 2 * kBriefTaskWork) {
      return 1;
    }
    if (args.parallel_for != nullptr) {
      return users_limit > 0 ? users_limit : host_threads_;
    }
    return std::min(users_limit > 0 ? users_limit : kMaxThreadLimit, default_pool_threads());
  }

  int host_threads_ = host_threads();
};

// Calls `body(begin, end)` for even shares of `count` items, which take `work` in all.
template <typename Body>
void share_out(const normjit_launch_args& args, Team team, int64_t work, int64_t count, Body body) {
  if (team.threads == 1 || count == 1) {
    const DefaultFloatMode float_mode;
    body(int64_t{0}, count);
    return;
  }
  const int64_t tasks_each =
      std::clamp<int64_t>(work / team.threads / kTaskWork, 1, kTasksPerThread);
  const int64_t tasks = std::min(count, team.threads * tasks_each);
  run_tasks(args, team, tasks, [&](int64_t task) {
    body(split_point(count, tasks, task), split_point(count, tasks, task + 1));
  });
}

}  // namespace nj::cpu
