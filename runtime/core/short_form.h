// The short form of a description: keys for the usual parts around one norm.
#pragma once

#include <string>
#include <vector>

#include "runtime/core/op.h"

namespace nj {

inline bool is_short_form(const Op& op) {
  return op.steps.empty();
}

// An op's steps: its own, or those that its keys stand for. This alone gives the keys a meaning.
std::vector<Step> steps_of(const Op& op);

// The operands of a short form's launch, in the order that released kernels list them. A backward
// op takes only the inputs that its gradients use, and reads `sum` in place of what it is made of.
std::vector<std::string> short_form_operands(const Op& op);

// The same op, described by its steps.
Op in_steps(const Op& op);

}  // namespace nj
