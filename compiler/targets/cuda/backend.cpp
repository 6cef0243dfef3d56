#include "compiler/targets/cuda/backend.h"

#include "compiler/targets/cuda/candidates.h"
#include "compiler/targets/cuda/conversions.h"
#include "compiler/targets/cuda/gpus.h"
#include "compiler/targets/cuda/kernels.h"
#include "compiler/targets/cuda/writers.h"
#include "compiler/toolchains/mlir/toolchain.h"
#include "compiler/toolchains/nvrtc/toolchain.h"
#include "runtime/core/cuda_abi.h"
#include "runtime/core/error.h"

namespace nj::cuda {
namespace {

constexpr std::string_view kNvrtc = "nvrtc";
constexpr std::string_view kMlir = "mlir";

// sm_89 converts to fp8 as later GPUs do, but PTX has let it only since CUDA 12.1.
constexpr int kFirstFp8Capability = 89;
constexpr int kFirstFp8PtxVersion = 81;
constexpr int kFirstFp8Driver = 12010;

// Why a toolchain cannot be used; empty if it can.
std::string obstacle_to(const std::function<void()>& use) {
  try {
    use();
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

std::string_view choose_toolchain(const Job& job) {
  if (!job.toolchain.empty()) {
    return job.toolchain;
  }
  const std::string nvrtc_obstacle = obstacle_to([&] { nvrtc::require(capability_of(job.arch)); });
  if (nvrtc_obstacle.empty()) {
    return kNvrtc;
  }
  if (const std::string obstacle = obstacle_to(mlir_toolchain::version); !obstacle.empty()) {
    fail(NORMJIT_UNAVAILABLE, "compiling for CUDA needs NVRTC or MLIR. NVRTC: {}. MLIR: {}",
         nvrtc_obstacle, obstacle);
  }
  return kMlir;
}

std::vector<Part> schedule_parts(const Job& job) {
  const int capability = capability_of(job.arch);
  if (job.earlier_parts.empty()) {
    return {{&job.program, choose_schedule(job.program, capability, job.schedule)}};
  }
  if (!job.schedule.empty()) {
    reject("the parts of an op share one CUDA kernel, whose schedule takes no overrides");
  }
  std::vector<const ir::Program*> programs;
  for (const ir::Program& program : job.earlier_parts) {
    programs.push_back(&program);
  }
  programs.push_back(&job.program);
  std::vector<Part> parts;
  for (Schedule& schedule : choose_joined_schedules(programs, capability)) {
    parts.push_back({programs[parts.size()], std::move(schedule)});
  }
  return parts;
}

// Source and launch rules.
Compiled generate(std::vector<Part> parts, std::string_view toolchain, bool is_for_cuda_12_0) {
  for (Part& part : parts) {
    part.schedule.has_fp8_instruction =
        part.schedule.capability >= kFirstFp8Capability + (is_for_cuda_12_0 ? 1 : 0);
  }
  const std::unique_ptr<Writer> writer =
      toolchain == kMlir ? make_mlir_writer(parts) : make_cpp_writer(parts);
  Compiled compiled;
  compiled.earlier_rules = write_kernels(*writer);
  compiled.launch_rules = std::move(compiled.earlier_rules.back());
  compiled.earlier_rules.pop_back();
  compiled.sections["source"] = writer->finish();
  compiled.toolchain = toolchain;
  return compiled;
}

Compiled compile_with_nvrtc(const std::vector<Part>& parts, const std::string& arch) {
  Compiled compiled = generate(parts, kNvrtc, nvrtc::version() == "12.0");
  nvrtc::Output output = nvrtc::compile(compiled.sections["source"], arch);
  compiled.sections["binary"] = std::move(output.cubin);
  compiled.sections.emplace(kPtxSection, std::move(output.ptx));
  compiled.toolchain_version = nvrtc::version();
  return compiled;
}

// The binary suits every driver that knows the GPU.
Compiled compile_with_mlir(const std::vector<Part>& parts, const std::string& arch) {
  const auto ptx_of = [&](const Compiled& generated, int version) {
    return mlir_toolchain::compile_to_assembly(
        section(generated.sections, "source"),
        {.triple = "nvptx64-nvidia-cuda", .cpu = arch, .features = fmt::format("+ptx{}", version)});
  };
  const int capability = capability_of(arch);
  Compiled compiled = generate(parts, kMlir, true);
  compiled.sections["binary"] = ptx_of(compiled, gpu_of(capability).first_ptx_version);
  if (capability == kFirstFp8Capability && stores_fp8(parts)) {
    compiled.sections.emplace(kNewerPtxSection,
                              ptx_of(generate(parts, kMlir, false), kFirstFp8PtxVersion));
    compiled.launch_rules.emplace(kNewerPtxDriver, kFirstFp8Driver);
  }
  compiled.toolchain_version = mlir_toolchain::version();
  return compiled;
}

class CudaBackend final : public Backend {
 public:
  std::span<const std::string_view> schedule_keys() const override { return cuda::schedule_keys(); }

  std::vector<Settings> candidates(const Job& job) const override {
    return job.earlier_parts.empty() ? list_candidates(job.program, capability_of(job.arch))
                                     : Backend::candidates(job);
  }

  bool keeps_order(const Job& job) const override {
    return keeps_default_order(job.program, capability_of(job.arch), job.schedule);
  }

  std::string source(const Job& job) const override {
    const bool has_toolchain = obstacle_to([&] { choose_toolchain(job); }).empty();
    const std::string_view toolchain = has_toolchain ? choose_toolchain(job) : kNvrtc;
    return section(generate(schedule_parts(job), toolchain, false).sections, "source");
  }

  std::string assembly(const Job& job) const override {
    const Compiled compiled = compile(job);
    const std::string_view best = compiled.toolchain == kMlir ? kNewerPtxSection : kPtxSection;
    return section(compiled.sections, compiled.sections.contains(best) ? best : "binary");
  }

  Compiled compile(const Job& job) const override {
    const std::string_view toolchain = choose_toolchain(job);
    const std::vector<Part> parts = schedule_parts(job);
    const std::string arch = job.arch + (converts_to_fp4(parts) ? "a" : "");
    return toolchain == kMlir ? compile_with_mlir(parts, arch) : compile_with_nvrtc(parts, arch);
  }

  std::string describe_toolchain(std::string_view toolchain) const override {
    if (toolchain == kMlir) {
      return fmt::format("LLVM {}", mlir_toolchain::version());
    }
    return fmt::format("NVRTC {} ({})", nvrtc::version(), nvrtc::location());
  }
};

}  // namespace

const Backend& backend() {
  static const CudaBackend kBackend;
  return kBackend;
}

}  // namespace nj::cuda
