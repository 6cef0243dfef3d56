// The nodes that depend on how columns are paired. Their row is one stretch, so every lane's column
// is known here, and a pair's other column is a shuffle away.
#pragma once

#include "compiler/targets/cpu/emission.h"

namespace nj::cpu {

// `chunk_at` gives the argument in any of the row's chunks, by its number.
Val turn(Emission& emission, const ir::Pairing& pairing, const Chunk& chunk,
         const std::function<Val(size_t)>& chunk_at);

Val look_up(Emission& emission, const ir::Node& lookup, const Val& table_row, const Chunk& chunk);

}  // namespace nj::cpu
