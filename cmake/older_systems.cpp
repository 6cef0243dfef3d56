// Replaces the two functions that would tie a build made on Debian 12 to systems as new as that.
// The linker sends each call of NAME to __wrap_NAME; OlderSystems.cmake lists the names.
#include <pthread.h>
#include <unistd.h>

#include <condition_variable>
#include <cstdint>
#include <cstdlib>
#include <mutex>

namespace nj {

uint32_t random_number() asm("__wrap_arc4random");
void wait(std::condition_variable* condition, std::unique_lock<std::mutex>& lock) asm(
    "__wrap__ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE");

// LLVM calls arc4random, which came with glibc 2.36. That too aborts if it gets no entropy.
uint32_t random_number() {
  uint32_t number = 0;
  if (getentropy(&number, sizeof number) != 0) {
    std::abort();
  }
  return number;
}

// libstdc++ 12 gave std::condition_variable::wait a new symbol version.
void wait(std::condition_variable* condition, std::unique_lock<std::mutex>& lock) {
  pthread_cond_wait(condition->native_handle(), lock.mutex()->native_handle());
}

}  // namespace nj
