#include "tests/support/cuda/ptx/statement.h"

#include <algorithm>

#include "tests/support/cuda/error.h"

namespace nj::cuda_double {
namespace {

using enum Type::Kind;

constexpr auto kTypes = std::to_array<Type>({
    {"pred", pred, 1},         {"b8", bits, 8},           {"b16", bits, 16},
    {"b32", bits, 32},         {"b64", bits, 64},         {"u8", unsigned_int, 8},
    {"u16", unsigned_int, 16}, {"u32", unsigned_int, 32}, {"u64", unsigned_int, 64},
    {"s8", signed_int, 8},     {"s16", signed_int, 16},   {"s32", signed_int, 32},
    {"s64", signed_int, 64},   {"f16", ieee, 16},         {"f16x2", ieee, 16, 2},
    {"f32", ieee, 32},         {"f32x2", ieee, 32, 2},    {"f64", ieee, 64},
    {"bf16", bfloat, 16},      {"bf16x2", bfloat, 16, 2}, {"e4m3x2", e4m3, 8, 2},
    {"e5m2x2", e5m2, 8, 2},    {"e2m1x2", e2m1, 4, 2},
});

/// The oldest architecture that has the instruction, for those that sm_75 lacks.
int first_target(const Statement& statement) {
  const auto uses = [&](Type::Kind kind) {
    return std::ranges::count(statement.types, kind, &Type::kind) > 0;
  };
  const std::string_view opcode = statement.opcode;
  const bool is_basic_arithmetic = opcode == "add" || opcode == "sub" || opcode == "mul";
  if (uses(e2m1)) {
    return 100;
  }
  const bool is_of_cluster = std::ranges::any_of(
      statement.modifiers, [](std::string_view modifier) { return modifier.ends_with("cluster"); });
  if (opcode == "griddepcontrol" || is_of_cluster || (uses(bfloat) && is_basic_arithmetic)) {
    return 90;
  }
  if (uses(e4m3) || uses(e5m2)) {
    return 89;
  }
  const bool propagates_nan = std::ranges::count(statement.modifiers, "NaN") > 0;
  const bool packs_halves = opcode == "cvt" && statement.type().count == 2;
  if (uses(bfloat) || propagates_nan || packs_halves || opcode == "redux" || opcode == "cp") {
    return 80;
  }
  return 0;
}

OperationPtr decode_operation(Statement& statement, Program& program) {
  if (OperationPtr operation = decode_memory(statement, program)) {
    return operation;
  }
  if (statement.opcode == "cvt") {
    return decode_conversion(statement);
  }
  if (statement.opcode == "setp" || statement.opcode == "set") {
    return decode_comparison(statement);
  }
  if (OperationPtr operation = decode_bitwise(statement)) {
    return operation;
  }
  return statement.type().is_float() ? decode_floating(statement) : decode_integer(statement);
}

}  // namespace

const Type* find_type(std::string_view name) {
  const auto* const found = std::ranges::find(kTypes, name, &Type::name);
  return found != kTypes.end() ? found : nullptr;
}

bool Statement::take(std::string_view modifier) {
  return std::erase(modifiers, modifier) > 0;
}

std::string_view Statement::take_one(std::initializer_list<std::string_view> choices) {
  for (const std::string_view choice : choices) {
    if (take(choice)) {
      return choice;
    }
  }
  return "";
}

const Type& Statement::type(size_t index) const {
  require(index < types.size(), CUDA_ERROR_INVALID_PTX, "unknown instruction");
  return types[index];
}

const Operand& Statement::operand(size_t index) const {
  require(index < operands.size(), CUDA_ERROR_INVALID_PTX, "too few operands");
  return operands[index];
}

void decode(Statement& statement, int target, Program& program, Instruction& instruction) {
  require(target >= first_target(statement), CUDA_ERROR_INVALID_PTX,
          "the module's target is too old for the instruction");
  if (statement.opcode == "ret" || statement.opcode == "exit" || statement.opcode == "bra") {
    statement.take("uni");
    instruction.flow =
        statement.opcode == "bra" ? Instruction::Flow::branch : Instruction::Flow::exit;
  } else if (!decode_collective(statement, instruction)) {
    instruction.operation = decode_operation(statement, program);
    require(instruction.operation != nullptr, CUDA_ERROR_INVALID_PTX, "unknown instruction");
  }
  require(statement.modifiers.empty(), CUDA_ERROR_INVALID_PTX, "unknown instruction modifier");
}

}  // namespace nj::cuda_double
