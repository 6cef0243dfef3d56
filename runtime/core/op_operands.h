// The operands that an op's steps name, before they have their types and slots.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "runtime/core/op.h"

namespace nj {

// Those of the forward launch, in the order that the steps name them, x first. Rejects a name that
// is used in two ways.
std::vector<OperandSpec> forward_operands(const Op& op);

// Null if there is none.
const OperandSpec* find_operand(const std::vector<OperandSpec>& operands, std::string_view name);

// Whether the name is that of a norm's statistic or of a quantized output's scale. Those are not
// data: they have the arithmetic type by default, and no gradient.
bool is_statistic(const Op& op, std::string_view name);

// The type of the quantized output with this name, if it is one.
std::optional<DType> quantized_dtype(const Op& op, std::string_view name);

}  // namespace nj
