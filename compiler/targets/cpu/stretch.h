// Evaluates a sweep's values for one stretch: a few neighbouring chunks of a row.
#pragma once

#include <map>
#include <utility>

#include "compiler/ir/sweeps.h"
#include "compiler/targets/cpu/emission.h"

namespace nj::cpu {

// Each method writes the code for a value the first time that it is asked for.
class Stretch {
 public:
  // The stretch has `columns` columns, from `first_column` on. This prefetches its inputs.
  Stretch(Emission& emission, const Row& row, const ir::Sweep& sweep, const Val& first_column,
          int64_t columns);

  size_t chunk_count() const { return chunks_.size(); }
  const Chunk& chunk(size_t index) const { return chunks_[index]; }

  // With a chunk's lanes.
  Val value(ir::Value value, size_t chunk);
  // For a value of that shape, with a lane for each of the stretch's groups.
  Val of_groups(ir::Value value) { return narrow_value(value, 0); }
  // A node that rounds_by_packing(), as memory holds it.
  Val packed(ir::Value round, size_t chunk);

  // The same without its signs, and with zeros outside the row. These order as integers do, and
  // twice as many fit a vector as of the numbers that they stand for.
  Val packed_magnitudes(ir::Value round, size_t chunk);

  // Stages the values that later sweeps restore.
  void save(size_t chunk);

  void prefetch(size_t operand);

 private:
  Val narrow_value(ir::Value value, size_t chunk);
  Val evaluate(ir::Value value, size_t chunk);
  Val encode(ir::Value value, size_t chunk, DType dtype);
  Val staged_groups(ir::Value value);
  Val exp_of_neighbours(ir::Value exp, size_t chunk);
  Val fold_groups(const ir::Node& node);
  Val column_numbers(int64_t period, size_t chunk);

  Emission& emission_;
  const Row& row_;
  const ir::Sweep& sweep_;
  int64_t columns_;
  std::vector<Chunk> chunks_;
  std::map<std::pair<ir::Value, size_t>, Val> known_;
  std::map<std::pair<ir::Value, size_t>, Val> packed_;
};

}  // namespace nj::cpu
