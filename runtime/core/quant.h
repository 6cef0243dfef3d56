// What the keys of a quant come to: its types, its groups and its operands.
#pragma once

#include <string>
#include <vector>

#include "runtime/core/op.h"

namespace nj {

// The type of its elements.
DType element_dtype(const Quant& quant);

// The columns that share a computed scale; zero unless it has groups.
int64_t group_of(const Quant& quant);

// Its own rule, or the default.
ScaleRule scale_rule_of(const Quant& quant);

inline bool is_mx(const Quant& quant) {
  return quant.format == QuantFormat::mxfp8 || quant.format == QuantFormat::mxfp4;
}

// Whether the caller supplies its scale.
inline bool is_static(const Quant& quant) {
  return !quant.format && (quant.scale == QuantScale::fixed || quant.scale == QuantScale::column);
}

// The names of the operands beside the one that holds the elements.
struct QuantNames {
  explicit QuantNames(const std::string& to)
      : scale(to + "_scale"),
        global(to + "_global"),
        cap(to + "_scale_ub"),
        smooth(to + "_smooth"),
        offset(to + "_offset") {}

  std::string scale;
  std::string global;
  std::string cap;
  std::string smooth;
  std::string offset;
};

// The elements first. Those whose role is `quantized` have their types.
std::vector<OperandSpec> quant_operands(const step::Quant& step, int64_t hidden);

}  // namespace nj
