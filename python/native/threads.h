// The GIL, and what becomes of Python's other threads when the program ends.
//
// Once the interpreter is shutting down, it ends any other thread that asks for the GIL by
// unwinding its stack, which aborts the process if C++ code is on it: ours, or PyTorch's as it
// allocates or frees an output. So just before then, the threads that call normjit are brought to
// rest at places of our choosing, for good.
#pragma once

#include "python/native/object.h"

namespace nj::python {

// Arranges the above. It takes effect after the last atexit function, which may still need a
// thread.
void stop_callers_at_exit();

// Whether the program is ending, on another thread than this.
bool must_stop();

// Blocks for the rest of the process. The thread must not hold the GIL.
[[noreturn]] void rest();

// Spans each call from Python. If the program is ending, the thread comes to rest instead.
class CallScope {
 public:
  CallScope();
  CallScope(const CallScope&) = delete;
  CallScope& operator=(const CallScope&) = delete;
  ~CallScope();
};

// Releases the GIL. If the program ends meanwhile, the thread comes to rest without it.
class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

 private:
  PyThreadState* state_;
};

// Takes the GIL for a moment, inside a WithoutGil.
class WithGil {
 public:
  WithGil() : state_(PyGILState_Ensure()) {}
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;
  ~WithGil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_;
};

}  // namespace nj::python
