#include "compiler/targets/cpu/backend.h"

#include "compiler/targets/cpu/candidates.h"
#include "compiler/targets/cpu/emit.h"
#include "compiler/toolchains/mlir/toolchain.h"
#include "runtime/core/cpu_abi.h"

namespace nj::cpu {
namespace {

constexpr auto kEntries = std::to_array<std::pair<const char*, std::string_view>>(
    {{"rows", kRowsEntry}, {"finish", kFinishEntry}, {"slice", kSliceEntry}});

KernelSource source_of(const Job& job) {
  const Processor& processor = processor_for(job.arch);
  return emit(job.program, processor, choose_schedule(job.program, processor, job.schedule));
}

mlir_toolchain::Machine machine_of(const Job& job) {
  const Processor& processor = processor_for(job.arch);
  return {.triple = std::string(processor.triple),
          .cpu = std::string(processor.cpu),
          .features = std::string(processor.features)};
}

class CpuBackend final : public Backend {
 public:
  std::span<const std::string_view> schedule_keys() const override { return kScheduleKeys; }

  std::vector<Settings> candidates(const Job& job) const override {
    return list_candidates(job.program, processor_for(job.arch));
  }

  bool keeps_order(const Job& job) const override {
    choose_schedule(job.program, processor_for(job.arch), job.schedule);
    return true;  // No key touches it.
  }

  std::string source(const Job& job) const override { return source_of(job).text; }

  std::string assembly(const Job& job) const override {
    return mlir_toolchain::compile_to_assembly(source_of(job).text, machine_of(job));
  }

  Compiled compile(const Job& job) const override {
    const KernelSource source = source_of(job);
    const mlir_toolchain::Image image =
        mlir_toolchain::compile_to_image(source.text, machine_of(job));
    Settings rules = source.rules;
    for (const auto& [function, rule] : kEntries) {
      if (image.entries.contains(function)) {
        rules.emplace(rule, image.entries.at(function));
      }
    }
    return {.sections = {{"source", source.text}, {"binary", image.bytes}},
            .launch_rules = rules,
            .toolchain = "mlir",
            .toolchain_version = describe_toolchain("mlir")};
  }

  std::string describe_toolchain(std::string_view /*toolchain*/) const override {
    return "LLVM " + mlir_toolchain::version();
  }
};

}  // namespace

const Backend& backend() {
  static const CpuBackend kBackend;
  return kBackend;
}

}  // namespace nj::cpu
