// Row reductions within a thread, and over a warp by shuffles. exchange.h takes them further.
#pragma once

#include <memory>

#include "compiler/targets/cuda/chunks.h"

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
  // Merges the partial results of `lanes` neighbouring threads, which together may be the whole
  // row. All zeros stands for none.
  virtual std::vector<Term> merge(const std::vector<Term>& partial, int64_t lanes,
                                  bool is_whole) = 0;
  // The node's value; for moments, those of mean_high, mean_low and variance.
  virtual std::vector<Term> results(const std::vector<Term>& whole) { return whole; }
};

std::unique_ptr<Reduction> start_reduction(Writer& writer, const Schedule& schedule, ir::Kind kind);

}  // namespace nj::cuda
