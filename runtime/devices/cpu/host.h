// Facts about the processor that this process runs on.
#pragma once

#include <cstdint>
#include <string_view>

namespace nj::cpu {

// The best of architectures_of(Family::cpu) that the processor and the system support.
std::string_view host_arch();

// The processors that this process may run on, within its CPU quota.
int host_threads();

// The size of the last-level cache.
int64_t host_cache_bytes();

}  // namespace nj::cpu
