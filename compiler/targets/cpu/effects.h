// Writes a sweep's stores and column sums, for one stretch of a row.
#pragma once

#include "compiler/ir/sweeps.h"
#include "compiler/targets/cpu/emission.h"

namespace nj::cpu {

// The stretch has `columns` columns, from `first_column` on.
void write_effects(Emission& emission, const Row& row, const ir::Sweep& sweep,
                   const Val& first_column, int64_t columns);

}  // namespace nj::cpu
