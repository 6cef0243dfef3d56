// The short form of a description: keys for the usual parts around one norm.
#pragma once

#include <string>
#include <vector>

#include "runtime/core/op.h"

namespace nj {

inline bool is_short_form(const Op& op) {
  return op.steps.empty() && op.parts.empty();
}

// An op's parts, or its one chain, whose `inner` is zero. The steps of a short form are those that
// its keys stand for: this alone gives the keys a meaning.
std::vector<Part> chains_of(const Op& op);

// The steps of all those, in order.
std::vector<Step> steps_of(const Op& op);

// The operands of a short form's launch, in the order that released kernels list them. A backward
// op takes only the inputs that its gradients use, and reads `sum` in place of what it is made of.
std::vector<std::string> short_form_operands(const Op& op);

// The same op, described by its steps if it is a short form.
Op in_steps(const Op& op);

}  // namespace nj
