#include "compiler/targets/cuda/backend.h"

#include "compiler/targets/cuda/candidates.h"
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
Compiled generate(const Job& job, std::string_view toolchain) {
  const std::vector<Part> parts = schedule_parts(job);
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
    return section(generate(job, has_toolchain ? choose_toolchain(job) : kNvrtc).sections,
                   "source");
  }

  std::string assembly(const Job& job) const override {
    const Compiled compiled = compile(job);
    return section(compiled.sections, compiled.toolchain == kMlir ? "binary" : kPtxSection);
  }

  Compiled compile(const Job& job) const override {
    Compiled compiled = generate(job, choose_toolchain(job));
    const std::string& source = compiled.sections["source"];
    const int capability = capability_of(job.arch);
    const std::string arch =
        job.arch + (compiled.launch_rules.contains(kExactCapability) ? "a" : "");
    if (compiled.toolchain == kMlir) {
      compiled.sections["binary"] = mlir_toolchain::compile_to_assembly(
          source, {.triple = "nvptx64-nvidia-cuda",
                   .cpu = arch,
                   .features = fmt::format("+ptx{}", gpu_of(capability).first_ptx_version)});
      compiled.toolchain_version = mlir_toolchain::version();
    } else {
      nvrtc::Output output = nvrtc::compile(source, arch);
      compiled.sections["binary"] = std::move(output.cubin);
      compiled.sections.emplace(kPtxSection, std::move(output.ptx));
      compiled.toolchain_version = nvrtc::version();
    }
    return compiled;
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
