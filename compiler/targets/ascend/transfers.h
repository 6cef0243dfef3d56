// The calls that move a program's operands into tiles, and out of them.
#pragma once

#include "compiler/targets/ascend/plan_builder.h"

namespace nj::ascend {

class Transfers {
 public:
  Transfers(const ir::Program& program, Memory memory, Residence residence, PlanBuilder& builder)
      : program_(program), memory_(memory), residence_(residence), b_(builder) {}

  Temporary load(const ir::Node& node);
  void store(const ir::Node& node, Temporary a);
  // Also gives `a` as it was stored.
  Temporary round_and_store(const ir::Node& node, Temporary a);
  void sum_columns(const ir::Node& node, Temporary a);

  // A call that moves the columns of the node's operand. `rest` follows its place and its queue.
  Call call(const std::string& callee, const ir::Node& node, const std::string& rest) const;

 private:
  Temporary to_int8_range(Temporary a);
  std::string place_of(const ir::Node& node) const;

  const ir::Program& program_;
  Memory memory_;
  Residence residence_;
  PlanBuilder& b_;
};

}  // namespace nj::ascend
