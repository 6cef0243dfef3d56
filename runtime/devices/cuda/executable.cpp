#include "runtime/devices/cuda/executable.h"

#include <algorithm>
#include <cstdlib>
#include <limits>

#include "runtime/devices/cuda/arguments.h"
#include "runtime/devices/cuda/context.h"
#include "runtime/devices/cuda/library.h"
#include "runtime/devices/passes.h"
#include "runtime/host/cancellation.h"

namespace nj::cuda {
namespace {

constexpr int64_t kMaxSegments = 65535;  // The grid's second dimension.
constexpr int64_t kSharedBytesWithoutOptIn = int64_t{48} << 10;

constexpr int kFirstDriverToCaptureDependents = 12030;

// A cubin runs on the later GPUs of its major version, but for those of Tegra, which are
// integrated. It needs a driver of its own major version of CUDA. The driver compiles PTX for any
// newer GPU.
std::string_view choose_section(const Artifact& artifact, int device) {
  if (!artifact.sections.contains(kPtxSection)) {
    const bool has_newer = artifact.sections.contains(kNewerPtxSection) &&
                           driver_version() >= artifact.rule(kNewerPtxDriver);
    return has_newer ? kNewerPtxSection : "binary";
  }
  if (std::strtol(artifact.toolchain_version.c_str(), nullptr, 10) > driver_version() / 1000) {
    throw OldDriver(fmt::format(
        "this kernel is from NVRTC {}, and the driver supports only CUDA {}; update the driver, or "
        "choose the toolchain mlir",
        artifact.toolchain_version, driver_version_name()));
  }
  const int wanted = capability_of(artifact.request.target.arch);
  const int capability = capability_of_device(device);
  const bool is_compatible = capability == wanted || (capability / 10 == wanted / 10 &&
                                                      device_attribute(device, kIsIntegrated) == 0);
  return is_compatible ? "binary" : kPtxSection;
}

const std::string& choose_image(const Artifact& artifact) {
  const Target& target = artifact.request.target;
  const int device = current_device();
  const int capability = capability_of_device(device);
  if (capability < capability_of(target.arch)) {
    fail(NORMJIT_UNAVAILABLE, "this GPU is sm_{}, and cannot run code for {}", capability,
         target.name());
  }
  if (capability != capability_of(target.arch) &&
      artifact.launch_rules.contains(kExactCapability)) {
    fail(NORMJIT_UNAVAILABLE,
         "this kernel for {} converts to fp4 with an instruction of that GPU alone; compile it for "
         "cuda:sm_{}",
         target.name(), capability);
  }
  if (const int limit = device_attribute(device, kSharedBytesWithOptIn);
      artifact.rule(kSharedBytes) > limit) {
    fail(NORMJIT_UNAVAILABLE,
         "this kernel for {} needs {} bytes of shared memory, and this GPU has {}; compile it for "
         "cuda:sm_{}",
         target.name(), artifact.rule(kSharedBytes), limit, capability);
  }
  return section(artifact.sections, choose_section(artifact, device));
}

struct Entry {
  KernelHandle kernel = nullptr;
  int64_t threads = 0;
  int64_t shared_bytes = 0;
  int64_t cluster_blocks = 1;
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
        writer_(artifact),
        partial_bytes_(artifact.rule(kPartialBytes)),
        can_be_dependent_(capability_of(artifact.request.target.arch) >=
                          kDependentLaunchCapability),
        can_capture_dependent_(driver_version() >= kFirstDriverToCaptureDependents),
        keeps_outer_(sums_one_axis(artifact.operands)) {
    if (artifact.launch_rules.contains(kJoinsPassesRule)) {
      for (const Artifact& pass : passes_of(artifact)) {
        parts_.emplace_back(pass);
      }
    }
    const int64_t shared_bytes = artifact.rule(kSharedBytes);
    aligned_ = make_entry(kRowsEntry, artifact.rule(kThreads),
                          setting_or(artifact.launch_rules, kAlignedSharedBytes, shared_bytes));
    if (writer_.can_be_unaligned() ||
        std::ranges::any_of(parts_, &ArgumentWriter::can_be_unaligned)) {
      unaligned_ = make_entry(kUnalignedEntry, aligned_.threads, shared_bytes);
    }
    aligned_.cluster_blocks = unaligned_.cluster_blocks = writer_.cluster_blocks();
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
        library_.load_now(kernel);
      }
    }
  }

  size_t workspace_size(int64_t rows) const override {
    return static_cast<size_t>(std::min(rows, max_workers_) * partial_bytes_);
  }

  void launch(const normjit_launch_args& args, const KernelParameters& parameters) const override {
    const NoCancellation no_cancellation;
    if (!parts_.empty()) {
      launch_parts(args, parameters);
      return;
    }
    KernelArguments arguments;
    arguments.rows = keeps_outer_ ? args.inner : args.outer * args.inner;
    arguments.workers =
        std::min(arguments.rows, keeps_outer_ ? workers_of_each(args.outer) : max_workers_);
    const Entry& entry = writer_.write(args, parameters, arguments) ? aligned_ : unaligned_;
    if (!writer_.can_take(args, arguments)) {
      reject("one launch of this kernel takes at most {} rows, not {}", writer_.max_rows(),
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
        writer_.skip_outer(most, arguments);
      }
      enqueue_segments(entry, std::min(most, args.outer - first), args, arguments);
    }
  }

 private:
  Entry make_entry(const char* name, int64_t threads, int64_t shared_bytes) const {
    const Entry entry{
        .kernel = library_.kernel(name), .threads = threads, .shared_bytes = shared_bytes};
    opt_in_to_shared_memory(entry);
    return entry;
  }

  // Each part has its own parameter, and its own range of one grid's blocks.
  void launch_parts(const normjit_launch_args& args, const KernelParameters& parameters) const {
    std::array<KernelArguments, kMaxParts> all;
    std::array<void*, kMaxParts> pointers = {};
    normjit_launch_args own = args;
    bool is_aligned = true;
    bool fits = true;
    int64_t blocks = 0;
    for (size_t part = 0; part < parts_.size(); ++part) {
      KernelArguments& arguments = all.at(part);
      own.inner = parameters.inner[part];
      arguments.rows = arguments.workers = own.outer * own.inner;
      is_aligned = parts_[part].write(own, parameters, arguments) && is_aligned;
      const int64_t end = blocks + parts_[part].count_blocks(own, arguments.workers);
      parts_[part].write_blocks({.begin = blocks, .end = end}, arguments);
      fits = fits && parts_[part].can_take(own, arguments);
      pointers[part] = &arguments;
      blocks = end;
    }
    if (!fits || blocks > kMaxBlocks) {
      reject("{} outer rows are more than one launch of this kernel takes", args.outer);
    }
    const ContextScope scope = ContextScope::for_stream(args.stream);
    enqueue(is_aligned ? aligned_ : unaligned_, blocks, 1, args, pointers.data());
  }

  // Whole blocks for each outer index, since a block cannot take rows of two.
  int64_t workers_of_each(int64_t segments) const {
    const int64_t block_rows = writer_.block_rows();
    const int64_t blocks = std::max<int64_t>(max_workers_ / segments / block_rows, 1);
    return std::min(blocks * block_rows, max_workers_);
  }

  // A segment is the rows that have one sum: all of them, or those of one outer index.
  void enqueue_segments(const Entry& entry, int64_t segments, const normjit_launch_args& args,
                        KernelArguments& arguments) const {
    void* parameter = &arguments;
    if (const int64_t blocks = writer_.count_blocks(args, arguments.workers); blocks > 0) {
      enqueue(entry, blocks, segments, args, &parameter);
    }
    if (partial_bytes_ > 0) {
      enqueue(finish_, finish_blocks_, segments, args, &parameter);
    }
  }

  bool is_dependent(const normjit_launch_args& args) const {
    if (!can_be_dependent_ || (args.flags & NORMJIT_LAUNCH_DEPENDENT) == 0) {
      return false;
    }
    int capture = 0;
    if (!can_capture_dependent_) {
      driver().is_capturing(args.stream, &capture);
    }
    return capture == 0;
  }

  void enqueue(const Entry& entry, int64_t blocks, int64_t segments,
               const normjit_launch_args& args, void** parameters) const {
    std::array<LaunchAttribute, 2> attributes;
    unsigned count = 0;
    if (entry.cluster_blocks > 1) {
      attributes.at(count++) = {.id = kClusterDimension,
                                .value = {static_cast<int>(entry.cluster_blocks), 1, 1}};
    }
    if (is_dependent(args)) {
      attributes.at(count++) = {.id = kProgrammaticStreamSerialization, .value = {1}};
    }
    const LaunchConfig config{
        .grid = {static_cast<unsigned>(blocks), static_cast<unsigned>(segments), 1},
        .block = {static_cast<unsigned>(entry.threads), 1, 1},
        .shared_bytes = static_cast<unsigned>(entry.shared_bytes),
        .stream = args.stream,
        .attributes = count > 0 ? attributes.data() : nullptr,
        .attribute_count = count};
    driver().launch(&config, entry.kernel, parameters, nullptr);
  }

  Library library_;
  ArgumentWriter writer_;
  std::vector<ArgumentWriter> parts_;  // If the kernel joins any.
  Entry aligned_;
  Entry unaligned_;
  Entry finish_;
  int64_t partial_bytes_;
  int64_t max_workers_ = std::numeric_limits<int64_t>::max();
  int64_t finish_blocks_ = 0;
  bool can_be_dependent_;
  bool can_capture_dependent_;
  bool keeps_outer_;  // Its column sums have a row for each outer index.
};

}  // namespace

std::shared_ptr<const Executable> load_executable(const Artifact& artifact) {
  const ContextScope scope = ContextScope::for_stream(nullptr);
  auto executable = std::make_shared<CudaExecutable>(artifact);
  executable->prepare();  // A driver that loads lazily refuses code only then.
  return executable;
}

}  // namespace nj::cuda
