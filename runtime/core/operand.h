// The operands of a kernel, as launchers and users know them.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "normjit/normjit.h"
#include "normjit/op.hpp"
#include "runtime/core/layout.h"

namespace nj {

// A slot of a launch. Any value below kMaxOperands is one.
using normjit::Operand;

inline constexpr size_t kMaxOperands = NORMJIT_MAX_OPERANDS;

// The names that have a slot of their own, in the order of those. The list never grows: a name that
// gained a slot would lose the one that released kernels gave it.
inline constexpr auto kFixedNames = std::to_array<std::string_view>(
    {"x", "residual", "pre_bias", "gate", "weight", "bias", "y", "sum", "mean", "rstd", "q",
     "q_scale", "dy", "dsum", "dx", "dweight", "dbias"});

constexpr size_t index_of(Operand slot) {
  return static_cast<size_t>(slot);
}

static_assert(kFixedNames.size() == index_of(Operand::dbias) + 1 &&
              index_of(Operand::dbias) == NORMJIT_DBIAS);

constexpr std::string_view fixed_name(Operand slot) {
  return kFixedNames.at(index_of(slot));
}

constexpr std::optional<Operand> fixed_slot(std::string_view name) {
  const auto* found = std::ranges::find(kFixedNames, name);
  if (found == kFixedNames.end()) {
    return std::nullopt;
  }
  return static_cast<Operand>(found - kFixedNames.begin());
}

// What an operand is to its op. Only data has a gradient, and has a say in the arithmetic type.
enum class Role : uint8_t {
  data,
  statistic,  // Of a norm or a quant. It has the arithmetic type by default.
  table,
  index,
  quantized,  // Its quant sets its type.
};

struct OperandSpec : OperandType {
  std::string name;
  Operand slot = Operand::x;
  Role role = Role::data;
  std::string indexed_by = {};
  // In an op with parts, the inner rows that it has; otherwise zero.
  int64_t inner = 0;

  // In an op with parts, whether it is the same for all inner rows. Parts can then share it.
  bool ignores_inner() const {
    return inner > 0 &&
           (layout == Layout::column || layout == Layout::outer || role == Role::index);
  }

  bool operator==(const OperandSpec&) const = default;
};

}  // namespace nj
