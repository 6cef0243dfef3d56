// Prints the arithmetic of a row program as MLIR, for any device. Nothing that it prints needs a
// library at run time.
//
// Every value is a vector. One that is the same for a whole row has a single lane, and is repeated
// where it meets a wider one.
#pragma once

#include <map>
#include <string>

#include "compiler/ir/program.h"
#include "compiler/targets/mlir/writer.h"
#include "runtime/core/json.h"

namespace nj::mlir_text {

// What the machine converts by itself, and what is known about the values.
struct Conversions {
  bool native_f16 = true;
  bool native_bf16 = false;
  // No NaN has a bit set in its lower half, so rounding one to bf16 as a number leaves it a NaN.
  bool nans_fit_bf16 = false;
};

// The element type that holds a (real) dtype in memory: an integer for those narrower than f32.
// An fp4 number has a byte to itself, until pack_nibbles().
std::string storage_element(DType dtype);

// Whether a narrow float has a code for NaN.
inline bool has_nan(DType dtype) {
  return format_of(dtype).bits >= 8;
}

// What power_of_two adds to a number's bits, so that they carry from that significand on.
int32_t carry_from(double significand);

class Expressions {
 public:
  Expressions(Writer& writer, DType arithmetic, Conversions conversions);

  const Conversions& conversions() const { return conversions_; }

  // A vector of the arithmetic type.
  Type type(int64_t lanes) const;

  // A constant, or an element-by-element operation from `add` to `power_of_two`.
  Val evaluate(const ir::Node& node, Vals args);

  // a * b + c, fused where the machine can.
  Val mul_add(const Val& a, const Val& b, const Val& c);

  // Between the arithmetic type and storage_element(dtype). Encoding rounds as a store does.
  Val decode(const Val& stored, DType dtype);
  Val encode(const Val& value, DType dtype);

  // Replaces each NaN with a quiet one that fits bf16.
  Val without_payload(const Val& value);

  // Puts each two integers of four bits in a byte, the first in its lower half.
  Val pack_nibbles(const Val& codes);

  // From one of f32 and f64 to either.
  Val convert(const Val& value, DType dtype);

  // From f64 to f32, such that a second rounding to a narrower type is the correct one.
  Val round_to_odd(const Val& value);

  // The functions that the printed text calls, to be placed in its module.
  std::string primitives() const;

 private:
  Val round(const Val& value, const ir::Node& node);
  // An f32 vector rounded to bf16: i32 lanes with the result in their upper halves.
  Val round_to_upper_half(const Val& value);
  Val power_of_two(const Val& value, double threshold);
  Val exp(const Val& value);
  Val encode_small_float(const Val& value, DType dtype);
  // Calls the primitive in `source`, instantiated for the argument's type.
  Val call(std::string_view name, std::string_view source, const Val& argument,
           std::string_view result_element, Json values = {});

  Writer& writer_;
  DType arithmetic_;
  Conversions conversions_;
  std::map<std::string, std::string> primitives_;
};

}  // namespace nj::mlir_text
