#include "compiler/ir/sweeps.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <set>

namespace nj::ir {
namespace {

// For each node, how many sweeps must end before it has a value.
std::vector<size_t> levels_of(const Program& program, const std::function<bool(Value)>& is_kept) {
  std::vector<size_t> levels(program.size());
  for (Value value = 0; value < program.size(); ++value) {
    for (const Value arg : program[value].args) {
      const bool waits = program[arg].shape == Shape::group && is_kept(arg) &&
                         program[value].shape == Shape::element;
      levels[value] = std::max(levels[value], levels[arg] + (waits ? 1 : 0));
    }
    if (is_row_reduction(program[value])) {
      ++levels[value];
    }
  }
  return levels;
}

// Fills in `body` and `restored` with what is `needed`, and what the reductions and effects need.
void gather_body(const Program& program, const std::function<bool(Value)>& is_available,
                 std::vector<bool> needed, Sweep& sweep) {
  const auto need_args = [&](Value value) {
    for (const Value arg : program[value].args) {
      needed[arg] = true;
    }
  };
  std::ranges::for_each(sweep.reductions, need_args);
  std::ranges::for_each(sweep.effects, need_args);
  for (Value value = program.size(); value-- > 0;) {
    if (!needed[value] || is_uniform(program[value])) {
      continue;
    }
    if (is_available(value)) {
      sweep.restored.push_back(value);
    } else {
      sweep.body.push_back(value);
      need_args(value);
    }
  }
  std::ranges::reverse(sweep.restored);
  std::ranges::reverse(sweep.body);
}

std::vector<Sweep> plan(const Program& program, const std::function<bool(Value)>& is_kept) {
  const std::vector<size_t> levels = levels_of(program, is_kept);
  std::vector<Sweep> sweeps(std::ranges::max(levels) + 1);
  for (Value value = 0; value < program.size(); ++value) {
    const Node& node = program[value];
    if (is_row_reduction(node)) {
      sweeps[levels[value] - 1].reductions.push_back(value);
    } else if (is_uniform(node)) {
      sweeps[levels[value]].before.push_back(value);
    } else if (is_effect(node)) {
      sweeps.back().effects.push_back(value);
    }
  }

  std::vector<bool> available(program.size());
  for (size_t level = 0; level < sweeps.size(); ++level) {
    Sweep& sweep = sweeps[level];
    std::vector<bool> due(program.size());
    for (Value value = 0; value < program.size(); ++value) {
      due[value] = program[value].shape == Shape::group && is_kept(value) && levels[value] == level;
    }
    gather_body(program, [&](Value value) -> bool { return available[value]; }, due, sweep);
    for (const Value value : sweep.body) {
      if (is_kept(value)) {
        available[value] = true;
        sweep.saved.push_back(value);
      }
    }
  }
  return sweeps;
}

}  // namespace

std::vector<Value> group_results(const Program& program) {
  std::set<Value> results;
  for (const Node& node : program.nodes) {
    for (const Value arg : node.args) {
      if (program[arg].shape == Shape::group && (node.shape != Shape::group || is_effect(node))) {
        results.insert(arg);
      }
    }
  }
  return {results.begin(), results.end()};
}

std::vector<Value> crossing_values(const Program& program, const std::vector<Value>& kept_groups) {
  std::vector<Value> crossing;
  const auto can_be_kept = [&](Value value) {
    return program[value].shape == Shape::element || std::ranges::count(kept_groups, value) > 0;
  };
  for (const Sweep& sweep : plan(program, can_be_kept)) {
    std::ranges::copy_if(sweep.restored, std::back_inserter(crossing),
                         [&](Value value) { return program[value].shape == Shape::element; });
  }
  std::ranges::sort(crossing);
  crossing.erase(std::unique(crossing.begin(), crossing.end()), crossing.end());
  return crossing;
}

std::vector<Sweep> plan_sweeps(const Program& program, const std::vector<Value>& kept) {
  return plan(program, [&](Value value) { return std::ranges::count(kept, value) > 0; });
}

}  // namespace nj::ir
