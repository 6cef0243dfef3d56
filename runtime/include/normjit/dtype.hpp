// The types of elements, and the one table of their formats.
#ifndef NORMJIT_DTYPE_HPP
#define NORMJIT_DTYPE_HPP

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace normjit {

/// Numbered as normjit_dtype is. The last two occur only inside the bytes of a block format.
enum class DType : uint8_t {
  f16,
  bf16,
  f32,
  f64,
  c64,
  c128,
  f8e4m3,
  f8e5m2,
  i8,
  e8m0,
  u8,
  i32,
  i64,
  f4e2m1,
  i16,
};

namespace detail {

enum class FormatKind : uint8_t {
  real,
  complex,
  quantized_float,
  quantized_integer,
  exponent,  // A power of two, with no sign and no mantissa.
  integer,   // Of the sums in a block, or plain bytes.
  index,
};

struct Format {
  std::string_view name;
  FormatKind kind;
  int bits;
  DType part;  // The type of a complex number's two parts; any other type is its own.
  int mantissa_bits;
  int exponent_bias;
  double largest;  // Of its finite values.
  uint8_t dlpack_code;
  // Other names that descriptions may use. The first is the one that NumPy and PyTorch share.
  std::array<std::string_view, 3> spellings;
};

// In the order of DType.
// clang-format off
inline constexpr auto kFormats = std::to_array<Format>({
    {"f16",    FormatKind::real,              16,  DType::f16,    10, 15,   65504,                  2,  {"float16", "fp16", "half"}},
    {"bf16",   FormatKind::real,              16,  DType::bf16,   7,  127,  0x1.fep127,             4,  {"bfloat16"}},
    {"f32",    FormatKind::real,              32,  DType::f32,    23, 127,  0x1.fffffep127,         2,  {"float32", "fp32", "float"}},
    {"f64",    FormatKind::real,              64,  DType::f64,    52, 1023, 0x1.fffffffffffffp1023, 2,  {"float64", "fp64", "double"}},
    {"c64",    FormatKind::complex,           64,  DType::f32,    23, 127,  0x1.fffffep127,         5,  {"complex64"}},
    {"c128",   FormatKind::complex,           128, DType::f64,    52, 1023, 0x1.fffffffffffffp1023, 5,  {"complex128"}},
    {"f8e4m3", FormatKind::quantized_float,   8,   DType::f8e4m3, 3,  7,    448,                    10, {"float8_e4m3fn", "fp8_e4m3", "e4m3"}},
    {"f8e5m2", FormatKind::quantized_float,   8,   DType::f8e5m2, 2,  15,   57344,                  12, {"float8_e5m2", "fp8_e5m2", "e5m2"}},
    {"i8",     FormatKind::quantized_integer, 8,   DType::i8,     7,  0,    127,                    0,  {"int8"}},
    {"e8m0",   FormatKind::exponent,          8,   DType::e8m0,   0,  127,  0x1p127,                14, {"float8_e8m0fnu", "ue8m0"}},
    {"u8",     FormatKind::integer,           8,   DType::u8,     8,  0,    255,                    1,  {"uint8", "float4_e2m1fn_x2"}},
    {"i32",    FormatKind::index,             32,  DType::i32,    31, 0,    0x1p31 - 1,             0,  {"int32"}},
    {"i64",    FormatKind::index,             64,  DType::i64,    63, 0,    0x1p63,                 0,  {"int64"}},
    {"f4e2m1", FormatKind::quantized_float,   4,   DType::f4e2m1, 1,  1,    6,                      17, {"float4_e2m1fn"}},
    {"i16",    FormatKind::integer,           16,  DType::i16,    15, 0,    32767,                  0,  {"int16"}},
});
// clang-format on

}  // namespace detail

/// The name that descriptions use, such as "bf16".
constexpr std::string_view name_of(DType dtype) {
  const auto index = static_cast<size_t>(dtype);
  return index < detail::kFormats.size() ? detail::kFormats[index].name : "unknown";
}

}  // namespace normjit

#endif  // NORMJIT_DTYPE_HPP
