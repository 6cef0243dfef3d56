// Looking up an op's operands by name. operands_of() and their types are declared in op.h.
#pragma once

#include <string_view>
#include <vector>

#include "runtime/core/step_operands.h"

namespace nj {

// Null if there is none.
const OperandSpec* find_operand(const std::vector<OperandSpec>& operands, std::string_view name);

// A name that no step has, such as a gradient's, counts as data.
Role role_of(const Op& op, std::string_view name);

}  // namespace nj
