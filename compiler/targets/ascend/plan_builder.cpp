#include "compiler/targets/ascend/plan_builder.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

namespace nj::ascend {

using ir::Kind;
using ir::Shape;

Count count_of(const ir::Node& node) {
  return {.shape = node.shape, .group = node.group};
}

bool has_columns(Shape shape) {
  return shape == Shape::column || shape == Shape::element;
}

Storage storage_of(Count count) {
  return has_columns(count.shape) ? Storage::tile : Storage::values;
}

std::string extent_of(Count count) {
  if (has_columns(count.shape)) {
    return "part";
  }
  return count.shape == Shape::group ? fmt::format("groups{}", count.group) : "rows";
}

std::string first_column(Residence residence) {
  return residence == Residence::whole ? "0" : "column";
}

std::string literal(double value) {
  return fmt::format("{:#}f", static_cast<float>(value));
}

std::string generic(std::string_view callee, Kind kind) {
  static const std::map<Kind, std::string_view> kFunctors{
      {Kind::add, "Plus"},   {Kind::sum, "Plus"},      {Kind::sub, "Minus"},
      {Kind::mul, "Times"},  {Kind::div, "Over"},      {Kind::quick_div, "Over"},
      {Kind::max, "Larger"}, {Kind::max_abs, "Larger"}};
  return fmt::format("{}<{}>", callee, kFunctors.at(kind));
}

PlanBuilder::PlanBuilder() {
  using enum Section::Kind;
  plan_.sections = {{setup}, {clear}, {weights}, {save}};
}

size_t PlanBuilder::latest(Section::Kind kind) const {
  size_t index = plan_.sections.size() - 1;
  while (plan_.sections.at(index).kind != kind) {
    --index;
  }
  return index;
}

void PlanBuilder::enter(Section::Kind kind) {
  current_ = latest(kind);
}

void PlanBuilder::open(Section::Kind kind) {
  current_ = plan_.sections.size() - 1;
  plan_.sections.insert(plan_.sections.end() - 1, {kind});
}

bool PlanBuilder::is_in_sweep() const {
  return plan_.sections[current_].kind == Section::Kind::sweep;
}

Temporary PlanBuilder::temporary(Storage storage) {
  plan_.temporaries.push_back(storage);
  return plan_.temporaries.size() - 1;
}

void PlanBuilder::keep_as_line(Temporary temporary) {
  plan_.temporaries[temporary] = Storage::line;
}

void PlanBuilder::add(Call call) {
  plan_.sections[current_].calls.push_back(std::move(call));
}

void PlanBuilder::add_to(Section::Kind kind, Call call) {
  plan_.sections[latest(kind)].calls.push_back(std::move(call));
}

Temporary PlanBuilder::emit(Storage storage, Call call) {
  const Temporary result = temporary(storage);
  call.result = result;
  add(std::move(call));
  return result;
}

Temporary PlanBuilder::once(Storage storage, Call call) {
  for (const Call& other : plan_.sections[latest(Section::Kind::setup)].calls) {
    if (other.result && other.callee == call.callee && other.rest == call.rest) {
      return *other.result;
    }
  }
  const Temporary result = temporary(storage);
  call.result = result;
  add_to(Section::Kind::setup, std::move(call));
  return result;
}

Temporary PlanBuilder::unary(std::string_view callee, Count count, Temporary a,
                             const std::string& scalar) {
  return emit(storage_of(count),
              {.callee = std::string(callee),
               .inputs = {a},
               .rest = (scalar.empty() ? "" : scalar + ", ") + extent_of(count)});
}

Temporary PlanBuilder::combine(Kind kind, Count count, std::vector<Temporary> inputs) {
  return emit(
      storage_of(count),
      {.callee = generic("combine", kind), .inputs = std::move(inputs), .rest = extent_of(count)});
}

Plan PlanBuilder::take() && {
  std::erase_if(plan_.sections, [](const Section& section) { return section.calls.empty(); });
  return std::move(plan_);
}

}  // namespace nj::ascend
