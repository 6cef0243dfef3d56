#include "compiler/targets/backend.h"

#include "compiler/targets/ascend/backend.h"
#include "compiler/targets/cpu/backend.h"
#include "compiler/targets/cuda/backend.h"
#include "runtime/core/error.h"

namespace nj {

std::string Backend::header(const Job& /*job*/) const {
  fail(NORMJIT_UNSUPPORTED, "only Ascend has the stage header; name ascend:910b or ascend:310p");
}

const Backend& backend_for(Family family) {
  static constexpr std::array kBackends = {cpu::backend, cuda::backend, ascend::backend};
  return entry_for(family, kBackends)();
}

}  // namespace nj
