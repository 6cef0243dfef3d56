#include "compiler/targets/cpu/pairs.h"

#include <algorithm>
#include <set>

namespace nj::cpu {

Val turn(Emission& emission, const ir::Pairing& pairing, const Chunk& chunk,
         const std::function<Val(size_t)>& chunk_at) {
  mlir_text::Writer& writer = emission.writer;
  const int64_t lanes = emission.schedule.chunk_lanes;
  const auto column_in = [&](int64_t lane) {
    return chunk.offset + emission.chunks.column_of(lane);
  };
  const auto partner_of = [&](int64_t lane) {
    return column_in(lane) < pairing.width ? pairing.partner(column_in(lane)) : column_in(lane);
  };
  std::set<int64_t> sources;
  for (int64_t lane = 0; lane < lanes; ++lane) {
    sources.insert(partner_of(lane) / lanes);
  }
  Val partners = writer.constant(emission.expressions.type(lanes), 0);
  for (const int64_t source : sources) {
    const auto take = [&](int64_t lane) {
      const int64_t partner = partner_of(lane);
      return partner / lanes == source ? lanes + emission.chunks.lane_of(partner % lanes) : lane;
    };
    partners =
        writer.shuffle(partners, chunk_at(static_cast<size_t>(source)), lanes_from(lanes, take));
  }
  const auto negate_first = [&](int64_t lane) {
    return pairing.is_first(column_in(lane)) ? lanes + lane : lane;
  };
  return writer.shuffle(partners, writer.apply("arith.negf", {partners}),
                        lanes_from(lanes, negate_first));
}

// A run is neighbouring columns whose entries are neighbours too. Each takes one load.
Val look_up(Emission& emission, const ir::Node& lookup, const Val& table_row, const Chunk& chunk) {
  mlir_text::Writer& writer = emission.writer;
  const ir::Pairing& pairing = lookup.pairing;
  const int64_t lanes = emission.schedule.chunk_lanes;
  const int64_t size = size_of(lookup.dtype);
  const int64_t count = std::min(lanes, pairing.width - chunk.offset);
  const auto entry_of = [&](int64_t column) {
    return (lookup.part * pairing.width / 2) + pairing.pair(chunk.offset + column);
  };
  Val stored = writer.constant({mlir_text::storage_element(lookup.dtype), lanes}, 0);
  for (int64_t begin = 0, end = 0; begin < count; begin = end) {
    for (end = begin + 1; end < count && entry_of(end) >= entry_of(end - 1);) {
      ++end;
    }
    const int64_t first = entry_of(begin);
    const int64_t entries = entry_of(end - 1) - first + 1;
    const Val run =
        writer.load(writer.advance(table_row, first * size), stored.type.with_lanes(entries), size);
    const Val placed = writer.shuffle(run, run, lanes_from(lanes, [&](int64_t column) {
                                        return entry_of(std::clamp(column, begin, end - 1)) - first;
                                      }));
    stored = writer.shuffle(stored, placed, lanes_from(lanes, [&](int64_t column) {
                              return column >= begin ? lanes + column : column;
                            }));
  }
  return emission.chunks.decode(stored, lookup.dtype);
}

}  // namespace nj::cpu
