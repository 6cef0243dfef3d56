// Writes the calls of a plan, section by section.
#pragma once

#include "compiler/targets/ascend/plan.h"

namespace nj::ascend {

// How many of a value there are.
struct Count {
  ir::Shape shape;
  int64_t group = 0;
};

inline constexpr Count kElements{.shape = ir::Shape::element};

Count count_of(const ir::Node& node);
bool has_columns(ir::Shape shape);
Storage storage_of(Count count);

// These give text of generated code.

// The variable that holds the extent of so many values.
std::string extent_of(Count count);
// The column that a sweep's tiles start at.
std::string first_column(Residence residence);
std::string literal(double value);
// A primitive with the operation of this kind of node as its template argument.
std::string generic(std::string_view callee, ir::Kind kind);

class PlanBuilder {
 public:
  PlanBuilder();

  // Later calls go to the setup or the weights.
  void enter(Section::Kind kind);
  // Later calls go to a new section of values or a new sweep.
  void open(Section::Kind kind);
  bool is_in_sweep() const;

  Temporary temporary(Storage storage);
  void keep_as_line(Temporary temporary);

  void add(Call call);
  // To the latest section of that kind.
  void add_to(Section::Kind kind, Call call);
  // Adds a call that has a result, and returns that.
  Temporary emit(Storage storage, Call call);
  // The result of a call without inputs, which the core makes as it starts.
  Temporary once(Storage storage, Call call);

  Temporary unary(std::string_view callee, Count count, Temporary a,
                  const std::string& scalar = "");
  Temporary combine(ir::Kind kind, Count count, std::vector<Temporary> inputs);

  Plan take() &&;

 private:
  size_t latest(Section::Kind kind) const;

  Plan plan_;
  size_t current_ = 0;
};

}  // namespace nj::ascend
