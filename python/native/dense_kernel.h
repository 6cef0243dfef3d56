// The usual call on PyTorch's tensors, with the least work: all are dense, and none broadcasts but
// those that are one row for all. A rotation must have one position, as when decoding one sequence.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "python/native/array.h"
#include "runtime/api/kernel.h"

namespace nj::python {

class DenseKernel {
 public:
  // For the device of `like`. The op must have no parts.
  DenseKernel(const std::string& op, const Array& like);

  const Location& location() const { return location_; }
  const std::vector<OperandSpec>& operands() const { return kernel_->code.operands; }

  // `objects` follow the operands, and `first` views the first of them. Null outputs are replaced
  // by new tensors. Returns false, having written nothing, if the call is not of the usual kind.
  bool try_run(const Array& first, std::span<Object> objects) const;

 private:
  void execute(const Array& first, normjit_launch_args& args) const;

  std::unique_ptr<normjit_kernel> kernel_;
  Location location_;
  bool has_plain_operands_ = false;
};

}  // namespace nj::python
