#include "runtime/devices/cuda/executable.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "runtime/core/cuda_access.h"
#include "runtime/core/numeric.h"
#include "runtime/devices/cuda/context.h"
#include "runtime/devices/cuda/library.h"
#include "runtime/devices/passes.h"
#include "runtime/host/cancellation.h"

namespace nj::cuda {
namespace {

static_assert(kMaxOperands == KernelArguments::kOperands);
static_assert(kMaxNorms == 1 + KernelArguments::kMoreEps);

constexpr int64_t kMaxBlocks = std::numeric_limits<int32_t>::max();
constexpr int64_t kMaxSegments = 65535;  // The grid's second dimension.
constexpr int64_t kSharedBytesWithoutOptIn = int64_t{48} << 10;

// A cubin runs only within its own major version. The driver compiles PTX for any newer GPU.
const std::string& choose_image(const Artifact& artifact) {
  const Target& target = artifact.request.target;
  const int device = current_device();
  const int capability = capability_of_device(device);
  if (capability < capability_of(target.arch)) {
    fail(NORMJIT_UNAVAILABLE, "this GPU is sm_{}, and cannot run code for {}", capability,
         target.name());
  }
  if (const int limit = device_attribute(device, kSharedBytesWithOptIn);
      artifact.rule(kSharedBytes) > limit) {
    fail(NORMJIT_UNAVAILABLE,
         "this kernel for {} needs {} bytes of shared memory, and this GPU has {}; compile it for "
         "cuda:sm_{}",
         target.name(), artifact.rule(kSharedBytes), limit, capability);
  }
  const bool needs_ptx = capability / 10 != capability_of(target.arch) / 10;
  return section(artifact.sections,
                 needs_ptx && artifact.sections.contains(kPtxSection) ? kPtxSection : "binary");
}

struct Entry {
  KernelHandle kernel = nullptr;
  int64_t threads = 0;
  int64_t shared_bytes = 0;
};

// A launch may be on any device's stream, and each device has its own setting. Those that cannot
// run the kernel at all refuse it, which matters only for the current one.
void opt_in_to_shared_memory(const Entry& entry) {
  if (entry.shared_bytes <= kSharedBytesWithoutOptIn) {
    return;
  }
  for (const int device : all_devices()) {
    const Result result = driver().set_kernel_attribute.unchecked(
        kMaxDynamicSharedBytes, static_cast<int>(entry.shared_bytes), entry.kernel, device);
    if (result != kSuccess && device == current_device()) {
      fail_in_driver("cuKernelSetAttribute", result);
    }
  }
}

class CudaExecutable final : public Executable {
 public:
  explicit CudaExecutable(const Artifact& artifact)
      : library_(choose_image(artifact)),
        block_rows_(artifact.rule(kBlockRows)),
        partial_bytes_(artifact.rule(kPartialBytes)),
        can_be_dependent_(capability_of(artifact.request.target.arch) >=
                          kDependentLaunchCapability),
        keeps_outer_(sums_one_axis(artifact.operands)) {
    const int64_t chunk = artifact.rule(kChunk);
    aligned_ = make_entry(kRowsEntry, artifact.rule(kThreads), artifact.rule(kSharedBytes));
    for (const OperandSpec& spec : artifact.operands) {
      slots_.push_back({.index = index_of(spec.slot),
                        .size = static_cast<uint64_t>(size_of(spec.dtype)),
                        .alignment_mask = static_cast<uint64_t>(access_bytes(spec, chunk) - 1)});
      if (can_be_unaligned(spec, chunk) && unaligned_.kernel == nullptr) {
        unaligned_ = make_entry(kUnalignedEntry, aligned_.threads, aligned_.shared_bytes);
      }
    }
    if (partial_bytes_ > 0) {
      max_workers_ = artifact.rule(kMaxWorkers);
      finish_blocks_ = artifact.rule(kFinishBlocks);
      finish_ = make_entry(kFinishEntry, artifact.rule(kFinishThreads),
                           artifact.rule(kFinishSharedBytes));
    }
  }

  void prepare() const override {
    const ContextScope scope = ContextScope::for_stream(nullptr);
    for (KernelHandle kernel : {aligned_.kernel, unaligned_.kernel, finish_.kernel}) {
      if (kernel != nullptr) {
        load_now(kernel);
      }
    }
  }

  size_t workspace_size(int64_t rows) const override {
    return static_cast<size_t>(std::min(rows, max_workers_) * partial_bytes_);
  }

  void launch(const normjit_launch_args& args, const KernelParameters& parameters) const override {
    const NoCancellation no_cancellation;
    KernelArguments arguments;
    arguments.rows = keeps_outer_ ? args.inner : args.outer * args.inner;
    arguments.inner = args.inner;
    arguments.inner_reciprocal = std::numeric_limits<uint64_t>::max() /
                                 static_cast<uint64_t>(std::max<int64_t>(args.inner, 1));
    arguments.workers =
        std::min(arguments.rows, keeps_outer_ ? workers_of_each(args.outer) : max_workers_);
    arguments.eps = parameters.eps[0];
    std::memcpy(&arguments.operands[slots_.size()], &parameters.eps[1],
                sizeof(KernelArguments::Buffer));
    arguments.workspace = args.workspace;
    const Entry& entry = fill_operands(args, arguments) ? aligned_ : unaligned_;

    if (ceil_div(arguments.workers, block_rows_) > kMaxBlocks) {
      reject("one launch of this kernel takes at most {} rows, not {}", kMaxBlocks * block_rows_,
             arguments.rows);
    }
    const ContextScope scope = ContextScope::for_stream(args.stream);
    if (!keeps_outer_) {
      enqueue_segments(entry, 1, args, arguments);
      return;
    }
    // The workspace holds the workers of so many outer indices at a time.
    const int64_t most =
        std::min(max_workers_ / std::max<int64_t>(arguments.workers, 1), kMaxSegments);
    for (int64_t first = 0; first < args.outer; first += most) {
      if (first > 0) {
        skip_segments(most, arguments);
      }
      enqueue_segments(entry, std::min(most, args.outer - first), args, arguments);
    }
  }

 private:
  struct Slot {
    size_t index;
    uint64_t size;
    uint64_t alignment_mask;
  };

  Entry make_entry(const char* name, int64_t threads, int64_t shared_bytes) const {
    const Entry entry{
        .kernel = library_.kernel(name), .threads = threads, .shared_bytes = shared_bytes};
    opt_in_to_shared_memory(entry);
    return entry;
  }

  // Returns whether every row of every operand is aligned for whole chunks.
  bool fill_operands(const normjit_launch_args& args, KernelArguments& arguments) const {
    uint64_t misalignment = 0;
    KernelArguments::Buffer* out = arguments.operands.data();
    for (const Slot& slot : slots_) {
      const normjit_buffer& buffer = args.operands[slot.index];
      // The stride of an axis of one row may be anything.
      *out = {.data = buffer.data,
              .outer_stride = args.outer > 1 ? buffer.outer_stride : 0,
              .inner_stride = args.inner > 1 ? buffer.inner_stride : 0};
      const uint64_t steps = static_cast<uint64_t>(out->outer_stride | out->inner_stride);
      misalignment |=
          (reinterpret_cast<uintptr_t>(buffer.data) | (steps * slot.size)) & slot.alignment_mask;
      ++out;
    }
    return misalignment == 0;
  }

  // Whole blocks for each outer index, since a block cannot take rows of two.
  int64_t workers_of_each(int64_t segments) const {
    const int64_t blocks = std::max<int64_t>(max_workers_ / segments / block_rows_, 1);
    return std::min(blocks * block_rows_, max_workers_);
  }

  void skip_segments(int64_t count, KernelArguments& arguments) const {
    for (size_t index = 0; index < slots_.size(); ++index) {
      KernelArguments::Buffer& buffer = arguments.operands[index];
      buffer.data = static_cast<const char*>(buffer.data) +
                    (count * buffer.outer_stride * static_cast<int64_t>(slots_[index].size));
    }
  }

  // A segment is the rows that have one sum: all of them, or those of one outer index.
  void enqueue_segments(const Entry& entry, int64_t segments, const normjit_launch_args& args,
                        KernelArguments& arguments) const {
    if (const int64_t blocks = ceil_div(arguments.workers, block_rows_); blocks > 0) {
      enqueue(entry, blocks, segments, args, arguments);
    }
    if (partial_bytes_ > 0) {
      enqueue(finish_, finish_blocks_, segments, args, arguments);
    }
  }

  void enqueue(const Entry& entry, int64_t blocks, int64_t segments,
               const normjit_launch_args& args, KernelArguments& arguments) const {
    static constexpr LaunchAttribute kDependent{.id = kProgrammaticStreamSerialization,
                                                .value = {1}};
    const bool is_dependent = can_be_dependent_ && (args.flags & NORMJIT_LAUNCH_DEPENDENT) != 0;
    const LaunchConfig config{
        .grid = {static_cast<unsigned>(blocks), static_cast<unsigned>(segments), 1},
        .block = {static_cast<unsigned>(entry.threads), 1, 1},
        .shared_bytes = static_cast<unsigned>(entry.shared_bytes),
        .stream = args.stream,
        .attributes = is_dependent ? &kDependent : nullptr,
        .attribute_count = is_dependent ? 1U : 0U};
    void* parameter = &arguments;
    driver().launch(&config, entry.kernel, &parameter, nullptr);
  }

  Library library_;
  Entry aligned_;
  Entry unaligned_;
  Entry finish_;
  std::vector<Slot> slots_;
  int64_t block_rows_;
  int64_t partial_bytes_;
  int64_t max_workers_ = std::numeric_limits<int64_t>::max();
  int64_t finish_blocks_ = 0;
  bool can_be_dependent_;
  bool keeps_outer_;  // Its column sums have a row for each outer index.
};

}  // namespace

std::shared_ptr<const Executable> load_executable(const Artifact& artifact) {
  const ContextScope scope = ContextScope::for_stream(nullptr);
  return std::make_shared<CudaExecutable>(artifact);
}

}  // namespace nj::cuda
