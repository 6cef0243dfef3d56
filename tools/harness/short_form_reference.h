// The reference by the formulas of docs/ops.md. See reference.h.
#pragma once

#include "tools/harness/reference.h"

namespace nj {

Expectations short_form_reference(const Op& description, int64_t rows, const Data& inputs);
std::vector<Statistics> short_form_statistics(const Op& op, int64_t rows, const Data& inputs);

}  // namespace nj
