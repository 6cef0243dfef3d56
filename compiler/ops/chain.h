// All that the compiler sees of an op: the steps of one chain, and the op's operands.
#pragma once

#include <algorithm>

#include "runtime/core/error.h"
#include "runtime/core/op_operands.h"
#include "runtime/core/short_form.h"
#include "runtime/core/steps.h"

namespace nj::ops {

struct Chain {
  // `part` is the position among chains_of(op).
  Chain(const Op& op, size_t part) : arithmetic(arithmetic_dtype(op)), operands(operands_of(op)) {
    const std::vector<Part> chains = chains_of(op);
    from = chains.at(part).from;
    hidden = chains[part].hidden;
    steps = chains[part].steps;
    for (size_t earlier = 0; earlier < part; ++earlier) {
      earlier_norms += static_cast<int>(epsilons_of(chains[earlier].steps).size());
    }
  }

  // The operands as a row program has them.
  std::vector<OperandType> operand_types() const {
    std::vector<OperandType> types;
    for (const OperandSpec& spec : operands) {
      types.push_back(spec);
      types.back().index = spec.indexed_by.empty() ? 0 : index_of(spec.indexed_by);
    }
    return types;
  }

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
    return earlier_norms +
           static_cast<int>(std::ranges::count_if(std::span(steps).first(position), is_norm));
  }

  // The columns that a norm takes its statistics from.
  int64_t columns_of(const step::Norm& norm) const { return norm.over == 0 ? hidden : norm.over; }

  std::string from;
  int64_t hidden = 0;
  int earlier_norms = 0;  // In the parts before this one.
  DType arithmetic;
  std::vector<Step> steps;
  std::vector<OperandSpec> operands;
};

}  // namespace nj::ops
