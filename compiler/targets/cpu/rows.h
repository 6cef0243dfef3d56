// Writes the code for neighbouring rows: how they form batches, and the order of their sweeps.
#pragma once

#include "compiler/targets/cpu/row_access.h"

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
  // These take batches and rows as RowAccess does.
  void write_batch(const Val& batch);
  void write_last_sweep(const Val& batch, const Val& rows, const Val& next_rows, Source source);
  void for_each_row(const Val& begin, const Val& end,
                    const std::function<void(const Val& position)>& body);
  void write_summing_sweep(const Val& batch, const Val& position, size_t index);
  void write_beside_next_batch(const Val& batch, const Val& position, Source source);
  Row open_row(const Val& batch, const Val& position, size_t index, Source source);

  Emission& emission_;
  mlir_text::Writer& writer_;
  const Schedule& schedule_;
  ColumnSums& column_sums_;
  RowAccess access_;
  const std::vector<ir::Sweep>& sweeps_;
  Val is_large_;
};

}  // namespace nj::cpu
