// One pass's code, and the KernelArguments that it takes.
#pragma once

#include <vector>

#include "runtime/core/cpu_abi.h"
#include "runtime/devices/cpu/image.h"
#include "runtime/devices/device.h"

namespace nj::cpu {

class Pass {
 public:
  explicit Pass(const Artifact& artifact);

  const Image& image() const { return image_; }
  const std::vector<OperandSpec>& operands() const { return operands_; }

  // The bytes and the elements that a row reads and writes.
  int64_t row_bytes() const { return row_bytes_; }
  int64_t row_work() const { return row_work_; }
  double bytes_of(int64_t rows) const {
    return static_cast<double>(rows) * static_cast<double>(row_bytes_);
  }
  int64_t lookahead_rows() const { return lookahead_rows_; }

  // Also clears the padding of any arranged scales. `launch_bytes` is what all passes will move.
  void prepare(const normjit_launch_args& args, const KernelParameters& parameters,
               double launch_bytes, KernelArguments& out) const;

  void run(const KernelArguments& arguments, int64_t begin, int64_t end, void* partial) const {
    rows_function_(&arguments, begin, end, partial);
  }

 private:
  void prepare_extents(const normjit_launch_args& args, KernelArguments& out) const;

  Image image_;
  std::vector<OperandSpec> operands_;
  RowsFunction rows_function_;
  int64_t lookahead_rows_;
  bool has_extents_;
  int64_t row_bytes_ = 1;
  int64_t row_work_ = 0;
};

}  // namespace nj::cpu
