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

// Where an operand's rows lie. All but the first have an Extent, and follow normjit_layout's order.
enum class Addressing : uint8_t {
  strided,
  indexed,  // Moved along by an integer operand's value for the row.
  planes,   // The `width` integers of a row lie a stride apart.
  // The scales of groups, by the number of their row among all the launch's.
  tiles,
  columns,
  packed,
};

inline constexpr auto kAddressingNames =
    std::to_array<std::string_view>({"strided", "indexed", "planes", "tiles", "columns", "packed"});

// Tiles and packed columns keep four one-byte scales of a row together, in a word.
inline constexpr int64_t kScalesInWord = 4;
// A tile has one word of each of its rows. Row r's is number (r % 32) * 4 + r / 32.
inline constexpr int64_t kTileRows = 128;
inline constexpr int64_t kTileRunRows = 32;
inline constexpr int64_t kTileBytes = kTileRows * kScalesInWord;

// A row of bytes that is made of equal blocks, each for some neighbouring columns.
struct Block {
  int64_t columns = 0;  // Zero for an operand that has none.
  int64_t bytes = 0;

  // Whether scales lie between the elements.
  constexpr bool has_scales() const { return bytes > columns; }

  bool operator==(const Block&) const = default;
};

struct OperandType {
  DType dtype = DType::f32;
  Layout layout = Layout::element;
  bool is_output = false;
  int64_t width = 0;  // Elements in one row.
  Addressing addressing = Addressing::strided;
  Block block = {};
  size_t index = 0;  // In a row program, the position of the operand that indexes this one.

  // Whether several rows share each of its rows, as they do a weight.
  constexpr bool is_shared() const {
    return layout == Layout::column || layout == Layout::outer || layout == Layout::inner;
  }
  // Whether it has a value for each column, rather than a few for each row.
  constexpr bool is_wide() const { return is_per_element() || is_shared(); }
  constexpr bool is_per_element() const { return layout == Layout::element; }
  // A shared output holds the sums over the rows that share it.
  constexpr bool is_column_sum() const { return is_output && is_shared(); }
  // Whether it is a row for each row and nothing else, as x is.
  constexpr bool is_matrix() const { return has_plain_rows() && !has_extent(); }
  // Whether its rows are plain rows of elements, wherever they lie.
  constexpr bool has_plain_rows() const { return is_per_element() && block.columns == 0; }
  constexpr bool has_extent() const { return addressing != Addressing::strided; }
  // Whether it holds the scales of all rows in an order of their own, with padding.
  constexpr bool is_arranged() const { return addressing >= Addressing::tiles; }
  // Of an arranged one: how many of a row's scales lie together, and how many such runs it has.
  constexpr int64_t run_scales() const {
    return addressing == Addressing::columns ? 1 : kScalesInWord;
  }
  constexpr int64_t runs() const { return (width + run_scales() - 1) / run_scales(); }
  constexpr int64_t run_bytes() const { return bytes_of(dtype, run_scales()); }

  constexpr int64_t row_bytes() const { return bytes_of(dtype, width); }
  // That each of its rows needs.
  constexpr int64_t alignment() const {
    return block.has_scales() ? block.bytes & -block.bytes : size_of(real_type(dtype));
  }

  bool operator==(const OperandType&) const = default;
};

}  // namespace nj
