// Where one row lies in each operand.
#pragma once

#include <map>

#include "compiler/targets/cuda/writer.h"

namespace nj::cuda {

// A pointer, and whether the row is there at all.
struct Address {
  Term pointer;
  Term exists;
};

// What a launch may have if its rows are counted in 32 bits, with room for a worker's next round.
inline constexpr int64_t kMaxIndexRows = 2'000'000'000;

// The type of a row's number. That is an index, where more rows would not fit in any GPU's memory.
Type row_type(const ir::Program& program);
// An index or an offset, in that type; and as an offset.
Term as_row(const Term& number);
Term as_offset(const Term& number);

// The elements from the start of an operand's row to a load's or a store's value for a column. In
// an operand of blocks they are bytes, and the node's field begins `node.offset` later.
Term elements_before(const ir::Node& node, const Term& column);

// The pointer through which a store reaches its field. Nothing can be added to it.
Term typed_for(const ir::Node& store, Term pointer);

class RowAddresses {
 public:
  // `row` is its number among all the launch's, of row_type(). This touches no memory.
  explicit RowAddresses(const Term& row);

  // Starts reading the row's indices, and then waits for them. Indexed operands need both.
  void load_indices(const Term& is_active);
  void follow_indices();

  // Column 0 of the row. A table has one for each plane of its index.
  Address start(size_t operand, int plane = 0);
  Term exists(size_t operand) const;
  // So many elements further on, as a pointer to which constants are cheap to add.
  Term within(size_t operand, const Term& elements);
  // Where a store puts its value for the group at a column, plus a whole number of groups or
  // blocks.
  Term group_target(const ir::Node& store, const Term& column, int64_t offset);

  // Zeros what this row has of an arranged output's padding. The row may lie past the launch's.
  void clear_padding(size_t operand, const Term& lane, int64_t threads);

 private:
  Term extent_field(size_t operand, size_t offset) const;
  Term strided(size_t operand, const Term& elements) const;
  Term arranged(size_t operand) const;
  // From the first scale of a run.
  Term scale_at(size_t operand, const Term& pointer, const Term& group) const;
  void follow_index(size_t operand, int plane);

  Writer& writer_;
  const ir::Program& program_;
  Term row_;
  // Offsets.
  Term outer_;
  Term inner_;
  std::map<std::pair<size_t, int>, Address> starts_;
  std::map<std::pair<size_t, int>, Term> indices_;  // As they were loaded.
};

}  // namespace nj::cuda
