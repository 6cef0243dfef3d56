#include "tests/support/cuda/ptx/formats.h"

#include <algorithm>
#include <bit>
#include <cfenv>
#include <cmath>
#include <limits>

#include "tests/support/cuda/ptx/operations.h"

namespace nj::cuda_double {
namespace {

double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
}

int mantissa_bits(const Type& type) {
  switch (type.kind) {
    case Type::Kind::bfloat:
      return 7;
    case Type::Kind::e4m3:
      return 3;
    case Type::Kind::e5m2:
      return 2;
    case Type::Kind::e2m1:
      return 1;
    default:
      return 10;
  }
}

uint32_t largest_code(const Type& type) {
  const uint32_t all_ones = (1U << (type.bits - 1)) - 1;
  if (type.kind == Type::Kind::e2m1) {
    return all_ones;
  }
  return all_ones - (type.kind == Type::Kind::e4m3 ? 1 : 1U << mantissa_bits(type));
}

}  // namespace

int take_rounding(Statement& statement) {
  const std::string_view name = statement.take_one({"rn", "rz", "rm", "rp"});
  if (name == "rz") {
    return FE_TOWARDZERO;
  }
  if (name == "rm") {
    return FE_DOWNWARD;
  }
  return name == "rp" ? FE_UPWARD : FE_TONEAREST;
}

OperationPtr with_rounding(int mode, OperationPtr operation) {
  if (mode == FE_TONEAREST || !operation) {
    return operation;
  }
  return cuda_double::operation([mode, inner = std::move(operation)](Warp& warp) {
    std::fesetround(mode);
    inner->run(warp);
    std::fesetround(FE_TONEAREST);
  });
}

SmallFloat::SmallFloat(const Type& type)
    : mantissa_bits_(mantissa_bits(type)),
      bias_((1 << (type.bits - 2 - mantissa_bits_)) - 1),
      sign_bit_(1U << (type.bits - 1)),
      largest_(largest_code(type)),
      has_infinity_(type.kind != Type::Kind::e4m3) {}

double SmallFloat::smallest_normal() const {
  return power_of_two(1 - bias_);
}

double SmallFloat::decode(uint32_t bits) const {
  const uint32_t magnitude = bits & (sign_bit_ - 1);
  double value = std::numeric_limits<double>::quiet_NaN();
  if (magnitude <= largest_) {
    const int exponent = std::max(static_cast<int>(magnitude >> mantissa_bits_), 1);
    const uint32_t steps = magnitude - ((exponent - 1) << mantissa_bits_);
    value = steps * power_of_two(exponent - bias_ - mantissa_bits_);
  } else if (has_infinity_ && magnitude == largest_ + 1) {
    value = std::numeric_limits<double>::infinity();
  }
  return (bits & sign_bit_) != 0 ? -value : value;
}

uint32_t SmallFloat::encode(double value, int rounding, bool saturates) const {
  if (std::isnan(value)) {
    return sign_bit_ - 1;
  }
  const uint32_t sign = std::signbit(value) ? sign_bit_ : 0;
  const double magnitude = std::abs(value);
  if (std::isinf(value)) {
    return sign | (saturates ? largest_ : largest_ + 1);
  }
  const bool rounds_up = rounding == (sign != 0 ? FE_DOWNWARD : FE_UPWARD);
  const bool rounds_down = rounding != FE_TONEAREST && !rounds_up;
  const int binade = static_cast<int>(std::bit_cast<uint64_t>(magnitude) >> 52) - 1023;
  const int exponent = std::max(binade + bias_, 1);
  double steps = magnitude * power_of_two(std::max(bias_ + mantissa_bits_ - exponent, -1022));
  if (rounding == FE_TONEAREST) {
    steps = std::nearbyint(steps);
  } else {
    steps = rounds_up ? std::ceil(steps) : std::floor(steps);
  }
  // A carry out of the mantissa moves into the exponent, as it should.
  const uint32_t bits = ((exponent - 1) << mantissa_bits_) + static_cast<uint32_t>(steps);
  return sign | std::min(bits, saturates || rounds_down ? largest_ : largest_ + 1);
}

}  // namespace nj::cuda_double
