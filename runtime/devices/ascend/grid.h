// How the rows of a launch are presented to the kernel, and how many cores share them.
#pragma once

#include <span>

#include "normjit/normjit.h"
#include "runtime/core/ascend_abi.h"
#include "runtime/core/operand.h"

namespace nj::ascend {

// A kernel takes several rows at once only along the inner axis, and only if they share their
// weights. This merges or swaps the axes to suit it; each row keeps its operands, and rows that are
// summed keep their order.
normjit_launch_args arrange_rows(const normjit_launch_args& args,
                                 std::span<const OperandSpec> operands);

// The most cores that may share the rows on a chip that stores whole data blocks only. An output of
// less than a data block a row must be dense for there to be several. Unless they `share_blocks`,
// each must also own a data block's worth of neighbouring rows.
int64_t cores_for_block_stores(const normjit_launch_args& args,
                               std::span<const OperandSpec> operands, bool share_blocks);

// Whether so many cores share the data blocks of this operand.
bool shares_data_blocks(const OperandSpec& spec, int64_t rows, int64_t cores);

// How a kernel's column sums are cut up. It depends on no count of cores, so neither do their bits.
class Slicing {
 public:
  explicit Slicing(std::span<const OperandSpec> operands);

  bool has_sums() const { return slot_bytes_ > 0; }

  // The workspace's rows. They also limit the cores.
  int64_t slots(int64_t rows) const;
  size_t workspace_size(int64_t rows) const;

  // Without rows there are no slices.
  SumParameters parameters(const normjit_launch_args& args) const;

 private:
  int64_t slot_bytes_ = 0;
  bool keeps_outer_;
};

}  // namespace nj::ascend
