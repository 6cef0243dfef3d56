#include "runtime/core/target.h"

#include <algorithm>
#include <array>

#include "runtime/core/error.h"
#include "runtime/core/text.h"

namespace nj {

const FamilyTraits& traits_of(Family family) {
  // Never destroyed, since other threads may still be at work when the process exits.
  static const auto* const kTraits = new std::array{
      FamilyTraits{.name = "cpu",
                   .title = "CPU",
                   .architectures = {"x86-64", "x86-64-v3", "x86-64-v4", "aarch64", "aarch64-bf16"},
                   .toolchains = {"mlir"},
                   .uses_host_memory = true,
                   .has_block_formats = true,
                   .parts = PartsRun::interleaved,
                   .can_be_tuned = true},
      FamilyTraits{.name = "cuda",
                   .title = "CUDA",
                   .architectures = {"sm_75", "sm_80", "sm_86", "sm_87", "sm_88", "sm_89", "sm_90",
                                     "sm_100", "sm_103", "sm_110", "sm_120", "sm_121"},
                   .toolchains = {"nvrtc", "mlir"},
                   .uses_host_memory = false,
                   .has_block_formats = true,
                   .parts = PartsRun::in_one_kernel,
                   .can_be_tuned = true},
      FamilyTraits{.name = "ascend",
                   .title = "Ascend",
                   .architectures = {"310p", "910b"},
                   .toolchains = {"cann"},
                   .uses_host_memory = false,
                   .has_block_formats = false,
                   .parts = PartsRun::in_turn,
                   .can_be_tuned = false}};
  return entry_for(family, *kTraits);
}

std::string Target::name() const {
  return fmt::format("{}{}{}", name_of(family), is_resolved() ? ":" : "", arch);
}

Target parse_target(std::string_view text) {
  const std::string name = to_lower(text);
  const size_t colon = name.find(':');
  std::vector<std::string_view> names;
  for (const Family each : kAllFamilies) {
    names.push_back(name_of(each));
  }
  const auto family = std::ranges::find(names, name.substr(0, colon));
  if (family == names.end()) {
    reject("unknown target {}; use one of {}, with or without :ARCHITECTURE", quote(text),
           join(names));
  }
  Target target{.family = kAllFamilies.at(family - names.begin())};
  if (colon != std::string::npos) {
    target.arch = name.substr(colon + 1);
    const std::vector<std::string_view> known = architectures_of(target.family);
    if (std::ranges::find(known, target.arch) == known.end()) {
      reject("unknown target {}; the architectures of {} are {}", quote(text), *family,
             join(known));
    }
  }
  return target;
}

}  // namespace nj
