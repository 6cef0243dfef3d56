// All that the compiler sees of an op: its steps, and the operands that they name.
#pragma once

#include <algorithm>

#include "runtime/core/error.h"
#include "runtime/core/op_operands.h"
#include "runtime/core/short_form.h"
#include "runtime/core/steps.h"

namespace nj::ops {

struct Chain {
  explicit Chain(const Op& op)
      : hidden(op.hidden),
        arithmetic(arithmetic_dtype(op)),
        steps(steps_of(op)),
        operands(operands_of(op)) {}

  const OperandSpec& operand(std::string_view name) const { return operands[index_of(name)]; }

  // Its position among the operands.
  size_t index_of(std::string_view name) const {
    const OperandSpec* spec = find_operand(operands, name);
    if (spec == nullptr) {
      fail(NORMJIT_INTERNAL_ERROR, "the launch has no operand {}", name);
    }
    return static_cast<size_t>(spec - operands.data());
  }

  // Whether the launch is given it. Backward may be given what a step stored in forward.
  bool reads(std::string_view name) const {
    const OperandSpec* spec = find_operand(operands, name);
    return spec != nullptr && !spec->is_output;
  }

  // Which of the kernel's eps arguments belongs to the norm at a position.
  int eps_index(size_t position) const {
    const auto is_norm = [](const Step& step) { return std::holds_alternative<step::Norm>(step); };
    return static_cast<int>(std::ranges::count_if(std::span(steps).first(position), is_norm));
  }

  // The columns that a norm takes its statistics from.
  int64_t columns_of(const step::Norm& norm) const { return norm.over == 0 ? hidden : norm.over; }

  int64_t hidden;
  DType arithmetic;
  std::vector<Step> steps;
  std::vector<OperandSpec> operands;
};

}  // namespace nj::ops
