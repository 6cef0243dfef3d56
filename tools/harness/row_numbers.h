// The numbers in a row of an operand. A block holds several, of different types.
#pragma once

#include <span>
#include <vector>

#include "runtime/core/layout.h"

namespace nj {

// The types of a row's numbers, which repeat from its start on.
std::vector<DType> repeating_dtypes(const OperandType& type);

// How many a row has: the columns of the operand's matrix.
int64_t columns_of(const OperandType& type);

void read_row(const OperandType& type, const char* bytes, std::span<double> values);

}  // namespace nj
