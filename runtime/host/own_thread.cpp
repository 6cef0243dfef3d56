#include "runtime/host/own_thread.h"

#include <atomic>
#include <csignal>
#include <memory>

#include "runtime/host/float_mode.h"
#include "runtime/host/processors.h"

namespace nj {
namespace {

class BlockedSignals {
 public:
  BlockedSignals() {
    sigset_t blocked;
    sigfillset(&blocked);
    // A fault goes to the thread that caused it. Blocked, it would bypass the host's handler.
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS}) {
      sigdelset(&blocked, fault);
    }
    pthread_sigmask(SIG_BLOCK, &blocked, &original_);
  }

  ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &original_, nullptr); }
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;

 private:
  sigset_t original_;
};

}  // namespace

std::jthread start_own_thread(std::function<void()> body) {
  // A new thread inherits both.
  const BlockedSignals signals;
  const DefaultFloatMode float_mode;
  // Once a thread has ended, its handle would address the caller, so it waits to be set up.
  const auto is_set_up = std::make_shared<std::atomic<bool>>(false);
  std::jthread thread([is_set_up, body = std::move(body)] {
    is_set_up->wait(false);
    body();
  });
  pthread_setname_np(thread.native_handle(), "normjit");
  Processors::of_process().assign_to(thread.native_handle());
  *is_set_up = true;
  is_set_up->notify_one();
  return thread;
}

}  // namespace nj
