// From a scheduled row program to MLIR text.
#pragma once

#include <string>

#include "compiler/targets/cpu/schedule.h"

namespace nj::cpu {

struct KernelSource {
  std::string text;  // Exports `rows`; with column sums, `finish`; and for very wide rows, `slice`.
  Settings rules;    // The launch rules, but for the entries.
};

KernelSource emit(const ir::Program& program, const Processor& processor, const Schedule& schedule);

}  // namespace nj::cpu
