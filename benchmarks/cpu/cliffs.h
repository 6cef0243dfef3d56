// Launches that are unlike the plain ones, each timed beside its plain counterpart.
#pragma once

#include "tools/harness/session.h"

namespace nj::bench {

void print_cliffs(Session& session);

}  // namespace nj::bench
