// Cuts a row program at its row reductions into sweeps: passes over the row.
//
// Every store of a non-uniform value is in the last sweep, after all of that sweep's loads. So a
// sweep may always load an input again, even when an output is written in its place.
#pragma once

#include <vector>

#include "compiler/ir/program.h"

namespace nj::ir {

// Each list is in program order.
struct Sweep {
  // Uniform nodes to evaluate first, stores of row values among them. They stay available.
  std::vector<Value> before;
  // Kept values that this sweep takes from an earlier one.
  std::vector<Value> restored;
  // Nodes to evaluate at each column, group maxima among them.
  std::vector<Value> body;
  // The part of `body` that is kept for a later sweep.
  std::vector<Value> saved;
  // Row reductions that this sweep feeds. The last sweep has none.
  std::vector<Value> reductions;
  // Stores and column sums. Only the last sweep has any, and it may have none and no body.
  std::vector<Value> effects;
};

// The fewest values to keep so that no later sweep loads or computes anything a second time. What
// is made of shared operands alone is not among them.
std::vector<Value> crossing_values(const Program& program);

// The most of those that wait for a later sweep at one time.
int64_t most_live_values(const Program& program);

// The values in `kept`, some or all of crossing_values(), are evaluated once. A later sweep that
// needs any other value evaluates it again.
std::vector<Sweep> plan_sweeps(const Program& program, const std::vector<Value>& kept);

}  // namespace nj::ir
