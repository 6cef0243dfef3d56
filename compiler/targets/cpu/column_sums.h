// Sums over rows. A partition's `partial` holds two rows for each: the sums that sweeps add to, in
// the arithmetic type, and totals in f64. In a long partition the sums are moved to the totals
// after each run of rows, so that the error does not grow with the row count. Its result ends in
// the sums.
#pragma once

#include "compiler/targets/cpu/emission.h"

namespace nj::cpu {

class ColumnSums {
 public:
  static constexpr int64_t kRunRows = 64;

  explicit ColumnSums(Emission& emission);

  const std::vector<ir::Value>& nodes() const { return nodes_; }
  int64_t partial_bytes() const { return std::ssize(nodes_) * bytes_per_sum(); }
  // The chunks that the finishing is divided into.
  int64_t finish_chunks() const;

  // These write code for templates/cpu/kernel.mlir, with the values that it names.
  Val sums(size_t index);
  // A launch's only row has no %partial, and stores its terms as the sums.
  void write_lone_or_usual(const std::function<void()>& lone, const std::function<void()>& usual);
  Row as_lone(Row row) const;
  void write_clear_sums();
  void write_clear_totals();
  void write_move_sums_to_totals();
  void write_copy_totals_to_sums();
  void write_finish();

 private:
  int64_t gap_bytes() const;
  int64_t bytes_per_sum() const;
  int64_t offset_of_sums(size_t index) const;
  Val totals(size_t index);
  Val zeros(DType dtype);
  void for_each_chunk(const std::function<void(size_t index, const Chunk& chunk)>& body);
  void finish_chunks_in(DType sum_type);
  void finish_chunk(const Chunk& chunk, DType sum_type);

  Emission& emission_;
  mlir_text::Writer& writer_;
  std::vector<ir::Value> nodes_;
};

}  // namespace nj::cpu
