// Where the numbers of an operand with an extent lie, in a buffer of its own. These are the
// manual's formulas, written apart from the kernels' and the launchers'.
#pragma once

#include <functional>
#include <optional>

#include "tools/harness/data.h"

namespace nj {

struct Paging {
  int64_t page_size = 0;     // Zero, or a divisor of 16.
  bool heads_first = false;  // Within a page, as in the HND layout.
};

// All sizes and offsets count elements.
struct Mapping {
  int64_t size = 0;
  int64_t rows = 0;  // Of its matrix.
  int64_t outer_stride = 0;
  int64_t inner_stride = 0;
  std::optional<normjit_extent> extent = std::nullopt;
  // Negative for a row that is skipped.
  std::function<int64_t(int64_t row, int64_t column)> offset = {};
  bool has_zeros_between = false;  // Otherwise a kernel leaves all else as it was.
};

struct MappedRows {
  int64_t outer;
  int64_t inner;
  int64_t gap;  // Unused elements after each row.
  Paging paging;
};

// `values` are an input's own, or those of a cache's index; null for arranged scales.
Mapping map_operand(const OperandSpec& spec, const MappedRows& rows, const Matrix* values);

}  // namespace nj
