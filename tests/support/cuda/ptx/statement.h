// One parsed instruction, and the decoders that give it a meaning.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "tests/support/cuda/ptx/program.h"

namespace nj::cuda_double {

struct Type {
  enum class Kind : uint8_t {
    pred,
    bits,
    unsigned_int,
    signed_int,
    ieee,
    bfloat,
    e4m3,
    e5m2,
    e2m1
  };
  std::string_view name;
  Kind kind;
  uint32_t bits;       ///< Of one element.
  uint32_t count = 1;  ///< 2 for packed pairs.

  uint32_t bytes() const { return bits * count / 8; }
  bool is_float() const { return kind >= Kind::ieee; }
  bool is_signed() const { return kind == Kind::signed_int; }
};

/// Null if `name`, without its dot, is no type.
const Type* find_type(std::string_view name);

struct Operand {
  Slot slot = slot_discard;
  bool wide = false;              ///< Has 64 bits.
  bool negated = false;           ///< !p
  int64_t offset = 0;             ///< [a + offset]
  std::vector<Operand> elements;  ///< {a, b} or a|b

  /// The elements, or the operand itself if it is a scalar.
  std::vector<Operand> parts() const { return elements.empty() ? std::vector{*this} : elements; }
  Predicate predicate() const { return {slot, negated}; }
};

/// A decoder takes the modifiers that it understands. Any left over make the instruction unknown.
struct Statement {
  std::string_view opcode;
  std::vector<std::string_view> modifiers;
  std::vector<Type> types;
  std::vector<Operand> operands;

  /// Removes the modifier and says whether it was there.
  bool take(std::string_view modifier);
  /// Removes and returns the first of `choices` that is there, or returns "".
  std::string_view take_one(std::initializer_list<std::string_view> choices);
  const Type& type(size_t index = 0) const;
  const Operand& operand(size_t index) const;
};

/// Gives `statement` its meaning in `instruction`, or throws.
void decode(Statement& statement, int target, Program& program, Instruction& instruction);

// Each of these returns null or false for an instruction that is not of its kind.
OperationPtr decode_integer(Statement& statement);
OperationPtr decode_bitwise(Statement& statement);
OperationPtr decode_floating(Statement& statement);
OperationPtr decode_comparison(Statement& statement);
OperationPtr decode_conversion(Statement& statement);
OperationPtr decode_memory(Statement& statement, Program& program);
bool decode_collective(Statement& statement, Instruction& instruction);

}  // namespace nj::cuda_double
