// Row reductions: within a thread, over a warp by shuffles, and over warps through shared memory.
#pragma once

#include <memory>

#include "compiler/targets/cuda/schedule.h"
#include "compiler/targets/cuda/writer.h"

namespace nj::cuda {

// A Kahan sum: its error does not grow with the number of terms.
struct CompensatedSum {
  Term total;
  Term error;

  CompensatedSum plus(const Term& term) const;
};

// A sum of one term or more, which arrive in turn and perhaps in a loop.
class RunningSum {
 public:
  RunningSum(Writer& writer, std::string_view name, bool has_one_term);

  void add(const Term& term);
  Term value() const;

 private:
  Writer& writer_;
  std::string name_;
  bool has_one_term_;
  CompensatedSum state_;  // Variables; or, with one term, just that term.
};

// What one chunk gives a reduction.
struct Contribution {
  std::vector<Term> args;
  Term is_in_row;
};

// Its partial result is a few reals, the same in all threads that share it.
class Reduction {
 public:
  virtual ~Reduction() = default;

  virtual void add_stretch(const std::vector<Contribution>& stretch) = 0;
  // Over the row's threads in this warp.
  virtual std::vector<Term> of_warp() = 0;
  // Merges the partial results of `lanes` neighbouring threads. All zeros stands for none.
  virtual std::vector<Term> merge(const std::vector<Term>& partial, int64_t lanes) = 0;
  // The node's value; for moments, those of mean_high, mean_low and variance.
  virtual std::vector<Term> results(const std::vector<Term>& whole) { return whole; }
};

std::unique_ptr<Reduction> start_reduction(Writer& writer, const Schedule& schedule, ir::Kind kind);

// Where a thread is in its block.
struct Position {
  Term lane;       // Among its row's threads.
  Term block_row;  // Its row, among the block's.
  // In a persistent kernel, 0 and 1 in turn. A warp may then write its next row's partial result
  // while another still reads this row's.
  Term turn;
};

// Completes all of a sweep's reductions with one barrier at most, and returns each one's results.
std::vector<std::vector<Term>> finish_reductions(
    const std::vector<std::unique_ptr<Reduction>>& reductions, const Schedule& schedule,
    const Position& position, SharedMemory& shared);

}  // namespace nj::cuda
