// Cuts a row program at its row reductions into sweeps over the row.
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
  // Nodes to evaluate at each column, groups' values among them.
  std::vector<Value> body;
  // The part of `body` that is kept for a later sweep.
  std::vector<Value> saved;
  // Row reductions that this sweep feeds. The last sweep has none, nor need one that saves groups.
  std::vector<Value> reductions;
  // Stores and column sums. Only the last sweep has any, and it may have none and no body.
  std::vector<Value> effects;
};

// The groups' values that anything but another group's value takes.
std::vector<Value> group_results(const Program& program);

// The fewest values to keep, beside `kept_groups`, so that no later sweep loads or computes
// anything a second time. What is made of shared operands alone is not among them.
std::vector<Value> crossing_values(const Program& program,
                                   const std::vector<Value>& kept_groups = {});

// The values in `kept`, some or all of crossing_values(), are evaluated once. A later sweep that
// needs any other value evaluates it again. `kept` may also have all of group_results(). Those then
// end a sweep, as row reductions do.
std::vector<Sweep> plan_sweeps(const Program& program, const std::vector<Value>& kept);

}  // namespace nj::ir
