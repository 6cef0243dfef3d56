#include "runtime/devices/cuda/arguments.h"

#include <cstring>
#include <limits>

#include "runtime/core/cuda_access.h"
#include "runtime/core/numeric.h"
#include "runtime/devices/extents.h"

namespace nj::cuda {

using Tail = KernelArguments::Tail;

static_assert(kMaxOperands == KernelArguments::kOperands);
static_assert(kMaxNorms == 1 + KernelArguments::kMoreEps);

ArgumentWriter::ArgumentWriter(const Artifact& pass)
    : block_rows_(pass.rule(kBlockRows)),
      cluster_blocks_(setting_or(pass.launch_rules, kCluster, 1)),
      max_rows_(setting_or(pass.launch_rules, kMaxRows, std::numeric_limits<int64_t>::max())) {
  const int64_t chunk = pass.rule(kChunk);
  for (const OperandSpec& spec : pass.operands) {
    slots_.push_back({.index = index_of(spec.slot),
                      .size = static_cast<uint64_t>(size_of(spec.dtype)),
                      .alignment_mask = static_cast<uint64_t>(access_bytes(spec, chunk) - 1)});
    if (spec.has_extent()) {
      with_extents_.emplace_back(spec, slots_.back());
    }
    can_be_unaligned_ = can_be_unaligned_ || cuda::can_be_unaligned(spec, chunk);
  }
}

bool ArgumentWriter::write(const normjit_launch_args& args, const KernelParameters& parameters,
                           KernelArguments& out) const {
  out.inner = args.inner;
  out.inner_reciprocal = std::numeric_limits<uint64_t>::max() /
                         static_cast<uint64_t>(std::max<int64_t>(args.inner, 1));
  out.eps = parameters.eps[0];
  out.workspace = args.workspace;
  std::memcpy(tail_of(out), &parameters.eps[1], sizeof(Tail::more_eps));

  uint64_t misalignment = args.outer * args.inner > 0 ? write_extents(args, out) : 0;
  KernelArguments::Buffer* next = out.operands.data();
  for (const Slot& slot : slots_) {
    const normjit_buffer& buffer = args.operands[slot.index];
    // The stride of an axis of one row may be anything.
    *next = {.data = buffer.data,
             .outer_stride = args.outer > 1 ? buffer.outer_stride : 0,
             .inner_stride = args.inner > 1 ? buffer.inner_stride : 0};
    const auto strides = static_cast<uint64_t>(next->outer_stride | next->inner_stride);
    misalignment |=
        (reinterpret_cast<uintptr_t>(buffer.data) | (strides * slot.size)) & slot.alignment_mask;
    ++next;
  }
  return misalignment == 0;
}

// Returns the bits by which their strides miss the operands' alignments.
uint64_t ArgumentWriter::write_extents(const normjit_launch_args& args,
                                       KernelArguments& out) const {
  uint64_t misalignment = 0;
  char* next = tail_of(out) + offsetof(Tail, extents);
  for (const auto& [spec, slot] : with_extents_) {
    const auto extent = kernel_extent<KernelArguments::Extent>(spec, args, 1);
    std::memcpy(next, &extent, sizeof extent);
    next += sizeof extent;
    const auto strides = static_cast<uint64_t>(extent.stride | extent.page_stride);
    misalignment |= (strides * slot.size) & slot.alignment_mask;
  }
  return misalignment;
}

void ArgumentWriter::write_blocks(KernelArguments::Blocks blocks, KernelArguments& out) const {
  std::memcpy(tail_of(out) + offsetof(Tail, blocks), &blocks, sizeof blocks);
}

int64_t ArgumentWriter::count_blocks(const normjit_launch_args& args, int64_t workers) const {
  for (const auto& [spec, slot] : with_extents_) {
    if (spec.is_arranged()) {
      workers = std::max(workers, extent_of(spec, args).count);
    }
  }
  return ceil_div(workers, block_rows_) * cluster_blocks_;
}

bool ArgumentWriter::can_take(const normjit_launch_args& args,
                              const KernelArguments& arguments) const {
  return arguments.rows <= max_rows_ && count_blocks(args, arguments.workers) <=
                                            ceil_div(max_rows(), block_rows_) * cluster_blocks_;
}

int64_t ArgumentWriter::max_rows() const {
  return std::min(max_rows_, kMaxBlocks / cluster_blocks_ * block_rows_);
}

void ArgumentWriter::skip_outer(int64_t count, KernelArguments& out) const {
  for (size_t index = 0; index < slots_.size(); ++index) {
    KernelArguments::Buffer& buffer = out.operands[index];
    buffer.data = static_cast<const char*>(buffer.data) +
                  (count * buffer.outer_stride * static_cast<int64_t>(slots_[index].size));
  }
}

char* ArgumentWriter::tail_of(KernelArguments& out) const {
  return reinterpret_cast<char*>(&out) + offsetof(KernelArguments, operands) +
         (slots_.size() * sizeof(KernelArguments::Buffer));
}

}  // namespace nj::cuda
