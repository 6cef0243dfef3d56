// What follows from the table of formats in normjit/dtype.hpp.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "normjit/dtype.hpp"

namespace nj {

using normjit::DType;
using normjit::name_of;
using normjit::detail::Format;
using normjit::detail::FormatKind;
using normjit::detail::kFormats;

constexpr const Format& format_of(DType dtype) {
  return kFormats[static_cast<size_t>(dtype)];
}

// The names of the types that `is_listed` picks; of all, if it is null.
std::vector<std::string_view> dtype_names(bool (*is_listed)(DType));

// Takes the usual spellings too: "bfloat16", "FP16", "half", "torch.float32". The error for an
// unknown name lists the types that `is_listed` picks.
DType parse_dtype(std::string_view text, std::string_view what, bool (*is_listed)(DType) = nullptr);

// One of the floating types that hold plain data.
constexpr bool is_real(DType dtype) {
  return format_of(dtype).kind == FormatKind::real;
}

constexpr bool is_complex(DType dtype) {
  return format_of(dtype).kind == FormatKind::complex;
}

// Real or complex.
constexpr bool is_plain(DType dtype) {
  return is_real(dtype) || is_complex(dtype);
}

constexpr bool is_index(DType dtype) {
  return format_of(dtype).kind == FormatKind::index;
}

constexpr bool is_quantized_float(DType dtype) {
  return format_of(dtype).kind == FormatKind::quantized_float;
}

constexpr bool is_quantized(DType dtype) {
  return is_quantized_float(dtype) || format_of(dtype).kind == FormatKind::quantized_integer;
}

// One that quant.dtype may name.
constexpr bool is_quantized_byte(DType dtype) {
  return is_quantized(dtype) && format_of(dtype).bits == 8;
}

// The type of a complex number's parts; any other type is its own.
constexpr DType real_type(DType dtype) {
  return format_of(dtype).part;
}

// Reals in one element.
constexpr int64_t parts_of(DType dtype) {
  return is_complex(dtype) ? 2 : 1;
}

// The bytes that `count` neighbouring elements take.
constexpr int64_t bytes_of(DType dtype, int64_t count) {
  return ((count * format_of(dtype).bits) + 7) / 8;
}

// Bytes in one element.
constexpr int64_t size_of(DType dtype) {
  return bytes_of(dtype, 1);
}

}  // namespace nj
