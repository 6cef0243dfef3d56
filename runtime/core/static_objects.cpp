// The static objects of normjit's libraries, LLVM's among them, are never destroyed: other threads,
// and the host's own exit handlers, may call normjit until the process is gone. The linker sends
// each library's registrations of destructors here (runtime/CMakeLists.txt).

// NOLINTNEXTLINE(readability-identifier-naming): named by the linker.
extern "C" int __wrap___cxa_atexit(void (* /*destructor*/)(void*), void* /*object*/,
                                   void* /*library*/) {
  return 0;
}
