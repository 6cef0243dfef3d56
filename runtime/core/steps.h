// Small questions about steps, which the checks, the compiler and the tools all ask.
#pragma once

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

inline std::string gradient_name(std::string_view name) {
  return "d" + std::string(name);
}

inline std::string scale_name(const step::Quant& quant) {
  return quant.to + "_scale";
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
