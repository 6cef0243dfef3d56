#include "tests/support/ascend/model/numbers.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>

#include "tests/support/ascend/model/rules.h"

namespace npu {
namespace {

constexpr uint32_t kHalfInfinity = 0x7C00;
constexpr uint32_t kExponentGap = (127 - 15) << 10;  // Between the two biases, as half bits.

uint32_t shift_rounding(uint32_t bits, int shift) {
  const uint32_t odd = (bits >> shift) & 1;
  return (bits + (1U << (shift - 1)) - 1 + odd) >> shift;
}

float from_half(uint16_t bits) {
  const uint32_t size = bits & 0x7FFFU;
  float magnitude = static_cast<float>(size) * 0x1p-24F;  // Right for subnormals.
  if (size >= kHalfInfinity) {
    magnitude = size == kHalfInfinity ? INFINITY : NAN;
  } else if (size >= 0x400) {
    magnitude = std::bit_cast<float>((size + kExponentGap) << 13);
  }
  return std::bit_cast<float>(std::bit_cast<uint32_t>(magnitude) | ((bits & 0x8000U) << 16));
}

uint16_t to_half(float value) {
  const uint32_t sign = (std::bit_cast<uint32_t>(value) >> 16) & 0x8000U;
  const float magnitude = std::abs(value);
  if (std::isnan(value)) {
    return 0x7E00;
  }
  if (magnitude < 0x1p-14F) {
    return sign | static_cast<uint32_t>(std::nearbyint(magnitude * 0x1p24F));
  }
  const uint32_t size = shift_rounding(std::bit_cast<uint32_t>(magnitude), 13) - kExponentGap;
  return sign | std::min(size, kHalfInfinity);
}

float from_bfloat(uint16_t bits) {
  return std::bit_cast<float>(uint32_t{bits} << 16);
}

uint16_t to_bfloat(float value) {
  return std::isnan(value) ? 0x7FC0 : shift_rounding(std::bit_cast<uint32_t>(value), 16);
}

float from_int8(int8_t value) {
  return value;
}

int8_t to_int8(float value) {
  const float rounded = std::isnan(value) ? 0 : std::nearbyint(value);
  return static_cast<int8_t>(std::clamp(rounded, -128.0F, 127.0F));
}

template <typename Stored, float (*convert)(Stored)>
void decode_as(const std::byte* from, std::span<float> to) {
  for (float& value : to) {
    Stored stored;
    std::memcpy(&stored, from, sizeof stored);
    value = convert(stored);
    from += sizeof stored;
  }
}

template <typename Stored, Stored (*convert)(float)>
void encode_as(std::span<const float> from, std::byte* to) {
  for (const float value : from) {
    const Stored stored = convert(value);
    std::memcpy(to, &stored, sizeof stored);
    to += sizeof stored;
  }
}

}  // namespace

void decode(Type type, const std::byte* from, std::span<float> to) {
  switch (type) {
    case Type::i8:
      decode_as<int8_t, from_int8>(from, to);
      break;
    case Type::f16:
      decode_as<uint16_t, from_half>(from, to);
      break;
    case Type::bf16:
      decode_as<uint16_t, from_bfloat>(from, to);
      break;
    case Type::i32:
    case Type::u32:
    case Type::f32:
      std::memcpy(to.data(), from, to.size_bytes());
      break;
    default:
      violate("vector instructions on this type are outside the modelled subset");
  }
}

void encode(Type type, std::span<const float> from, std::byte* to) {
  switch (type) {
    case Type::i8:
      encode_as<int8_t, to_int8>(from, to);
      break;
    case Type::f16:
      encode_as<uint16_t, to_half>(from, to);
      break;
    case Type::bf16:
      encode_as<uint16_t, to_bfloat>(from, to);
      break;
    case Type::i32:
    case Type::u32:
    case Type::f32:
      std::memcpy(to, from.data(), from.size_bytes());
      break;
    default:
      violate("vector instructions on this type are outside the modelled subset");
  }
}

void saturate(Type type, std::span<float> values) {
  const float largest = type == Type::f16 ? 65504 : std::numeric_limits<float>::max();
  for (float& value : values) {
    value = std::isnan(value) ? 0 : std::clamp(value, -largest, largest);
  }
}

}  // namespace npu
