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

class RowAddresses {
 public:
  // `row` is its number among all the launch's. This touches no memory.
  explicit RowAddresses(const Term& row);

  // Starts reading the row's indices, and then waits for them. Indexed operands need both.
  void load_indices(const Term& is_active);
  void follow_indices();

  // Column 0 of the row. A table has one for each plane of its index.
  Address start(size_t operand, int plane = 0);
  // Where a store puts its value for the chunk or the group at a column.
  Term target(const ir::Node& store, const Term& column);

  // Zeros what this row has of an arranged output's padding. The row may lie past the launch's.
  void clear_padding(size_t operand, const Term& lane, int64_t threads);

 private:
  Term extent_field(size_t operand, size_t offset) const;
  Term strided(size_t operand) const;
  Term arranged(size_t operand) const;
  Term scale_at(size_t operand, const Term& group);
  void follow_index(size_t operand, int plane);

  Writer& writer_;
  const ir::Program& program_;
  Term row_;
  Term outer_;
  Term inner_;
  std::map<std::pair<size_t, int>, Address> starts_;
  std::map<std::pair<size_t, int>, Term> indices_;  // As they were loaded.
};

}  // namespace nj::cuda
