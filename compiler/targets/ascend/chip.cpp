#include "compiler/targets/ascend/chip.h"

#include "compiler/targets/backend.h"
#include "runtime/core/cann.h"
#include "runtime/core/error.h"

namespace nj::ascend {
namespace {

// 8 KiB of each Unified Buffer belong to the vector library, and 256 bytes more on 910B.
constexpr Chip k910b{.name = "910B",
                     .buffer_bytes = 188160,
                     .has_vector_cores = true,
                     .has_bf16 = true,
                     .has_padded_copy = true,
                     .has_root_of_zero = true,
                     .saturates = false};
constexpr Chip k310p{.name = "310P",
                     .buffer_bytes = 253952,
                     .has_vector_cores = false,
                     .has_bf16 = false,
                     .has_padded_copy = false,
                     .has_root_of_zero = false,
                     .saturates = true};

void check_type(DType dtype, std::string_view owner, const Chip& chip) {
  if (dtype == DType::f16 || dtype == DType::f32 || dtype == DType::i8 || is_index(dtype) ||
      (dtype == DType::bf16 && chip.has_bf16)) {
    return;
  }
  std::string_view family;
  if (is_complex(dtype)) {
    family = "complex ";
  } else if (is_quantized_float(dtype)) {
    family = "fp8 ";
  }
  fail(NORMJIT_UNSUPPORTED, "Ascend {} has no {}{}, the type of {}", chip.name, family,
       name_of(dtype), owner);
}

}  // namespace

const Chip& chip_for(std::string_view arch) {
  return arch == "310p" ? k310p : k910b;
}

void check_supported(const ir::Program& program, const Chip& chip) {
  for (size_t operand = 0; operand < program.operands.size(); ++operand) {
    check_type(program.operands[operand].dtype, operand_in_message(operand), chip);
  }
  for (const ir::Value value : program.all(ir::Kind::round)) {
    check_type(program[value].dtype, "an intermediate value", chip);
  }
  if (program.arithmetic != DType::f32) {
    check_type(program.arithmetic, "the arithmetic", chip);
  }
  for (size_t operand = 0; operand < program.operands.size(); ++operand) {
    const OperandType& spec = program.operands[operand];
    if (spec.is_arranged() || spec.block.columns > 0) {
      fail(NORMJIT_UNSUPPORTED, "normjit cannot lay out {} on Ascend", operand_in_message(operand));
    }
    if (!chip.has_padded_copy && (spec.is_column_sum() || spec.has_extent())) {
      fail(NORMJIT_UNSUPPORTED, "on Ascend, only 910B has {}, such as {}",
           spec.is_column_sum() ? "sums over rows" : "tables and caches",
           operand_in_message(operand));
    }
    if (!chip.has_padded_copy && spec.is_wide() && spec.row_bytes() % cann::kDataBlockBytes != 0) {
      fail(NORMJIT_UNSUPPORTED,
           "Ascend {} needs rows that are a multiple of 32 bytes, but a row of {} has {}: {} of {}",
           chip.name, operand_in_message(operand), spec.row_bytes(), spec.width,
           name_of(spec.dtype));
    }
  }
}

}  // namespace nj::ascend
