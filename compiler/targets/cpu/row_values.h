// The values that there is one of for each row, such as its mean. A batch keeps them on the stack,
// and computes them with a lane for each row, so that narrow rows share a square root.
#pragma once

#include <functional>

#include "compiler/ir/sweeps.h"
#include "compiler/targets/cpu/emission.h"

namespace nj::cpu {

class RowValues {
 public:
  // Gives the row at a position in the batch.
  using RowAt = std::function<Row(const Val& position)>;

  // Gives space that lasts from the row's first sweep to its last.
  using Allocate = std::function<Val(int64_t bytes)>;

  RowValues(Emission& emission, const std::vector<ir::Sweep>& sweeps);

  // Evaluates the scalars, and reserves the space.
  void write_setup(const Allocate& allocate);

  // Fills in the uniform values that a sweep may use.
  void provide(Row& row, const Val& position, size_t sweep);
  // Stores those of them that are outputs, and new in that sweep.
  void store_outputs(const Row& row, size_t sweep);
  // Keeps what sum_row() returned.
  void keep_totals(const Row& row, const Val& position, size_t sweep, const Vals& totals);
  // From a sweep's totals to all that the next sweep needs, for the batch's `count` rows.
  void finish_sweep(size_t sweep, const Val& count, const RowAt& row_at);

 private:
  using Uniforms = std::map<ir::Value, Val>;

  // Neighbouring rows of the batch that share vectors. Lanes from `end` on belong to no row.
  struct Lanes {
    Val first;
    Val end;
  };

  // Room for one vector of `type` for each row of a batch.
  struct Slots {
    Val pointer;
    mlir_text::Type type;
  };

  void finish_lanes(size_t sweep, const Lanes& lanes, const RowAt& row_at);
  void finish_moments(size_t sweep, ir::Value moments, const Vals& totals, const Lanes& lanes,
                      const RowAt& row_at);
  void sum_again(size_t sweep, ir::Value moments, const Val& position, const Val& rough_mean,
                 const RowAt& row_at);
  void keep_moment(ir::Value moments, ir::Kind kind, const Val& position, const Val& wide);

  Val evaluate(const ir::Node& node, const Uniforms& known);
  Val load_input(const Val& pointer, DType dtype);
  bool feeds_later_values(ir::Value value) const;

  Val without_leftovers(const Val& value, const Lanes& lanes);
  Val address(const Slots& slots, const Val& position);
  Val load(const Slots& slots, const Val& position, int64_t rows);
  void store(const Slots& slots, const Val& position, const Val& value);

  Emission& emission_;
  mlir_text::Writer& writer_;
  const ir::Program& program_;
  const std::vector<ir::Sweep>& sweeps_;
  int64_t lanes_;  // The rows that share a vector.

  Uniforms scalars_;
  std::map<ir::Value, Slots> values_;
  std::vector<std::vector<Slots>> totals_;  // For each sweep.
};

}  // namespace nj::cpu
