// Tests DefaultFloatMode under QEMU, in a program that needs no C library.
#include "runtime/host/float_mode.h"

namespace {

// Default NaNs, flushing in each precision, and rounding toward zero.
constexpr uint64_t kHostMode = 0x03c80000;

uint64_t current_mode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}

bool keeps_subnormals() {
  volatile float tiny = 1e-39F;
  return tiny * 2 > 0;
}

bool is_default_in_scope() {
  const nj::DefaultFloatMode float_mode;
  return current_mode() == 0 && keeps_subnormals();
}

}  // namespace

extern "C" void _start() {
  asm volatile("msr fpcr, %0" : : "r"(kHostMode));
  const bool passes = !keeps_subnormals() && is_default_in_scope() && current_mode() == kHostMode;
  const uint64_t status = passes ? 0 : 1;
  asm volatile("mov x0, %0; mov x8, #93; svc #0" : : "r"(status) : "x0", "x8");  // exit(status)
}
