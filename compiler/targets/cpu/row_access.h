// Finds all that a sweep needs of a row: its operands, its scratch space and its uniform values.
#pragma once

#include "compiler/ir/sweeps.h"
#include "compiler/targets/cpu/column_sums.h"
#include "compiler/targets/cpu/row_values.h"

namespace nj::cpu {

// Where code expects its operands to be. Code for memory prefetches and may stream, which would
// only slow down code for the cache.
enum class Source : uint8_t { cache, memory };

// For one function, with the values that templates/cpu/kernel.mlir names. It takes a batch as the
// number of its first row, counted from %row, and a row as its position in the batch.
class RowAccess {
 public:
  RowAccess(Emission& emission, ColumnSums& column_sums);

  const std::vector<ir::Sweep>& sweeps() const { return sweeps_; }
  RowValues& values() { return values_; }

  // What does not change from row to row.
  void write_setup(const RowValues::Allocate& allocate);
  // Finds row %row, which is (%outer, %first).
  void write_first_row();

  // A row's addresses.
  Row row_at(const Val& batch, const Val& position);
  // A row with all that sweep `index` needs.
  Row open_row(const Val& batch, const Val& position, size_t index, Source source);

 private:
  struct Buffer {
    Val data;
    Val outer_stride;
    Val inner_stride;
  };

  void choose_prefetches(Row& row, size_t index);
  size_t first_sweep_to_touch(size_t operand) const;

  Emission& emission_;
  mlir_text::Writer& writer_;
  const ir::Program& program_;
  const Schedule& schedule_;
  ColumnSums& column_sums_;
  std::vector<ir::Sweep> sweeps_;
  RowValues values_;

  std::map<size_t, Buffer> buffers_;
  std::map<size_t, Val> stream_alignments_;
  std::map<size_t, Val> first_rows_;
  std::map<ir::Value, Val> staging_;  // A batch's space for each staged value.
};

}  // namespace nj::cpu
