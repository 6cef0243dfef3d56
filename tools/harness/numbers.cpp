#include "tools/harness/numbers.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "runtime/core/error.h"

namespace nj {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Definition {
  int mantissa_bits;
  int min_exponent;  // Of a normal number.
  double largest;
};

Definition definition_of(DType dtype) {
  switch (dtype) {
    case DType::f16:
      return {.mantissa_bits = 10, .min_exponent = -14, .largest = 65504};
    case DType::bf16:
      return {.mantissa_bits = 7, .min_exponent = -126, .largest = 0x1.FEp127};
    case DType::f8e4m3:
      return {.mantissa_bits = 3, .min_exponent = -6, .largest = 448};
    case DType::f8e5m2:
      return {.mantissa_bits = 2, .min_exponent = -14, .largest = 57344};
    case DType::f4e2m1:
      return {.mantissa_bits = 1, .min_exponent = 0, .largest = 6};
    case DType::f32:
      return {.mantissa_bits = 23, .min_exponent = -126, .largest = 0x1.FFFFFEp127};
    case DType::f64:
      return {.mantissa_bits = 52, .min_exponent = -970, .largest = kInfinity};
    case DType::c64:
    case DType::c128:
    case DType::i8:
    case DType::e8m0:
    case DType::u8:
    case DType::i16:
    case DType::i32:
    case DType::i64:
      break;
  }
  fail(NORMJIT_INTERNAL_ERROR, "{} is not a real floating type", name_of(dtype));
}

double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52U);
}

int exponent_of(const Definition& type, double value) {
  const auto biased = static_cast<int>((std::bit_cast<uint64_t>(value) >> 52U) & 0x7FFU);
  return std::max(biased - 1023, type.min_exponent);
}

// The codes of a narrow float count up through its non-negative values, then infinity if it has
// one.
int code_of(const Definition& type, double magnitude) {
  const int exponent = exponent_of(type, magnitude);
  const double steps = magnitude * power_of_two(type.mantissa_bits - exponent);
  return ((exponent - type.min_exponent) << type.mantissa_bits) + static_cast<int>(steps);
}

double decode_narrow(DType dtype, int bits) {
  const Definition type = definition_of(dtype);
  const int sign_bit = dtype == DType::f4e2m1 ? 8 : 1 << ((8 * size_of(dtype)) - 1);
  const int code = bits & (sign_bit - 1);
  const int beyond = code - code_of(type, type.largest);
  const int binade = std::max((code >> type.mantissa_bits) - 1, 0);
  double magnitude = (code - (binade << type.mantissa_bits)) *
                     power_of_two(type.min_exponent + binade - type.mantissa_bits);
  if (beyond > 0) {
    magnitude = beyond == 1 && dtype != DType::f8e4m3 ? kInfinity : std::nan("");
  }
  return (bits & sign_bit) != 0 ? -magnitude : magnitude;
}

int encode_narrow(DType dtype, double rounded) {
  const Definition type = definition_of(dtype);
  const int sign_bit = 1 << ((8 * size_of(dtype)) - 1);
  if (std::isnan(rounded)) {
    return sign_bit - 1;
  }
  const int code =
      std::isinf(rounded) ? code_of(type, type.largest) + 1 : code_of(type, std::abs(rounded));
  return std::signbit(rounded) ? code | sign_bit : code;
}

template <typename Value>
Value load(const void* bytes) {
  Value value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

template <typename Value>
void store(void* bytes, Value value) {
  std::memcpy(bytes, &value, sizeof value);
}

}  // namespace

double largest_of(DType dtype) {
  return dtype == DType::i8 ? 127 : definition_of(dtype).largest;
}

double step_at(DType dtype, double value) {
  if (dtype == DType::i8) {
    return 1;
  }
  // A sum of codes and a power of two have no rounding of their own.
  if (dtype == DType::i16 || dtype == DType::e8m0) {
    return 0;
  }
  const Definition type = definition_of(dtype);
  return power_of_two(exponent_of(type, value) - type.mantissa_bits);
}

double round_to(DType dtype, double value) {
  if (dtype == DType::i8) {
    return std::isnan(value) ? 0 : std::rint(std::clamp(value, -128.0, 127.0));
  }
  if (dtype == DType::i16) {
    return std::isnan(value) ? 0 : value;
  }
  if (dtype == DType::e8m0) {
    return std::isinf(value) ? std::nan("") : value;
  }
  if (dtype == DType::f64 || is_index(dtype) || std::isnan(value)) {
    return value;
  }
  const double largest = definition_of(dtype).largest;
  const double step = step_at(dtype, value);
  const double rounded = std::rint(value / step) * step;
  if (std::abs(rounded) > largest) {
    return std::copysign(is_quantized(dtype) ? largest : kInfinity, value);
  }
  return rounded;
}

double read_number(DType dtype, const void* bytes) {
  switch (dtype) {
    case DType::f32:
      return load<float>(bytes);
    case DType::f64:
      return load<double>(bytes);
    case DType::i8:
      return load<int8_t>(bytes);
    case DType::i16:
      return load<int16_t>(bytes);
    case DType::e8m0:
      return load<uint8_t>(bytes) == 255 ? std::nan("") : power_of_two(load<uint8_t>(bytes) - 127);
    default:
      return decode_narrow(dtype,
                           size_of(dtype) == 1 ? load<uint8_t>(bytes) : load<uint16_t>(bytes));
  }
}

void write_number(DType dtype, double value, void* bytes) {
  const double rounded = round_to(dtype, value);
  if (dtype == DType::f64) {
    store(bytes, rounded);
  } else if (dtype == DType::f32) {
    store(bytes, static_cast<float>(rounded));
  } else if (dtype == DType::i8) {
    store(bytes, static_cast<int8_t>(rounded));
  } else if (dtype == DType::i32) {
    store(bytes, static_cast<int32_t>(rounded));
  } else if (dtype == DType::i64) {
    store(bytes, static_cast<int64_t>(rounded));
  } else if (size_of(dtype) == 1) {
    store(bytes, static_cast<uint8_t>(encode_narrow(dtype, rounded)));
  } else {
    store(bytes, static_cast<uint16_t>(encode_narrow(dtype, rounded)));
  }
}

}  // namespace nj
