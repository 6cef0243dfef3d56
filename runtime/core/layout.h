// How an operand's data relates to the rows: all that a target knows about it.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "runtime/core/dtype.h"

namespace nj {

// Numbered as normjit_layout is. Every input is addressed by its two row strides, so a `column`,
// `outer` or `inner` one differs only in which of them are expected to be zero.
enum class Layout : uint8_t { element, column, row, group, outer, inner };

inline constexpr auto kLayoutNames =
    std::to_array<std::string_view>({"element", "column", "row", "group", "outer", "inner"});

struct OperandType {
  DType dtype = DType::f32;
  Layout layout = Layout::element;
  bool is_output = false;
  int64_t width = 0;  // Elements in one row.

  // Whether several rows share each of its rows, as they do a weight.
  constexpr bool is_shared() const {
    return layout == Layout::column || layout == Layout::outer || layout == Layout::inner;
  }
  // Whether it has a value for each column, rather than a few for each row.
  constexpr bool is_wide() const { return layout == Layout::element || is_shared(); }
  // A shared output holds the sums over the rows that share it.
  constexpr bool is_column_sum() const { return is_output && is_shared(); }
  constexpr int64_t row_bytes() const { return bytes_of(dtype, width); }

  bool operator==(const OperandType&) const = default;
};

}  // namespace nj
