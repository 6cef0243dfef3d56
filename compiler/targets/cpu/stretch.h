// Evaluates a sweep's values for one stretch: a few neighbouring chunks of a row.
#pragma once

#include <map>
#include <utility>

#include "compiler/ir/sweeps.h"
#include "compiler/targets/cpu/emission.h"

namespace nj::cpu {

class Stretch {
 public:
  // The stretch has `columns` columns, from `first_column` on. This prefetches its inputs.
  Stretch(Emission& emission, const Row& row, const ir::Sweep& sweep, const Val& first_column,
          int64_t columns);

  size_t chunk_count() const { return chunks_.size(); }
  const Chunk& chunk(size_t index) const { return chunks_[index]; }

  // Writes the code for a value the first time that it is asked for. The result has a chunk's
  // lanes.
  Val value(ir::Value value, size_t chunk);

  // Stages the values that later sweeps restore.
  void save(size_t chunk);

  // The sweep's stores and column sums.
  void write_effects();

 private:
  void prefetch(size_t operand);
  Val narrow_value(ir::Value value, size_t chunk);
  Val evaluate(ir::Value value, size_t chunk);
  void add_to_column_sum(ir::Value column_sum, size_t chunk);
  Val packed(ir::Value round, size_t chunk);
  Val encode_for(const ir::Node& store, size_t chunk);
  void store(const ir::Node& node, const Vals& encoded);
  void store_groups(const ir::Node& store);
  size_t chunks_in_group(const ir::Node& node) const;

  Emission& emission_;
  const Row& row_;
  const ir::Sweep& sweep_;
  int64_t columns_;
  std::vector<Chunk> chunks_;
  std::map<std::pair<ir::Value, size_t>, Val> known_;
  std::map<std::pair<ir::Value, size_t>, Val> packed_;
};

// Folds each of a vector's equal parts into one lane with `operation`, as a tree.
Val fold_lanes(mlir_text::Writer& writer, std::string_view operation, Val value, int64_t parts = 1);

// The bits of |value| as integers, which order as the numbers do and put NaN above them all.
Val magnitude_bits(mlir_text::Writer& writer, const Val& value);

// Stores a value that has a single lane.
void store_single(Emission& emission, const Val& pointer, const Val& value, DType dtype);

}  // namespace nj::cpu
