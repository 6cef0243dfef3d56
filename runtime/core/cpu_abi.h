// The contract between generated CPU code and its launcher. Kernels in released bundles have these
// offsets built in, so this header includes nothing of normjit's, and fields go only at the end.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace nj::cpu {

struct KernelArguments {
  static constexpr size_t kFirstOperands = 17;
  static constexpr size_t kMoreOperands = 7;
  static constexpr size_t kMoreEps = 3;

  struct Buffer {
    const void* data;
    int64_t outer_stride;  // In bytes.
    int64_t inner_stride;
  };

  // A further axis of an operand, as in normjit_extent. Without pages, each index is a page.
  struct Extent {
    int64_t count;
    int64_t stride;  // In bytes, as page_stride is.
    int64_t page_size;
    uint64_t page_reciprocal;  // (2^64 - 1) / page_size, which spares a division.
    int64_t page_stride;
  };

  int64_t inner;
  double eps;
  // Non-zero if all per-element outputs should bypass the caches; their rows are then aligned to
  // kStreamAlignment. Only kernels without the rule kLookaheadRows read it.
  int64_t stream_stores;
  std::array<Buffer, kFirstOperands> operands;  // In the order of the artifact's operands.
  // Non-zero if the operands are too large to be expected in the caches.
  int64_t is_large;
  // Non-zero for an output that should bypass the caches: the bytes that its rows are aligned to,
  // from kStreamAlignment up.
  std::array<uint8_t, kFirstOperands + kMoreOperands> stream_alignments;
  std::array<Buffer, kMoreOperands> more_operands;
  std::array<double, kMoreEps> more_eps;  // For the norms after the first.
  // Both are set only if an operand needs them.
  const void* row_of_nans;  // What is read in place of a row that a table lacks.
  std::array<Extent, kFirstOperands + kMoreOperands> extents;

  Buffer& operand(size_t index) {
    return index < kFirstOperands ? operands[index] : more_operands[index - kFirstOperands];
  }
};

static_assert(offsetof(KernelArguments::Buffer, data) == 0);
static_assert(offsetof(KernelArguments::Buffer, outer_stride) == 8);
static_assert(offsetof(KernelArguments::Buffer, inner_stride) == 16);
static_assert(sizeof(KernelArguments::Buffer) == 24);
static_assert(offsetof(KernelArguments::Extent, count) == 0);
static_assert(offsetof(KernelArguments::Extent, stride) == 8);
static_assert(offsetof(KernelArguments::Extent, page_size) == 16);
static_assert(offsetof(KernelArguments::Extent, page_reciprocal) == 24);
static_assert(offsetof(KernelArguments::Extent, page_stride) == 32);
static_assert(sizeof(KernelArguments::Extent) == 40);
static_assert(offsetof(KernelArguments, inner) == 0);
static_assert(offsetof(KernelArguments, eps) == 8);
static_assert(offsetof(KernelArguments, stream_stores) == 16);
static_assert(offsetof(KernelArguments, operands) == 24);
static_assert(offsetof(KernelArguments, is_large) == 432);
static_assert(offsetof(KernelArguments, stream_alignments) == 440);
static_assert(offsetof(KernelArguments, more_operands) == 464);
static_assert(offsetof(KernelArguments, more_eps) == 632);
static_assert(offsetof(KernelArguments, row_of_nans) == 656);
static_assert(offsetof(KernelArguments, extents) == 664);

constexpr size_t offset_of_operand(size_t index) {
  constexpr size_t kFirst = KernelArguments::kFirstOperands;
  constexpr size_t kSize = sizeof(KernelArguments::Buffer);
  return index < kFirst ? offsetof(KernelArguments, operands) + (index * kSize)
                        : offsetof(KernelArguments, more_operands) + ((index - kFirst) * kSize);
}

constexpr size_t offset_of_eps(size_t index) {
  return index == 0 ? offsetof(KernelArguments, eps)
                    : offsetof(KernelArguments, more_eps) + ((index - 1) * sizeof(double));
}

constexpr size_t offset_of_extent(size_t index) {
  return offsetof(KernelArguments, extents) + (index * sizeof(KernelArguments::Extent));
}

inline constexpr int64_t kStreamAlignment = 16;
inline constexpr int64_t kCacheLineBytes = 64;

// Computes the rows from `begin` up to `end`. With column sums, it leaves theirs in `partial`; but
// with the rule kStoresLoneSums, one row and a null `partial`, it stores them in their outputs.
using RowsFunction = void (*)(const KernelArguments* arguments, int64_t begin, int64_t end,
                              void* partial);

// Adds up `count` neighbouring partials, and stores the column sums of the chunks of columns from
// `begin` up to `end`.
using FinishFunction = void (*)(const KernelArguments* arguments, int64_t begin, int64_t end,
                                const void* partials, int64_t count);

// One step of one very wide row, which is cut into kSlices slices of columns. The kSliceSteps steps
// run in order, and share `state`. Even ones are called for each slice, from any threads, and odd
// ones once. `partial` is as for RowsFunction, but is not cleared.
using SliceFunction = void (*)(const KernelArguments* arguments, int64_t row, int64_t step,
                               int64_t slice, void* state, void* partial);
inline constexpr int64_t kSliceStateBytes = 16384;  // Aligned to a cache line.

// The launch rules. The entries are offsets into the image.
inline constexpr std::string_view kRowsEntry = "rows_entry";
inline constexpr std::string_view kFinishEntry = "finish_entry";
inline constexpr std::string_view kFinishChunks = "finish_blocks";
inline constexpr std::string_view kPartialBytes = "partial_bytes";  // Zero without column sums.
// The kernel reads this many rows ahead of the one that it stores; one, if the rule is absent.
inline constexpr std::string_view kLookaheadRows = "lookahead_rows";
inline constexpr std::string_view kStoresLoneSums = "stores_lone_sums";  // Zero if absent.
// These three are absent unless the rows are very wide.
inline constexpr std::string_view kSliceEntry = "slice_entry";
inline constexpr std::string_view kSlices = "slices";
inline constexpr std::string_view kSliceSteps = "slice_steps";

}  // namespace nj::cpu
