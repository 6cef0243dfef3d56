// The rules that a chain must keep. An error names its step by position.
#pragma once

#include <string_view>

#include "runtime/core/op.h"

namespace nj {

// What must hold before the op's operands can be listed.
void check_steps(const Op& op);
// What depends on their types.
void check_step_values(const Op& op);

// The rules that the short form's keys share with steps.
void check_count(std::string_view key, int64_t value);
void check_number(std::string_view key, double value, DType arithmetic);
void check_eps(double eps, DType arithmetic);

}  // namespace nj
