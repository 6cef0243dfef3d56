#pragma once

#include <pthread.h>

namespace nj {

// Until the end of its scope, a pthread_cancel() of this thread stays pending. Compilers and
// drivers cannot be unwound, and neither can a launch whose tasks other threads are running.
class NoCancellation {
 public:
  NoCancellation() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state_); }
  ~NoCancellation() { pthread_setcancelstate(state_, nullptr); }
  NoCancellation(const NoCancellation&) = delete;
  NoCancellation& operator=(const NoCancellation&) = delete;

 private:
  int state_ = PTHREAD_CANCEL_ENABLE;
};

}  // namespace nj
