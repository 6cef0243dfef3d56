#include "tests/support/ascend/model/cycles.h"

#include <algorithm>

namespace npu {

Int cycles_of(const Instruction& instruction) {
  const Type type = instruction.dst.tensor.type;
  const Opcode opcode = instruction.opcode;
  Int repeats = instruction.counted ? repeats_for(instruction.elements, type) : instruction.repeats;
  if (opcode == Opcode::cast) {
    repeats =
        std::max(repeats, repeats_for(instruction.elements, instruction.sources[0].tensor.type));
  }
  // These do 32 elements a cycle, in either type. The rest do a repeat.
  const bool is_slow = opcode == Opcode::div || opcode == Opcode::exp || opcode == Opcode::sqrt;
  const Int slow_cycles = type == Type::f32 ? 2 : 4;
  return repeats * (is_slow ? slow_cycles : 1);
}

Int cycles_of(const Reduction& reduction) {
  const bool is_quick = reduction.of_blocks && reduction.dst.type == Type::f32;
  return reduction.repeats * (is_quick ? 1 : 7);
}

}  // namespace npu
