// From a scheduled row program to MLIR text.
#pragma once

#include <string>

#include "compiler/targets/cpu/schedule.h"

namespace nj::cpu {

struct Source {
  std::string text;  // Exports `rows` and, with column sums, `finish`.
  int64_t lookahead_rows;
  int64_t partial_bytes;
  int64_t finish_chunks;
};

Source emit(const ir::Program& program, const Processor& processor, const Schedule& schedule);

}  // namespace nj::cpu
