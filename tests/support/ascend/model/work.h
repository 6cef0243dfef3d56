// What the model counts while a kernel runs.
#pragma once

#include <cstdint>

namespace npu {

struct Work {
  /// An estimate from Huawei's table of throughputs, with no latency and no memory. Not a time.
  int64_t vector_cycles = 0;
  int64_t barriers = 0;
  int64_t loads = 0;  ///< Copy instructions, of any size.
  int64_t stores = 0;

  Work& operator+=(const Work& other) {
    vector_cycles += other.vector_cycles;
    barriers += other.barriers;
    loads += other.loads;
    stores += other.stores;
    return *this;
  }
};

}  // namespace npu
