// Writes a sweep's stores and column sums.
#pragma once

#include "compiler/ir/sweeps.h"
#include "compiler/targets/cpu/emission.h"

namespace nj::cpu {

// For one stretch, which has `columns` columns, from `first_column` on.
void write_effects(Emission& emission, const Row& row, const ir::Sweep& sweep,
                   const Val& first_column, int64_t columns);

// For each stretch of `columns`, or of the whole row.
void write_all_effects(Emission& emission, const Row& row, const ir::Sweep& sweep,
                       const std::optional<Columns>& columns = {});

}  // namespace nj::cpu
