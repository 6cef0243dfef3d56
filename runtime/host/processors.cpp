#include "runtime/host/processors.h"

#include <unistd.h>

#include <algorithm>

#include "runtime/host/cpu_quota.h"

namespace nj {

Processors Processors::of_process() {
  Processors processors;
  sched_getaffinity(getpid(), sizeof processors.set_, processors.set_.data());
  return processors;
}

int Processors::threads() const {
  static const int64_t kQuota = cpu_quota();
  const int allowed = CPU_COUNT_S(sizeof set_, set_.data());
  const int64_t count = allowed > 0 ? allowed : sysconf(_SC_NPROCESSORS_ONLN);
  return static_cast<int>(std::clamp<int64_t>(count, 1, kQuota));
}

void Processors::assign_to(pthread_t thread) const {
  // If this fails, the thread runs where it did.
  pthread_setaffinity_np(thread, sizeof set_, set_.data());
}

bool Processors::operator==(const Processors& other) const {
  return CPU_EQUAL_S(sizeof set_, set_.data(), other.set_.data());
}

}  // namespace nj
