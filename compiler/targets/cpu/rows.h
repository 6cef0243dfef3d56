// Writes the code for neighbouring rows: how they form batches, and the order of their sweeps.
#pragma once

#include "compiler/ir/sweeps.h"
#include "compiler/targets/cpu/column_sums.h"
#include "compiler/targets/cpu/reductions.h"
#include "compiler/targets/cpu/row_values.h"

namespace nj::cpu {

// The code uses the values that templates/cpu/kernel.mlir names.
class RowsWriter {
 public:
  RowsWriter(Emission& emission, ColumnSums& column_sums);

  // What does not change from row to row.
  void write_setup();
  // The %count rows from (%outer, %first) on.
  void write_rows();

 private:
  struct Buffer {
    Val data;
    Val outer_stride;
    Val inner_stride;
  };

  // Where code expects its operands to be. Code for memory prefetches and may stream, which would
  // only slow down code for the cache.
  enum class Source : uint8_t { cache, memory };

  // These take a batch as the number of its first row among the %count, and a row as its position
  // in the batch.
  void write_batch(const Val& batch);
  void for_each_row(const Val& begin, const Val& end,
                    const std::function<void(const Val& position)>& body);
  void write_summing_sweep(const Val& batch, const Val& position, size_t index);
  void write_beside_next_batch(const Val& batch, const Val& position, Source source);
  void write_storing_sweep(const Val& batch, const Val& position, Source source);

  Row row_at(const Val& batch, const Val& position);
  Row open_row(const Val& batch, const Val& position, size_t index, Source source);
  void choose_prefetches(Row& row, size_t index);
  size_t first_sweep_to_touch(size_t operand) const;

  Emission& emission_;
  mlir_text::Writer& writer_;
  const ir::Program& program_;
  const Schedule& schedule_;
  ColumnSums& column_sums_;
  std::vector<ir::Sweep> sweeps_;
  RowValues row_values_;

  std::map<size_t, Buffer> buffers_;
  Val is_large_;
  std::map<size_t, Val> stream_alignments_;
  std::map<size_t, Val> first_rows_;  // Of the %count.
  std::map<ir::Value, Val> staging_;  // A batch's space for each staged value.
};

}  // namespace nj::cpu
