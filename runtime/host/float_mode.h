// The floating-point mode belongs to each thread, and the host may set it to anything.
#pragma once

#include <stdint.h>  // The test for Arm has no C++ library.

namespace nj {

// Until the end of its scope, this thread rounds to nearest, keeps subnormals and traps on nothing.
// Writing the mode stalls the processor, so a thread that has the default one only reads it.
class DefaultFloatMode {
 public:
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;

#if defined(__x86_64__)
  // Kernels use only SSE's mode. The C library parses and prints numbers by the x87's.
  DefaultFloatMode() {
    asm volatile("stmxcsr %0; fnstcw %1" : "=m"(sse_), "=m"(x87_));
    if (!is_sse_default()) {
      asm volatile("ldmxcsr %0" : : "m"(kSseDefault) : "memory");
    }
    if (x87_ != kX87Default) {
      asm volatile("fldcw %0" : : "m"(kX87Default) : "memory");
    }
  }

  ~DefaultFloatMode() {
    if (!is_sse_default()) {
      asm volatile("ldmxcsr %0" : : "m"(sse_) : "memory");
    }
    if (x87_ != kX87Default) {
      // The x87 would trap later on an exception that was raised while it was masked.
      uint16_t raised = 0;
      asm volatile("fnstsw %0" : "=m"(raised));
      if ((raised & ~x87_ & kExceptions) != 0) {
        asm volatile("fnclex");
      }
      asm volatile("fldcw %0" : : "m"(x87_) : "memory");
    }
  }

 private:
  static constexpr uint32_t kSseDefault = 0x1f80;
  static constexpr uint16_t kX87Default = 0x037f;
  static constexpr uint32_t kExceptions = 0x3f;

  bool is_sse_default() const { return (sse_ & ~kExceptions) == kSseDefault; }

  uint32_t sse_;
  uint16_t x87_;
#elif defined(__aarch64__)
  // Not fesetenv(), which leaves the bits for half precision and for default NaNs as they are.
  DefaultFloatMode() {
    asm volatile("mrs %0, fpcr" : "=r"(control_));
    if (control_ != 0) {
      asm volatile("msr fpcr, xzr" : : : "memory");
    }
  }

  ~DefaultFloatMode() {
    if (control_ != 0) {
      asm volatile("msr fpcr, %0" : : "r"(control_) : "memory");
    }
  }

 private:
  uint64_t control_;
#endif
};

}  // namespace nj
