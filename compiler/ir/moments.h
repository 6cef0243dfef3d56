// Means and variances out of plain row sums, where a target has no better way to get them.
#pragma once

#include "compiler/ir/program.h"

namespace nj::ir {

enum class WhichMoments : uint8_t { of_first_columns, all };

// Replaces `moments` nodes by sums in three sweeps: a rough mean, its correction, and then the mean
// and the mean square of the deviations. The former is the mean's low part, and corrects the
// latter.
Program expand_moments(const Program& program, WhichMoments which);

}  // namespace nj::ir
