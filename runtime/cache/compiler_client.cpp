#include "runtime/cache/compiler_client.h"

#include <optional>

#include "runtime/cache/exit_guard.h"
#include "runtime/core/fingerprint.h"
#include "runtime/core/plugin.h"

namespace nj {
namespace {

std::string call_compiler(Family family, std::string_view toolchain, Sections call) {
  static const Plugin kCompiler(
      "libnormjit_compiler.so",
      "install normjit's compiler plug-in beside the runtime, or precompile the kernel");
  std::optional<ExitGuard> guard;
  if (family != Family::cpu && toolchain != "mlir") {
    guard.emplace();
  }
  call["generator"] = generator_fingerprint();
  return section(kCompiler.call(call), "result");
}

}  // namespace

std::string compile(const Request& request) {
  return emit(request, "artifact");
}

std::string emit(const Request& request, std::string_view stage) {
  return call_compiler(request.target.family, request.toolchain,
                       {{"request", to_json(request).dump()}, {"stage", std::string(stage)}});
}

std::vector<Settings> list_candidates(const Request& request) {
  const Json list = Json::parse(emit(request, "candidates"), "the candidates");
  std::vector<Settings> schedules;
  for (const Json& schedule : list.as_array("the candidates")) {
    schedules.push_back(parse_settings(schedule, "a candidate"));
  }
  return schedules;
}

bool keeps_order(const Request& request) {
  return emit(request, "order") == "kept";
}

std::string describe_toolchain(Family family, std::string_view toolchain) {
  return call_compiler(
      family, toolchain,
      {{"target", std::string(name_of(family))}, {"describe_toolchain", std::string(toolchain)}});
}

}  // namespace nj
