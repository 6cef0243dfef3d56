// Fills in the KernelArguments of one pass, from a launch's arguments.
#pragma once

#include <limits>
#include <vector>

#include "runtime/core/cuda_abi.h"
#include "runtime/devices/device.h"

namespace nj::cuda {

inline constexpr int64_t kMaxBlocks = std::numeric_limits<int32_t>::max();

class ArgumentWriter {
 public:
  explicit ArgumentWriter(const Artifact& pass);

  // Whether its operands can be less aligned than kRowsEntry needs.
  bool can_be_unaligned() const { return can_be_unaligned_; }

  // All but `rows`, `workers` and the blocks. Returns whether kRowsEntry can take the operands.
  bool write(const normjit_launch_args& args, const KernelParameters& parameters,
             KernelArguments& out) const;

  void write_blocks(KernelArguments::Blocks blocks, KernelArguments& out) const;

  // The blocks for so many workers, and for the rows of any padding beyond them.
  int64_t count_blocks(const normjit_launch_args& args, int64_t workers) const;
  int64_t block_rows() const { return block_rows_; }
  int64_t cluster_blocks() const { return cluster_blocks_; }

  // Whether the grid, and the kernel's own count of rows, have room for a launch.
  bool can_take(const normjit_launch_args& args, const KernelArguments& arguments) const;
  int64_t max_rows() const;

  // Moves each operand on by so many outer indices.
  void skip_outer(int64_t count, KernelArguments& out) const;

 private:
  struct Slot {
    size_t index;
    uint64_t size;
    uint64_t alignment_mask;
  };

  char* tail_of(KernelArguments& out) const;
  uint64_t write_extents(const normjit_launch_args& args, KernelArguments& out) const;

  std::vector<Slot> slots_;
  std::vector<std::pair<OperandSpec, Slot>> with_extents_;
  int64_t block_rows_;
  int64_t cluster_blocks_;
  int64_t max_rows_;
  bool can_be_unaligned_ = false;
};

}  // namespace nj::cuda
