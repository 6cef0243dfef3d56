#include "runtime/devices/ascend/executable.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <list>
#include <mutex>

#include "runtime/core/ascend_abi.h"
#include "runtime/core/error.h"
#include "runtime/devices/ascend/acl.h"
#include "runtime/devices/ascend/grid.h"
#include "runtime/devices/extents.h"
#include "runtime/host/cancellation.h"
#include "runtime/host/float_mode.h"

namespace nj::ascend {
namespace {

// 310P runs vector kernels on its AI cores; 910B has cores of their own for them.
struct CoreKind {
  int count_attribute;
  int limit_type;
  uint32_t binary_magic;
};

constexpr CoreKind kAiCore{.count_attribute = 101, .limit_type = 0, .binary_magic = 0x43554245};
constexpr CoreKind kVectorCore{.count_attribute = 201, .limit_type = 1, .binary_magic = 0x41415246};
constexpr int kMagicOption = 2;

bool is_310p(std::string_view arch) {
  return arch == "310p";
}

const CoreKind& core_kind(std::string_view arch) {
  return is_310p(arch) ? kAiCore : kVectorCore;
}

// Each limit is the device's count of cores unless the host has set one.
int64_t allowed_cores(std::string_view arch, void* stream) {
  uint32_t of_thread = 0;
  uint32_t of_stream = 0;
  acl().get_thread_limit(core_kind(arch).limit_type, &of_thread);
  acl().get_stream_limit(stream, core_kind(arch).limit_type, &of_stream);
  return std::max(std::min(of_thread, of_stream), 1U);
}

// The binary in one context. Modules form a list that only grows, so launches walk it without a
// lock.
class Module {
 public:
  Module(void* context, std::string_view arch, const std::string& bytes, bool has_sums,
         const Module* older)
      : context_(context), older_(older) {
    BinaryLoadOption option{.type = kMagicOption, .value = {core_kind(arch).binary_magic}};
    const BinaryLoadOptions options{.options = &option, .count = 1};
    acl().load_binary(bytes.data(), bytes.size(), &options, &binary_);
    int status = acl().get_function.status(binary_, kEntryName, &function_);
    if (status == 0 && has_sums) {
      status = acl().get_function.status(binary_, kFinishName, &finish_);
    }
    if (status != 0) {
      acl().unload_binary.status(binary_);
      fail_acl_call("aclrtBinaryGetFunction", status);
    }
  }

  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  // If the context is gone, so is the binary.
  ~Module() {
    void* previous = nullptr;
    acl().get_context.status(&previous);
    if (acl().set_context.status(context_) == 0) {
      acl().unload_binary.status(binary_);
    }
    if (previous != nullptr) {
      acl().set_context.status(previous);
    }
  }

  void* context() const { return context_; }
  const Module* older() const { return older_; }
  void* function() const { return function_; }
  void* finish() const { return finish_; }

 private:
  void* context_;
  const Module* older_;
  void* binary_ = nullptr;
  void* function_ = nullptr;
  void* finish_ = nullptr;
};

static_assert(std::tuple_size_v<decltype(LaunchParameters::eps)> == kMaxNorms);

// The parameters of one launch, end to end.
class Parameters {
 public:
  template <typename Part>
  void append(const Part& part, size_t size = sizeof(Part)) {
    std::memcpy(&bytes_.at(size_), &part, size);
    size_ += size;
  }

  void launch(void* function, int64_t cores, void* stream) {
    acl().launch(function, cores, stream, nullptr, bytes_.data(), size_, nullptr, 0);
  }

 private:
  static constexpr size_t kCapacity =
      (NORMJIT_MAX_OPERANDS * (sizeof(OperandParameters) + sizeof(ExtentParameters))) +
      sizeof(LaunchParameters) + sizeof(SumParameters);

  alignas(OperandParameters) std::array<char, kCapacity> bytes_ = {};
  size_t size_ = 0;
};

class AscendExecutable final : public Executable {
 public:
  explicit AscendExecutable(const Artifact& artifact)
      : arch_(artifact.request.target.arch),
        operands_(artifact.operands),
        eps_count_(setting_or(artifact.launch_rules, kEpsCount, 1)),
        shares_blocks_(setting_or(artifact.launch_rules, kSharesDataBlocks, 0) != 0),
        slicing_(operands_),
        binary_(section(artifact.sections, "binary")) {}

  void prepare() const override {
    void* context = ensure_context();
    const std::scoped_lock lock(mutex_);
    if (find(context) == nullptr) {
      newest_.store(
          &modules_.emplace_back(context, arch_, binary_, slicing_.has_sums(), newest_.load()));
    }
  }

  size_t workspace_size(int64_t rows) const override { return slicing_.workspace_size(rows); }

  void launch(const normjit_launch_args& given, const KernelParameters& parameters) const override {
    const NoCancellation no_cancellation;
    const DefaultFloatMode float_mode;  // For the rounding of eps.
    const Module& module = current_module();
    const normjit_launch_args args = arrange_rows(given, operands_);
    const int64_t rows = args.outer * args.inner;
    const int64_t allowed = allowed_cores(arch_, args.stream);
    Parameters packed = pack(args, parameters);
    if (!slicing_.has_sums()) {
      const int64_t cores = std::min(
          allowed, is_310p(arch_) ? cores_for_block_stores(args, operands_, shares_blocks_) : rows);
      if (shares_blocks_) {
        clear_shared_blocks(args, cores);
      }
      packed.launch(module.function(), cores, args.stream);
      return;
    }
    const SumParameters sums = slicing_.parameters(args);
    packed.append(sums);
    if (sums.splits > 0) {
      const int64_t cores = std::min({allowed, slicing_.slots(rows), sums.groups * sums.splits});
      packed.launch(module.function(), cores, args.stream);
    }
    if (sums.splits != 1) {
      packed.launch(module.finish(), allowed, args.stream);
    }
  }

 private:
  Parameters pack(const normjit_launch_args& args, const KernelParameters& parameters) const {
    Parameters packed;
    for (const OperandSpec& spec : operands_) {
      const normjit_buffer& buffer = args.operands[index_of(spec.slot)];
      packed.append(OperandParameters{.data = buffer.data,
                                      .outer_stride = buffer.outer_stride,
                                      .inner_stride = buffer.inner_stride});
    }
    LaunchParameters counts{.outer = args.outer, .inner = args.inner, .eps = {}};
    std::ranges::transform(parameters.eps, counts.eps.begin(),
                           [](double eps) { return static_cast<float>(eps); });
    packed.append(counts, launch_parameter_bytes(eps_count_));
    for (const OperandSpec& spec : operands_) {
      if (spec.has_extent()) {
        const normjit_extent extent = extent_of(spec, args);
        packed.append(ExtentParameters{.count = extent.count,
                                       .stride = extent.stride,
                                       .page_size = extent.page_size,
                                       .page_stride = extent.page_stride});
      }
    }
    return packed;
  }

  void clear_shared_blocks(const normjit_launch_args& args, int64_t cores) const {
    const int64_t rows = args.outer * args.inner;
    for (const OperandSpec& spec : operands_) {
      if (shares_data_blocks(spec, rows, cores)) {
        const auto bytes = static_cast<size_t>(rows * spec.row_bytes());
        acl().fill(const_cast<void*>(args.operands[index_of(spec.slot)].data), bytes, 0, bytes,
                   args.stream);
      }
    }
  }

  const Module* find(void* context) const {
    const Module* module = newest_.load();
    while (module != nullptr && module->context() != context) {
      module = module->older();
    }
    return module;
  }

  const Module& current_module() const {
    void* context = nullptr;
    if (acl().get_context.status(&context) != 0) {
      fail(NORMJIT_DEVICE_ERROR, "this thread has no Ascend device; call aclrtSetDevice on it");
    }
    const Module* module = find(context);
    if (module == nullptr) {
      fail(NORMJIT_DEVICE_ERROR,
           "the kernel is not loaded on this thread's Ascend device; create it once while that "
           "device's context is current");
    }
    return *module;
  }

  std::string arch_;
  std::vector<OperandSpec> operands_;
  size_t eps_count_;
  bool shares_blocks_;
  Slicing slicing_;
  std::string binary_;
  mutable std::mutex mutex_;
  mutable std::list<Module> modules_;
  mutable std::atomic<const Module*> newest_ = nullptr;
};

}  // namespace

std::shared_ptr<const Executable> load_executable(const Artifact& artifact) {
  return std::make_shared<AscendExecutable>(artifact);
}

int64_t count_cores(std::string_view arch) {
  int32_t index = 0;
  acl().get_device(&index);
  int64_t cores = 0;
  acl().get_device_info(index, core_kind(arch).count_attribute, &cores);
  return cores;
}

}  // namespace nj::ascend
