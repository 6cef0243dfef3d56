// The op description. Its struct and its keys are those of the public headers; docs/ops.md and
// docs/steps.md give their meaning.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "normjit/op.hpp"
#include "runtime/core/json.h"
#include "runtime/core/operand.h"

namespace nj {

using normjit::Activation;
using normjit::Gate;
using normjit::Gradients;
using normjit::Norm;
using normjit::OffsetRounding;
using normjit::Op;
using normjit::Pairs;
using normjit::Part;
using normjit::Per;
using normjit::Quant;
using normjit::QuantFormat;
using normjit::QuantScale;
using normjit::Rounding;
using normjit::ScaleLayout;
using normjit::ScaleRule;
using normjit::Scaling;
using normjit::SectionOrder;
using normjit::Stats;
using normjit::Step;
using normjit::SumRounding;
namespace step = normjit::step;

inline constexpr int64_t kMaxHidden = int64_t{1} << 24;
inline constexpr size_t kMaxSteps = 32;
inline constexpr size_t kMaxNorms = 4;
inline constexpr size_t kMaxParts = 4;
// Of a chain that rotates: a thread, or a warp, must hold the whole row.
inline constexpr int64_t kMaxRopeHidden = 1024;
inline constexpr size_t kMaxNameLength = 64;

// Reads and validates a description.
Op parse_op(const Json& description);
Op parse_op_text(std::string_view text);

// Rejects options that are out of range or do not go together.
void validate(const Op& op);

// The canonical description: one spelling and one order of keys, with defaults left out.
Json to_json(const Op& op);

// The canonical description without any eps or any part's inner, which are kernel arguments. Ops
// that agree in it share their compiled code.
Json to_code_json(const Op& op);

// The type of an operand, and the type that it would have without its own override. A short form
// also has "n": the type that `before_weight` rounds the normalized value to.
DType dtype_of(const Op& op, std::string_view name);
DType default_dtype_of(const Op& op, std::string_view name);

// The elements of x that each of a launch's rows stands for: hidden, or those of all the parts.
int64_t row_elements(const Op& op);

// f64 if any data is f64 or c128, else f32.
DType arithmetic_dtype(const Op& op);

// The operands of a launch: the inputs, then the outputs.
std::vector<OperandSpec> operands_of(const Op& op);

}  // namespace nj
