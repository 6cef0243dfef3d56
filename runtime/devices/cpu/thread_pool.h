// The threads of launches that bring none of their own.
//
// The pool starts on first use, and again in the child of a fork. Its workers go to sleep within
// microseconds, so they do not take cores from the host's own pool. They end with the last thread
// that has loaded normjit or used the pool, so they never keep a process alive.
#pragma once

#include <cstddef>
#include <cstdint>

#include "normjit/normjit.h"

namespace nj::cpu {

enum class JobLength : uint8_t {
  // Over before a sleeping worker could join in. It is shared only once jobs have been following
  // each other so closely that workers stay awake.
  brief,
  long_enough_to_wake,
};

// How many threads the pool can put to work, the caller's among them. It follows the process's
// affinity, and moves the workers when that changes.
int default_pool_threads();

// Runs the tasks on at most `threads` threads, the caller's among them. While another launch has
// the pool, the caller runs them all itself.
void run_on_default_pool(int threads, JobLength length, normjit_task task, void* task_data,
                         size_t count);

}  // namespace nj::cpu
