// Evaluates a sweep's values for one block: a few neighbouring steps of a row.
#pragma once

#include <map>
#include <utility>

#include "compiler/ir/sweeps.h"
#include "compiler/targets/cpu/emission.h"

namespace nj::cpu {

class Block {
 public:
  // The block has `columns` columns, from `first_column` on. This prefetches its inputs.
  Block(Emission& emission, const Row& row, const ir::Sweep& sweep, const Val& first_column,
        int64_t columns);

  size_t step_count() const { return steps_.size(); }
  const Step& step(size_t index) const { return steps_[index]; }

  // Writes the code for a value the first time that it is asked for. The result has a step's lanes.
  Val value(ir::Value value, size_t step);

  // Stages the values that later sweeps restore.
  void save(size_t step);

  // The sweep's stores and column sums.
  void write_effects();

 private:
  void prefetch(size_t operand);
  Val narrow_value(ir::Value value, size_t step);
  Val evaluate(ir::Value value, size_t step);
  void add_to_column_sum(ir::Value column_sum, size_t step);
  Val packed(ir::Value round, size_t step);
  Val encode_for(const ir::Node& store, size_t step);
  void store(const ir::Node& node, const Vals& encoded);
  void store_groups(const ir::Node& store);
  size_t steps_in_group(const ir::Node& node) const;

  Emission& emission_;
  const Row& row_;
  const ir::Sweep& sweep_;
  int64_t columns_;
  std::vector<Step> steps_;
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
