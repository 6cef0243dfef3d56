// Sums over rows. Each worker adds up its own rows, and a second kernel adds up the workers. Sums
// that keep the outer axis do the same for each outer index, along the second dimension of the
// grid.
//
// A worker adds a round of rows in plain arithmetic, and then adds that round to a compensated sum
// in the workspace. So the loop over rows stays lean, and the error does not grow with their
// number.
#pragma once

#include "compiler/targets/cuda/schedule.h"
#include "compiler/targets/cuda/writer.h"

namespace nj::cuda {

// A worker's rows in one round.
int64_t round_rows(const Schedule& schedule);

// One thread's part in one round.
class ColumnSums {
 public:
  struct Round {
    Term worker;        // An offset.
    Term has_previous;  // Otherwise the workspace holds garbage.
    Term has_next;
  };

  ColumnSums(Writer& writer, const Schedule& schedule, Round round);

  // Adds the product of one or two factors. `chunk` matters only if the sums are in registers.
  void add(ir::Value sum, int64_t chunk, const Term& column, const std::vector<Term>& factors);

  // Ends the round for one chunk of sums that are in registers.
  void flush(int64_t chunk, const Term& column);

 private:
  void add_to_workspace(ir::Value sum, const Term& column, const Term& value);

  Writer& writer_;
  const Schedule& schedule_;
  Round round_;
  std::vector<ir::Value> sums_;
  Term partials_;
  std::map<ir::Value, std::vector<Term>> variables_;
};

// Writes the second kernel, and adds its launch rules.
void write_finish_kernel(Writer& writer, const Schedule& schedule, Settings& launch_rules);

}  // namespace nj::cuda
