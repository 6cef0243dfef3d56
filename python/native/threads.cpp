#include "python/native/threads.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace nj::python {
namespace {

using std::chrono_literals::operator""ms;

// How long the end of the program waits for a call under way, which may be stuck in the user's
// code, and then for a thread to come back for its next call, which it may never do.
constexpr auto kWaitForCall = 10'000ms;
constexpr auto kWaitForCaller = 250ms;

// Neither counts threads at rest.
std::atomic<int> callers = 0;  // Living threads that have ever called.
std::atomic<int> calls = 0;    // Calls under way.

std::atomic<bool> is_ending = false;
bool has_run_atexit = false;

struct Caller {
  Caller() { ++callers; }
  Caller(const Caller&) = delete;
  Caller& operator=(const Caller&) = delete;
  ~Caller() { --callers; }

  int own_calls = 0;  // They nest where an array's code calls normjit.
  bool ends_program = false;
};

thread_local Caller this_caller;

void forget_other_threads() {
  calls = this_caller.own_calls;
  callers = 1;
}

template <typename Condition>
void wait_until(std::chrono::milliseconds limit, const Condition& condition) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  while (!condition() && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(1ms);
  }
}

void stop_callers(PyObject* /*capsule*/) {
  if (!has_run_atexit) {  // The child of a fork may drop its parent's atexit functions.
    return;
  }
  this_caller.ends_program = true;
  is_ending = true;
  const WithoutGil without_gil;
  wait_until(kWaitForCall, [] { return calls == this_caller.own_calls; });
  wait_until(kWaitForCaller, [] { return callers == 1; });
}

PyObject* note_atexit(PyObject* /*capsule*/, PyObject* /*unused*/) {
  has_run_atexit = true;
  return none().release();
}

}  // namespace

// atexit lets go of its functions once all have run, and that destroys the capsule.
void stop_callers_at_exit() {
  static PyMethodDef definition = {"note_atexit", note_atexit, METH_NOARGS, nullptr};
  const Object capsule = Object::take(PyCapsule_New(&definition, nullptr, stop_callers));
  call(import_from("atexit", "register"), Object::take(PyCFunction_New(&definition, capsule)));
  pthread_atfork(nullptr, nullptr, forget_other_threads);
}

bool must_stop() {
  return is_ending && !this_caller.ends_program;
}

void rest() {
  calls -= this_caller.own_calls;
  --callers;
  while (true) {
    pause();
  }
}

CallScope::CallScope() {
  if (must_stop()) {
    PyEval_SaveThread();
    rest();
  }
  ++this_caller.own_calls;
  ++calls;
}

CallScope::~CallScope() {
  --this_caller.own_calls;
  --calls;
}

WithoutGil::~WithoutGil() {
  if (must_stop()) {
    rest();
  }
  PyEval_RestoreThread(state_);
}

}  // namespace nj::python
