// The contract between generated CUDA kernels and their launcher. Kernels in released bundles have
// these offsets built in, so this header includes nothing of normjit's.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace nj::cuda {

// Every kernel's one parameter: 8-byte words, which end after the artifact's last operand. With
// several norms, kMoreEps doubles follow there, for those after the first.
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

  int64_t rows;
  int64_t inner;
  uint64_t inner_reciprocal;  // (2^64 - 1) / inner, which spares every thread a division.
  int64_t workers;            // Worker w takes the rows w, w + workers, w + 2 * workers, ...
  double eps;
  void* workspace;  // Each worker's column sums, kPartialBytes apart.
  // In the order of the artifact's operands, with room for the further eps.
  std::array<Buffer, kOperands + 1> operands;
};

static_assert(offsetof(KernelArguments::Buffer, data) == 0);
static_assert(offsetof(KernelArguments::Buffer, outer_stride) == 8);
static_assert(offsetof(KernelArguments::Buffer, inner_stride) == 16);
static_assert(sizeof(KernelArguments::Buffer) == 24);
static_assert(sizeof(KernelArguments::Buffer) == KernelArguments::kMoreEps * sizeof(double));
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

// The launch rules.
inline constexpr std::string_view kChunk = "chunk";  // Elements that a thread moves at a time.
inline constexpr std::string_view kThreads = "threads";
inline constexpr std::string_view kBlockRows = "block_rows";
inline constexpr std::string_view kSharedBytes = "shared_bytes";
inline constexpr std::string_view kPartialBytes = "partial_bytes";
// These are there only with column sums; without, every row has a worker of its own.
inline constexpr std::string_view kMaxWorkers = "max_workers";
inline constexpr std::string_view kFinishBlocks = "finish_blocks";
inline constexpr std::string_view kFinishThreads = "finish_threads";
inline constexpr std::string_view kFinishSharedBytes = "finish_shared_bytes";

inline constexpr int64_t kWidestAccess = 16;

// From this compute capability on, kernels wait for their predecessor before they touch memory, and
// so can be launched as its programmatic dependents.
inline constexpr int kDependentLaunchCapability = 90;

// 90 for "sm_90".
inline int capability_of(const std::string& arch) {
  return std::stoi(arch.substr(std::string_view("sm_").size()));
}

}  // namespace nj::cuda
