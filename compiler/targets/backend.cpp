#include "compiler/targets/backend.h"

#include "compiler/targets/ascend/backend.h"
#include "compiler/targets/cpu/backend.h"
#include "compiler/targets/cuda/backend.h"

namespace nj {

const Backend& backend_for(Family family) {
  static constexpr std::array kBackends = {cpu::backend, cuda::backend, ascend::backend};
  return entry_for(family, kBackends)();
}

}  // namespace nj
