#include "runtime/devices/cpu/host.h"

#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>

#include "runtime/host/processors.h"

namespace nj::cpu {

std::string_view host_arch() {
#if defined(__aarch64__)
  return (getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0 ? "aarch64-bf16" : "aarch64";
#elif defined(__x86_64__)
  // The compiler's run-time library also checks that the system saves the wider registers.
  if (__builtin_cpu_supports("x86-64-v4")) {
    return "x86-64-v4";
  }
  return __builtin_cpu_supports("x86-64-v3") ? "x86-64-v3" : "x86-64";
#else
#error "normjit runs on x86-64 and aarch64"
#endif
}

int host_threads() {
  return Processors::of_process().threads();
}

int64_t host_cache_bytes() {
  // Arm systems report no size. Some others report the sum over all chiplets, of which one core
  // sees a single one.
  constexpr int64_t kUsual = int64_t{32} << 20;
  const int64_t reported = sysconf(_SC_LEVEL3_CACHE_SIZE);
  return reported > 0 ? std::min(reported, kUsual) : kUsual;
}

}  // namespace nj::cpu
