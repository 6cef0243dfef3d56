// The contract between generated CPU code and its launcher. It is part of the artifact format.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "runtime/core/operand.h"

namespace nj::cpu {

// Generated code knows these offsets, so a new field goes at the end.
struct KernelArguments {
  struct Buffer {
    const void* data;
    int64_t outer_stride;  // In bytes.
    int64_t inner_stride;
  };

  int64_t inner;
  double eps;
  // Non-zero if all per-element outputs should bypass the caches; their rows are then aligned to
  // kStreamAlignment. Only kernels without the rule kLookaheadRows read it.
  int64_t stream_stores;
  std::array<Buffer, kOperandCount> operands;  // In the order of the artifact's operands.
  // Non-zero if the operands are too large to be expected in the caches.
  int64_t is_large;
  // Non-zero for an output that should bypass the caches: the bytes that its rows are aligned to,
  // from kStreamAlignment up.
  std::array<uint8_t, kOperandCount> stream_alignments;
};

inline constexpr int64_t kStreamAlignment = 16;
inline constexpr int64_t kCacheLineBytes = 64;

// Computes the rows from `begin` up to `end`. With column sums, it leaves theirs in `partial`.
using RowsFunction = void (*)(const KernelArguments* arguments, int64_t begin, int64_t end,
                              void* partial);

// Adds up `count` neighbouring partials, and stores the column sums of the blocks of columns from
// `begin` up to `end`.
using FinishFunction = void (*)(const KernelArguments* arguments, int64_t begin, int64_t end,
                                const void* partials, int64_t count);

// The launch rules. The entries are offsets into the image.
inline constexpr std::string_view kRowsEntry = "rows_entry";
inline constexpr std::string_view kFinishEntry = "finish_entry";
inline constexpr std::string_view kFinishBlocks = "finish_blocks";
inline constexpr std::string_view kPartialBytes = "partial_bytes";  // Zero without column sums.
// The kernel reads this many rows ahead of the one that it stores; one, if the rule is absent.
inline constexpr std::string_view kLookaheadRows = "lookahead_rows";

}  // namespace nj::cpu
