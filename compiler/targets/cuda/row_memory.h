// One row's traffic with global memory.
#pragma once

#include "compiler/targets/cuda/groups.h"
#include "compiler/targets/cuda/transfer.h"
#include "compiler/targets/cuda/windows.h"

namespace nj::cuda {

class RowMemory {
 public:
  // Computes the addresses that need no index.
  RowMemory(KernelState& kernel, const Term& row, Term is_active);

  // Issues the loads that need not wait for their sweep, after the kernel before this one has
  // ended. `resident` are the chunks that stay in registers. It must come before all that follows.
  void start(std::span<Chunk> resident);

  // Sees to it that each chunk has what these sweeps load, in `loaded` and `entries`.
  void load_stretch(std::span<const ir::Sweep> sweeps, std::span<Chunk> stretch);
  // For a load or a store of one value for the row.
  Term uniform(ir::Value load) const;
  void store_uniform(const ir::Node& node, const Term& real);

  // A stretch's stores lie between these two, in which all threads take part.
  void begin_stores(const ir::Sweep& sweep, std::span<const Chunk> stretch);
  void end_stores();
  // Takes reals or packed elements, of a chunk that is wanted.
  void store_chunk(const ir::Node& node, const Chunk& chunk, const Term& elements);
  void store_group(const ir::Node& node, const GroupStore& own, const Term& real);

 private:
  void find_own_chunks(bool of_indexed);
  void prefetch_inputs();
  void issue_loads(std::span<const ir::Sweep> sweeps, std::span<Chunk> stretch);
  void issue_lookups(std::span<const ir::Sweep> sweeps, std::span<Chunk> stretch);
  void collect_windows(std::span<Chunk> stretch);
  Term at(const ir::Node& node, const Chunk& chunk) const;
  Access access_of(const ir::Node& node) const;

  KernelState& kernel_;
  Writer& writer_;
  const ir::Program& program_;
  Term is_active_;
  RowAddresses addresses_;
  Windows windows_;
  std::map<size_t, Term> own_;  // The thread's first chunk, in each operand that has no window.
  std::map<ir::Value, Term> uniforms_;     // Packed.
  std::vector<const ir::Node*> arriving_;  // Loads whose windows are being filled.
};

}  // namespace nj::cuda
