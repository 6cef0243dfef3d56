// The nodes that depend on how columns are paired. Their row lies in the registers of one warp, and
// no chunk holds both columns that are paired and columns that are not.
#pragma once

#include "compiler/targets/cuda/row.h"

namespace nj::cuda {

// For one of this thread's chunks, by its number. `chunk_at` gives the argument in any of them.
Term turn(const KernelState& kernel, const ir::Pairing& pairing, int64_t number,
          const std::function<Term(int64_t)>& chunk_at);

// A lookup's entries for the chunk at a column, as they lie in the table; and then as reals.
Term load_entries(const KernelState& kernel, const ir::Node& lookup, const Address& table_row,
                  const Term& column, const Term& is_wanted);
Term spread_entries(const KernelState& kernel, const Term& entries);

}  // namespace nj::cuda
