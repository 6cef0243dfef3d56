#include "tools/harness/session.h"

#include "tools/harness/ascend_session.h"
#include "tools/harness/cpu_session.h"
#include "tools/harness/cuda_session.h"

namespace nj {

std::unique_ptr<Session> open_session(Family family) {
  static constexpr std::array kOpeners = {open_cpu_session, open_cuda_session, open_ascend_session};
  return entry_for(family, kOpeners)();
}

}  // namespace nj
