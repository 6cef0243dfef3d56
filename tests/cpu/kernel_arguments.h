// For tests that call a kernel's image without the launcher.
#pragma once

#include "normjit/normjit.h"
#include "runtime/core/cpu_abi.h"
#include "runtime/core/op.h"

namespace nj::testing {

// For a launch of a matrix, which is neither large nor streamed.
inline cpu::KernelArguments arguments_for(const Op& op, const normjit_launch_args& args) {
  const std::vector<OperandSpec> operands = operands_of(op);
  cpu::KernelArguments arguments{};
  arguments.inner = args.outer;
  arguments.eps = op.eps;
  for (size_t slot = 0; slot < operands.size(); ++slot) {
    const OperandSpec& spec = operands[slot];
    const normjit_buffer& buffer = args.operands[index_of(spec.slot)];
    arguments.operands.at(slot) = {.data = buffer.data,
                                   .outer_stride = 0,
                                   .inner_stride = buffer.outer_stride * size_of(spec.dtype)};
  }
  return arguments;
}

}  // namespace nj::testing
