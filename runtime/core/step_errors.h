// Errors that name a step by its position.
#pragma once

#include "runtime/core/error.h"

namespace nj {

// Runs `work`, and puts "step 3: " before the message of any error. Users count steps from 1.
template <typename Work>
void in_step(size_t position, Work work) {
  try {
    work();
  } catch (const Error& error) {
    fail(error.status(), "step {}: {}", position + 1, error.what());
  }
}

}  // namespace nj
