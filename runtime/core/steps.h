// Small questions about steps, which the checks, the compiler and the tools all ask.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "runtime/core/op.h"

namespace nj {

// For std::visit: one function for each kind of step, so that a new kind cannot be overlooked.
template <typename... Functions>
struct Cases : Functions... {
  using Functions::operator()...;
};

template <typename... Functions>
Cases(Functions...) -> Cases<Functions...>;

// The name of the input that an add or a mul takes; null for a number, and for any other step.
inline const std::string* input_of(const Step& step) {
  if (const auto* add = std::get_if<step::Add>(&step)) {
    return std::get_if<std::string>(&add->operand);
  }
  const auto* mul = std::get_if<step::Mul>(&step);
  return mul == nullptr ? nullptr : std::get_if<std::string>(&mul->operand);
}

// Whether a chain starts from this input, or adds or multiplies by it.
inline bool reads(const Part& chain, std::string_view name) {
  return chain.from == name || std::ranges::any_of(chain.steps, [&](const Step& step) {
           return input_of(step) != nullptr && *input_of(step) == name;
         });
}

inline std::string gradient_name(std::string_view name) {
  return "d" + std::string(name);
}

// The name of the integer input that places a step's output; null if there is none.
inline const std::string* index_of(const Step& step) {
  if (const auto* store = std::get_if<step::Store>(&step)) {
    return store->at ? &*store->at : nullptr;
  }
  const auto* quant = std::get_if<step::Quant>(&step);
  return quant != nullptr && quant->at ? &*quant->at : nullptr;
}

// The operands of a rope.
inline constexpr const char* kTableName = "cos_sin";
inline constexpr const char* kPositionsName = "positions";
inline constexpr int64_t kRopeSections = 3;

inline int64_t rotary_width(const step::Rope& rope, int64_t hidden) {
  return rope.width == 0 ? hidden : rope.width;
}

// The eps of each norm, in order.
inline std::vector<double> epsilons_of(const std::vector<Step>& steps) {
  std::vector<double> epsilons;
  for (const Step& step : steps) {
    if (const auto* norm = std::get_if<step::Norm>(&step)) {
      epsilons.push_back(norm->eps);
    }
  }
  return epsilons;
}

}  // namespace nj
