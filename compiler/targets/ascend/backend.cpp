#include "compiler/targets/ascend/backend.h"

#include <algorithm>
#include <array>

#include "compiler/ir/moments.h"
#include "compiler/targets/ascend/emit.h"
#include "compiler/toolchains/cann/toolchain.h"
#include "runtime/core/ascend_abi.h"
#include "runtime/core/error.h"

namespace nj::ascend {
namespace {

constexpr std::string_view kBudgetKey = "buffer_bytes";

// A device function leaves most of the Unified Buffer to its caller.
constexpr int64_t kUsualTemporaryBytes = 65536;

ir::Program program_for(const Job& job, const Chip& chip) {
  check_supported(job.program, chip);
  return ir::expand_moments(job.program, ir::WhichMoments::all);
}

int64_t budget_of(const Job& job, const Chip& chip, int64_t usual) {
  const int64_t budget = setting_or(job.schedule, kBudgetKey, usual);
  if (budget > chip.buffer_bytes) {
    reject("buffer_bytes is {}, but Ascend {} has {}", budget, chip.name, chip.buffer_bytes);
  }
  return budget;
}

class AscendBackend final : public Backend {
 public:
  std::span<const std::string_view> schedule_keys() const override {
    static constexpr std::array kKeys{kBudgetKey};
    return kKeys;
  }

  std::string source(const Job& job) const override {
    const Chip& chip = chip_for(job.arch);
    const ir::Program program = program_for(job, chip);
    const int64_t budget = budget_of(job, chip, chip.buffer_bytes);
    return emit_kernel(program, chip, choose_tiling(program, chip, Memory::global, budget));
  }

  std::string header(const Job& job) const override {
    const Chip& chip = chip_for(job.arch);
    const ir::Program program = program_for(job, chip);
    if (std::ranges::any_of(program.operands, &OperandType::has_extent)) {
      fail(NORMJIT_UNSUPPORTED, "a header has no rope and no at: tables and caches are not local");
    }
    const int64_t budget = budget_of(job, chip, kUsualTemporaryBytes);
    return emit_header(program, chip, choose_tiling(program, chip, Memory::local, budget));
  }

  std::string assembly(const Job& /*job*/) const override {
    fail(NORMJIT_UNSUPPORTED,
         "CANN gives no assembly text; the stages for Ascend are ir, source and header");
  }

  Compiled compile(const Job& job) const override {
    const std::string text = source(job);
    const std::string binary =
        job.arch == "310p" ? cann::compile_for_310p(text) : cann::compile_for_910b(text);
    Settings rules;
    if (const int count = job.program.eps_count(); count > 1) {
      rules.emplace(kEpsCount, count);
    }
    if (!chip_for(job.arch).has_padded_copy) {
      rules.emplace(kSharesDataBlocks, 1);
    }
    return {.sections = {{"source", text}, {"binary", binary}},
            .launch_rules = rules,
            .toolchain = "cann",
            .toolchain_version = cann::toolkit_version()};
  }

  std::string describe_toolchain(std::string_view /*toolchain*/) const override {
    return cann::describe_toolkit();
  }
};

}  // namespace

const Backend& backend() {
  static const AscendBackend kBackend;
  return kBackend;
}

}  // namespace nj::ascend
