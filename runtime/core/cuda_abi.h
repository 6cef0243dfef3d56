// The contract between generated CUDA kernels and their launcher. Kernels in released bundles have
// these offsets built in, so this header includes nothing of normjit's.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace nj::cuda {

// A kernel has one such parameter for each part that it joins. It is made of 8-byte words, which
// may end after the last operand. A tail may follow there: kMoreEps doubles, for the norms after
// the first, then the part's Blocks, and then an Extent for each operand that has one.
//
// Column sums that keep one row for each outer index take that index from blockIdx.y. `rows` and
// `workers` then count those of one outer index.
struct KernelArguments {
  static constexpr size_t kOperands = 24;
  static constexpr size_t kMoreEps = 3;

  struct Buffer {
    const void* data;
    int64_t outer_stride;  // In elements.
    int64_t inner_stride;
  };

  // A further axis of an operand, as in normjit_extent. Without pages, each index is a page.
  struct Extent {
    int64_t count;
    int64_t stride;  // In elements, as page_stride is.
    int64_t page_size;
    uint64_t page_reciprocal;  // (2^64 - 1) / page_size, which spares a division.
    int64_t page_stride;
  };

  // Those of the grid that work on a part.
  struct Blocks {
    int64_t begin;
    int64_t end;
  };

  struct Tail {
    std::array<double, kMoreEps> more_eps;
    Blocks blocks;
    std::array<Extent, kOperands> extents;
  };

  int64_t rows;
  int64_t inner;
  uint64_t inner_reciprocal;  // (2^64 - 1) / inner, which spares every thread a division.
  int64_t workers;            // Worker w takes the rows w, w + workers, w + 2 * workers, ...
  double eps;
  void* workspace;                         // Each worker's column sums, kPartialBytes apart.
  std::array<Buffer, kOperands> operands;  // In the order of the artifact's operands.
  Tail room_for_tail;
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
static_assert(offsetof(KernelArguments::Tail, more_eps) == 0);
static_assert(offsetof(KernelArguments::Tail, blocks) == 24);
static_assert(offsetof(KernelArguments::Tail, extents) == 40);
static_assert(offsetof(KernelArguments, rows) == 0);
static_assert(offsetof(KernelArguments, inner) == 8);
static_assert(offsetof(KernelArguments, inner_reciprocal) == 16);
static_assert(offsetof(KernelArguments, workers) == 24);
static_assert(offsetof(KernelArguments, eps) == 32);
static_assert(offsetof(KernelArguments, workspace) == 40);
static_assert(offsetof(KernelArguments, operands) == 48);

// The kernels. The second is there if any operand can be less aligned than its access_bytes(), and
// the third, which adds up the workers' column sums, if kPartialBytes is not zero.
inline constexpr const char* kRowsEntry = "normjit_rows";
inline constexpr const char* kUnalignedEntry = "normjit_rows_unaligned";
inline constexpr const char* kFinishEntry = "normjit_finish";

// The section "binary" is a cubin or PTX. Beside a cubin, this one has PTX for newer GPUs.
inline constexpr std::string_view kPtxSection = "ptx";
// Beside PTX, this one may have better PTX, of a version that the oldest drivers do not know.
inline constexpr std::string_view kNewerPtxSection = "newer_ptx";

// The launch rules.
inline constexpr std::string_view kChunk = "chunk";  // Elements that a thread moves at a time.
inline constexpr std::string_view kThreads = "threads";
inline constexpr std::string_view kBlockRows = "block_rows";
inline constexpr std::string_view kSharedBytes = "shared_bytes";
inline constexpr std::string_view kPartialBytes = "partial_bytes";
// There if the code has instructions that only its own compute capability knows.
inline constexpr std::string_view kExactCapability = "exact_capability";
// The blocks of a cluster, which together take the rows of one. It is there only if that is over 1.
inline constexpr std::string_view kCluster = "cluster";
// What kRowsEntry needs, if that is less than kSharedBytes.
inline constexpr std::string_view kAlignedSharedBytes = "aligned_shared_bytes";
// There if the code counts rows in 32 bits.
inline constexpr std::string_view kMaxRows = "max_rows";
// The first driver, such as 12010, that takes kNewerPtxSection.
inline constexpr std::string_view kNewerPtxDriver = "newer_ptx_driver";
// These are there only with column sums; without, every row has a worker of its own.
inline constexpr std::string_view kMaxWorkers = "max_workers";
inline constexpr std::string_view kFinishBlocks = "finish_blocks";
inline constexpr std::string_view kFinishThreads = "finish_threads";
inline constexpr std::string_view kFinishSharedBytes = "finish_shared_bytes";

inline constexpr int64_t kWidestAccess = 16;

// From this compute capability on, kernels wait for their predecessor before they touch memory, and
// so can be launched as its programmatic dependents.
inline constexpr int kDependentLaunchCapability = 90;
inline constexpr int kClusterCapability = 90;

// 90 for "sm_90".
inline int capability_of(const std::string& arch) {
  return std::stoi(arch.substr(std::string_view("sm_").size()));
}

}  // namespace nj::cuda
