// The reference by the table of docs/steps.md. See reference.h.
#pragma once

#include "tools/harness/reference.h"

namespace nj {

Expectations steps_reference(const Op& op, int64_t rows, const Data& inputs);
std::vector<Statistics> steps_statistics(const Op& op, int64_t rows, const Data& inputs);

}  // namespace nj
