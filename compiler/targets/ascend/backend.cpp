#include "compiler/targets/ascend/backend.h"

#include <array>

#include "compiler/ir/moments.h"
#include "compiler/targets/ascend/emit.h"
#include "compiler/toolchains/cann/toolchain.h"
#include "runtime/core/ascend_abi.h"
#include "runtime/core/error.h"

namespace nj::ascend {
namespace {

constexpr std::string_view kBudgetKey = "buffer_bytes";

class AscendBackend final : public Backend {
 public:
  std::span<const std::string_view> schedule_keys() const override {
    static constexpr std::array kKeys{kBudgetKey};
    return kKeys;
  }

  std::string source(const Job& job) const override {
    const Chip& chip = chip_for(job.arch);
    check_supported(job.program, chip);
    const int64_t budget = setting_or(job.schedule, kBudgetKey, chip.buffer_bytes);
    if (budget > chip.buffer_bytes) {
      reject("buffer_bytes is {}, but Ascend {} has {}", budget, chip.name, chip.buffer_bytes);
    }
    const ir::Program program = ir::expand_moments(job.program, ir::WhichMoments::all);
    return emit_source(program, chip, choose_tiling(program, chip, budget));
  }

  std::string assembly(const Job& /*job*/) const override {
    fail(NORMJIT_UNSUPPORTED,
         "CANN gives no assembly text; the stages for Ascend are ir and source");
  }

  Compiled compile(const Job& job) const override {
    const std::string text = source(job);
    const std::string binary =
        job.arch == "310p" ? cann::compile_for_310p(text) : cann::compile_for_910b(text);
    Settings rules;
    if (const int count = job.program.eps_count(); count > 1) {
      rules.emplace(kEpsCount, count);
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
