// The cycles that vector instructions occupy their pipe, by the table of theoretical throughputs
// for Atlas A2 and A3 in CANN 9.1's manual. There is none for 310P, which is counted alike. A
// repeat costs the same however few of its lanes are in use.
#pragma once

#include "tests/support/ascend/model/rules.h"
#include "tests/support/ascend/model/work.h"

namespace npu {

constexpr Int kGatheredInCycle = 5;

/// The repeats that cover so many elements.
constexpr Int repeats_for(Int elements, Type type) {
  constexpr Int kRepeatBytes = kRepeatBlocks * kBlockBytes;
  return ((elements * size_of(type)) + kRepeatBytes - 1) / kRepeatBytes;
}

Int cycles_of(const Instruction& instruction);
Int cycles_of(const Reduction& reduction);

}  // namespace npu
