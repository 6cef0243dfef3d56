#include "compiler/targets/ascend/resident_sweeps.h"

#include <algorithm>
#include <utility>

namespace nj::ascend {
namespace {

using ir::Kind;
using ir::Shape;
using ir::Sweep;
using ir::Value;

bool loads_elements(const ir::Node& node) {
  return node.kind == Kind::load && node.shape == Shape::element;
}

// For each node, the first sweep that can evaluate it with no load earlier than it is now.
std::vector<size_t> earliest_sweeps(const ir::Program& program, const std::vector<Sweep>& sweeps) {
  std::vector<size_t> earliest(program.size());
  size_t last_load = 0;
  for (size_t index = 0; index < sweeps.size(); ++index) {
    for (const Value value : sweeps[index].before) {
      earliest[value] = index;
    }
    for (const Value value : sweeps[index].reductions) {
      earliest[value] = index + 1;
    }
    for (const Value value : sweeps[index].body) {
      if (loads_elements(program[value])) {
        earliest[value] = last_load = index;
      }
    }
  }
  for (Value value = 0; value < program.size(); ++value) {
    for (const Value arg : program[value].args) {
      earliest[value] = std::max(earliest[value], earliest[arg]);
    }
    if (program[value].kind == Kind::store) {
      earliest[value] = std::max(earliest[value], last_load);
    }
  }
  return earliest;
}

// Gives each sweep what its reductions and effects need, and no earlier sweep has. Groups' values
// are not kept.
void fill_bodies(const ir::Program& program, std::vector<Sweep>& sweeps) {
  std::vector<Sweep*> home(program.size());
  for (Sweep& sweep : sweeps) {
    sweep.restored = sweep.body = sweep.saved = {};
    std::vector<bool> needed(program.size());
    const auto need_args = [&](Value value) {
      for (const Value arg : program[value].args) {
        needed[arg] = true;
      }
    };
    std::ranges::for_each(sweep.reductions, need_args);
    std::ranges::for_each(sweep.effects, need_args);
    for (Value value = program.size(); value-- > 0;) {
      const Shape shape = program[value].shape;
      if (!needed[value] || (shape != Shape::element && shape != Shape::group)) {
        continue;
      }
      if (shape == Shape::element && home[value] != nullptr) {
        home[value]->saved.push_back(value);
      } else {
        home[value] = &sweep;
        sweep.body.push_back(value);
        need_args(value);
      }
    }
    std::ranges::reverse(sweep.body);
  }
}

}  // namespace

std::vector<Sweep> resident_sweeps(const ir::Program& program) {
  std::vector<Sweep> sweeps = ir::plan_sweeps(program, ir::crossing_values(program));
  const std::vector<size_t> earliest = earliest_sweeps(program, sweeps);
  for (const Value effect : std::exchange(sweeps.back().effects, {})) {
    sweeps[earliest[effect]].effects.push_back(effect);
  }
  fill_bodies(program, sweeps);
  return sweeps;
}

}  // namespace nj::ascend
