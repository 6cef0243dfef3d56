// The op description. docs/ops.md gives the meaning of each option.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "runtime/core/json.h"
#include "runtime/core/operand.h"

namespace nj {

enum class Norm : uint8_t { rms, layer, l2 };
enum class Gate : uint8_t { none, before, after };
enum class Rounding : uint8_t { once, before_weight };
enum class SumRounding : uint8_t { stored, exact, input };
enum class OffsetRounding : uint8_t { exact, stored };
enum class Stats : uint8_t { none, output, input, partial };
enum class QuantScale : uint8_t { fixed, row, group };  // `fixed` is spelled "static" in JSON.

struct Quant {
  DType dtype = DType::f8e4m3;
  QuantScale scale = QuantScale::row;
  int64_t group = 128;
  bool keep_y = false;

  bool operator==(const Quant&) const = default;
};

struct Gradients {
  bool x = false;
  bool weight = false;
  bool bias = false;

  bool any() const { return x || weight || bias; }

  bool operator==(const Gradients&) const = default;
};

inline constexpr int64_t kMaxHidden = int64_t{1} << 24;

struct Op {
  Norm norm = Norm::rms;
  int64_t hidden = 0;
  DType dtype = DType::f32;
  std::array<std::optional<DType>, kOperandCount> dtypes = {};  // Overrides, by index_of(operand).
  std::optional<DType> n_dtype = {};                            // "n" among the overrides.
  double eps = 1e-5;
  bool weight = true;
  bool bias = false;
  bool residual = false;
  bool pre_bias = false;
  double x_scale = 1;
  double weight_offset = 0;
  Gate gate = Gate::none;
  Rounding rounding = Rounding::once;
  SumRounding sum_rounding = SumRounding::stored;
  OffsetRounding offset_rounding = OffsetRounding::exact;
  Stats stats = Stats::none;
  std::optional<Quant> quant = {};
  Gradients backward = {};

  bool operator==(const Op&) const = default;
};

// Reads and validates a description.
Op parse_op(const Json& description);
Op parse_op_text(std::string_view text);

// Rejects options that are out of range or do not go together.
void validate(const Op& op);

// The canonical description: one spelling and one order of keys, with defaults left out.
Json to_json(const Op& op);

// The canonical description without eps, which is a kernel argument. Ops that agree in it share
// their compiled code.
Json to_code_json(const Op& op);

// The type of an operand, and the type that it would have without its own override.
DType dtype_of(const Op& op, Operand operand);
DType default_dtype_of(const Op& op, Operand operand);

// The type that `before_weight` rounds the normalized value to.
DType normalized_dtype(const Op& op);

// f64 if any data is f64 or c128, else f32.
DType arithmetic_dtype(const Op& op);

// The operands of a launch: the inputs, then the outputs.
std::vector<OperandSpec> operands_of(const Op& op);

}  // namespace nj
