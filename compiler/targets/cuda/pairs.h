// The nodes that depend on how columns are paired. Their row lies in the registers of one warp, and
// no chunk holds both columns that are paired and columns that are not.
#pragma once

#include "compiler/targets/cuda/addresses.h"
#include "compiler/targets/cuda/chunks.h"

namespace nj::cuda {

// For one of this thread's chunks, by its number. `chunk_at` gives the argument in any of them.
Term turn(const KernelState& kernel, const ir::Pairing& pairing, int64_t number,
          const std::function<Term(int64_t)>& chunk_at);

// The earlier chunk of the same thread that has the same entries, if there is one.
std::optional<int64_t> twin_of(const Schedule& schedule, const ir::Pairing& pairing,
                               int64_t number);

// A lookup's entries for the chunk at a column, as they lie in the table. Where neighbours share
// each of them, the second gives a real for every column.
Term load_entries(const KernelState& kernel, const ir::Node& lookup, const Address& table_row,
                  const Term& column, const Term& is_wanted);
Term spread_entries(const KernelState& kernel, const Term& entries);

}  // namespace nj::cuda
