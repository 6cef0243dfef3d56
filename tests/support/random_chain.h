// Seeded random descriptions with steps.
#pragma once

#include <random>

#include "runtime/core/op.h"

namespace nj::testing {

// A valid chain of up to a dozen steps, forward or backward.
Op random_chain(std::mt19937_64& engine);

}  // namespace nj::testing
