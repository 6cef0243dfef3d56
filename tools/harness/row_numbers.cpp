#include "tools/harness/row_numbers.h"

#include <algorithm>
#include <iterator>

#include "runtime/core/error.h"
#include "tools/harness/numbers.h"

namespace nj {

std::vector<DType> repeating_dtypes(const OperandType& type) {
  std::vector<DType> dtypes;
  const auto add = [&](size_t count, DType dtype) {
    std::fill_n(std::back_inserter(dtypes), count, dtype);
  };
  switch (type.block.bytes) {
    case 0:
      add(1, real_type(type.dtype));
      break;
    case 1:
      add(2, DType::f4e2m1);
      break;
    case 34:  // ggml's block_q8_0 and block_q8_1.
    case 36:
      add(type.block.bytes == 34 ? 1 : 2, DType::f16);
      add(32, DType::i8);
      break;
    case 292:  // Its block_q8_K.
      add(1, DType::f32);
      add(256, DType::i8);
      add(16, DType::i16);
      break;
    default:
      fail(NORMJIT_INTERNAL_ERROR, "the reference knows no block of {} bytes", type.block.bytes);
  }
  return dtypes;
}

int64_t columns_of(const OperandType& type) {
  if (type.block.bytes == 0) {
    return type.width * parts_of(type.dtype);
  }
  return type.width / type.block.bytes * std::ssize(repeating_dtypes(type));
}

void read_row(const OperandType& type, const char* bytes, std::span<double> values) {
  const std::vector<DType> dtypes = repeating_dtypes(type);
  for (size_t column = 0; column < values.size(); ++column) {
    const DType dtype = dtypes[column % dtypes.size()];
    if (dtype == DType::f4e2m1) {
      const auto nibble = static_cast<uint8_t>((bytes[column / 2] >> (4 * (column % 2))) & 15);
      values[column] = read_number(dtype, &nibble);
    } else {
      values[column] = read_number(dtype, bytes);
      bytes += size_of(dtype);
    }
  }
}

}  // namespace nj
