// The processors that the process may use.
#pragma once

#include <pthread.h>
#include <sched.h>

#include <array>

namespace nj {

class Processors {
 public:
  // The affinity of the main thread, which is what Linux reports as that of the process.
  static Processors of_process();

  // How many threads can work at once: one for each processor, within the process's CPU quota.
  int threads() const;

  // Lets a thread run on these processors, and no others.
  void assign_to(pthread_t thread) const;

  bool operator==(const Processors& other) const;

 private:
  // Linux supports 8,192 processors, and a cpu_set_t holds 1,024. Empty if the system will not say.
  std::array<cpu_set_t, 8> set_ = {};
};

}  // namespace nj
