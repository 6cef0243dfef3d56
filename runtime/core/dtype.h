#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace nj {

// Numbered as normjit_dtype is.
enum class DType : uint8_t { f16, bf16, f32, f64, c64, c128, f8e4m3, f8e5m2, i8 };

std::string_view name_of(DType dtype);

// Takes the usual spellings too: "bfloat16", "FP16", "half", "torch.float32". The error for an
// unknown name lists the types that `is_listed` picks.
DType parse_dtype(std::string_view text, std::string_view what, bool (*is_listed)(DType) = nullptr);

constexpr bool is_complex(DType dtype) {
  return dtype == DType::c64 || dtype == DType::c128;
}

constexpr bool is_quantized(DType dtype) {
  return dtype == DType::f8e4m3 || dtype == DType::f8e5m2 || dtype == DType::i8;
}

// The type of a complex number's parts; any other type is its own.
constexpr DType real_type(DType dtype) {
  if (is_complex(dtype)) {
    return dtype == DType::c64 ? DType::f32 : DType::f64;
  }
  return dtype;
}

// Bytes in one element.
constexpr int64_t size_of(DType dtype) {
  switch (dtype) {
    case DType::f16:
    case DType::bf16:
      return 2;
    case DType::f32:
      return 4;
    case DType::f64:
    case DType::c64:
      return 8;
    case DType::c128:
      return 16;
    default:
      return 1;
  }
}

// The largest finite value of a quantized type.
constexpr double largest_quantized(DType dtype) {
  if (dtype == DType::i8) {
    return 127;
  }
  return dtype == DType::f8e4m3 ? 448 : 57344;
}

}  // namespace nj
