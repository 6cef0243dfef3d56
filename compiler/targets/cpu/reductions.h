// Writes a sweep that feeds row reductions. Its totals come in the order of the reductions: one for
// a sum or a maximum, and a sum and a sum of squares for the moments. Each is a vector that is yet
// to be folded, of floats for a sum and of magnitude_bits() for a maximum.
#pragma once

#include <functional>

#include "compiler/ir/sweeps.h"
#include "compiler/targets/cpu/emission.h"

namespace nj::cpu {

// Writes another row's stores to as many columns. They come after a stretch's loads, because a
// load that follows a non-temporal store to the same offset in another page can stall for as long
// as memory takes. They come before its values are staged, so the two rows can share that space.
using Companion = std::function<void(const Val& first_column, int64_t columns)>;

std::vector<mlir_text::Type> total_types(const Emission& emission, const ir::Sweep& sweep);

// Goes over the row, and returns the totals of the sweep's reductions.
Vals sum_row(Emission& emission, const Row& row, const ir::Sweep& sweep,
             const Companion& companion = {});

// The two parts of sum_row() for a very wide row: the totals of one slice, and all slices' in
// order.
Vals sum_slice(Emission& emission, const Row& row, const ir::Sweep& sweep, const Val& slice);
Vals add_slices(Emission& emission, const std::function<Vals(const Val& slice)>& totals_at,
                const std::vector<mlir_text::Type>& types);

// Goes over the row again after `sweep`, and returns the totals of `value - shift` and its square.
Vals sum_row_around(Emission& emission, const Row& row, const ir::Sweep& sweep, ir::Value value,
                    const Val& shift);

// After `sweep`, what `value` is at column 0.
Val first_element(Emission& emission, const Row& row, const ir::Sweep& sweep, ir::Value value);

// Folds the totals of `rows` rows, which lie end to end, into a lane for each.
Val fold_totals(mlir_text::Writer& writer, const Val& totals, int64_t rows);

}  // namespace nj::cpu
