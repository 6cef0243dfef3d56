// Evaluates the nodes of a row program, for a row and for its chunks.
#pragma once

#include "compiler/targets/cuda/chunks.h"
#include "compiler/targets/cuda/shortcuts.h"

namespace nj::cuda {

class RowValues {
 public:
  explicit RowValues(KernelState& kernel);

  // A value of the whole row: one that is given, the results of a reduction, or one to compute.
  void set_uniform(ir::Value value, const Term& real);
  void set_reduced(ir::Value value, const std::vector<Term>& results);
  void evaluate_uniform(ir::Value value);
  const Term& uniform(ir::Value value) const { return uniforms_.at(value); }

  // What follows is about the chunks of this stretch, which have what they load.
  void enter(std::span<Chunk> stretch) { stretch_ = stretch; }
  // These evaluate whatever a chunk lacks, for which all threads must take part. The first is for
  // the values of groups, which must be there before anything needs them.
  void evaluate_for_groups(ir::Value value);
  const Term& of(ir::Value value, Chunk& chunk);
  std::vector<Term> args_of(const ir::Node& node, Chunk& chunk);

  void set_packed(ir::Value value, Chunk& chunk, const Term& packed) const;

 private:
  Term name(ir::Value value, const Term& term) const;
  void evaluate_for_bundle(ir::Value value, std::span<Chunk> bundle);
  void evaluate(ir::Value value, Chunk& chunk);
  Term compute(ir::Value value, Chunk& chunk);
  Term column_numbers(int64_t period, const Chunk& chunk) const;
  Term divide(ir::Value value, Chunk& chunk);

  KernelState& kernel_;
  Writer& writer_;
  const ir::Program& program_;
  std::span<Chunk> stretch_;
  std::map<ir::Value, Term> uniforms_;
  std::map<ir::Value, std::vector<Term>> reduced_;
  // For the latest bundle of each group's value that is one.
  std::map<ir::Value, Divisor> divisors_;
};

}  // namespace nj::cuda
