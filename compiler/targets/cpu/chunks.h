// Moves one chunk of a row between memory and a vector of the arithmetic type. This is the one
// place that knows the order of a chunk's lanes, and how a row's last, short chunk is handled.
#pragma once

#include "compiler/targets/cpu/schedule.h"
#include "compiler/targets/mlir/expressions.h"

namespace nj::cpu {

using mlir_text::Val;
using mlir_text::Vals;

struct Chunk {
  Val stretch_column;  // The first column of its stretch.
  int64_t offset;      // From there to its own first column.
  int64_t count;       // The columns that are inside the row.
};

// Where a chunk lies in a row of elements of `size` bytes.
Val address_of(mlir_text::Writer& writer, const Val& row, const Chunk& chunk, int64_t size);

// The lanes of a shuffle, given the source of each.
template <typename Function>
std::vector<int64_t> lanes_from(int64_t count, Function source_of) {
  std::vector<int64_t> lanes;
  for (int64_t lane = 0; lane < count; ++lane) {
    lanes.push_back(source_of(lane));
  }
  return lanes;
}

// Folds each of a vector's equal parts into one lane with `operation`, as a tree.
Val fold_lanes(mlir_text::Writer& writer, std::string_view operation, Val value, int64_t parts = 1);

// The bits of |value| as integers, which order as the numbers do and put NaN above them all.
Val magnitude_bits(mlir_text::Writer& writer, const Val& value);

class ChunkAccess {
 public:
  ChunkAccess(mlir_text::Writer& writer, mlir_text::Expressions& expressions,
              const Processor& processor, const Schedule& schedule)
      : writer_(writer), expressions_(expressions), processor_(processor), schedule_(schedule) {}

  // Comes first in each function.
  void write_setup();

  // Between a lane and its column, counted from the chunk's first.
  int64_t column_of(int64_t lane) const;
  int64_t lane_of(int64_t column) const;
  Val in_column_order(const Val& value);

  // Between a chunk's lanes and its elements as memory holds them. `parts` is one vector, or a
  // complex operand's two. For `bounded`, see ir::Node.
  Val decode(const Val& stored, DType dtype);
  Val encode(const Vals& parts, DType dtype, bool bounded = false);

  // `row` points at column 0. No byte outside the row is touched.
  Val load(const Val& row, const Chunk& chunk, DType dtype, int part);
  // Bypasses the caches if `stream_alignment`, which `row` must have, is not zero.
  void store(const Val& row, const Chunk& chunk, DType dtype, const Val& encoded,
             int64_t stream_alignment = 0);

  // The value, with zeros in the lanes that are outside the row.
  Val mask(const Val& value, const Chunk& chunk);
  // The value in the row's first `columns`, and `rest` past them.
  Val keep_first(const Val& value, const Chunk& chunk, int64_t columns, const Val& rest);

 private:
  enum Half : uint8_t { kLower, kUpper };

  Val halves(const Val& value, Half which);
  Val encode_quantized_float(const Val& value, DType dtype, bool bounded);
  Val encode_quantized_integer(Val value, DType dtype, bool bounded);
  Val unpack_bf16_pairs(const Val& stored);
  Val pack_bf16_pairs(const Val& value);
  Val join_halves(const Val& even, const Val& odd, Half which);
  bool needs_mask(int64_t count) const;
  Val first_lanes(int64_t count, int64_t lanes);
  Val encode_in_column_order(const Vals& parts, DType dtype);
  Val keep_in_registers(const Val& encoded);

  mlir_text::Writer& writer_;
  mlir_text::Expressions& expressions_;
  const Processor& processor_;
  const Schedule& schedule_;
  // For packing with masks: the bytes of a vector of f32 that are in each half, and 16-bit ones.
  std::array<Val, 2> half_masks_;
  Val ones_;
};

}  // namespace nj::cpu
