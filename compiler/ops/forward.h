// The forward rule of each step.
#pragma once

#include <map>

#include "compiler/ir/builder.h"
#include "compiler/ops/chain.h"

namespace nj::ops {

// It builds a value only when asked, so that backward loads no operand that it does not need.
class Forward {
 public:
  // What an add or a mul combines v with, and the value that went into its `through`.
  struct Term {
    ir::Value value;
    ir::Value argument;
  };

  Forward(const Chain& chain, ir::Builder& b) : chain_(chain), b_(b) {}

  // The value v, as the step at a position meets it and as that step leaves it.
  ir::Value before(size_t position);
  ir::Value after(size_t position);

  template <step::Operation kOperation>
  Term term(const step::Combine<kOperation>& combine);

  // Of the norm at a position.
  ir::Value rstd(const step::Norm& norm, size_t position);

  void store_outputs();

 private:
  ir::Value apply(const step::Norm& norm, size_t position);
  ir::Value apply(const step::Add& add, size_t position);
  ir::Value apply(const step::Mul& mul, size_t position);
  ir::Value apply(const step::Act& act, size_t position);
  ir::Value apply(const step::Round& round, size_t position);
  ir::Value apply(const step::Rope& rope, size_t position);
  ir::Value apply(const step::Store& store, size_t position);
  ir::Value apply(const step::Quant& quant, size_t position);

  ir::Value load(std::string_view name) { return b_.load(chain_.index_of(name)); }
  ir::Value shifted(const std::string& name, double offset, OffsetRounding rounding);
  bool reads_statistics(const step::Norm& norm) const;
  ir::Value second_moment(const step::Norm& norm, size_t position);
  void store_statistics(const step::Norm& norm, size_t position);

  const Chain& chain_;
  ir::Builder& b_;
  std::map<size_t, ir::Value> results_;  // By position.
};

}  // namespace nj::ops
