// The compiler plug-in's one entry point. runtime/cache/compiler_client.cpp is its caller.
#include "runtime/core/plugin.h"

#include <algorithm>
#include <functional>
#include <iterator>

#include "compiler/ops/lower.h"
#include "compiler/targets/backend.h"
#include "runtime/core/artifact.h"
#include "runtime/core/error.h"
#include "runtime/core/fingerprint.h"
#include "runtime/core/text.h"

namespace nj {
namespace {

// Schedule overrides are for the last pass, which does most of the work.
Job job_of(const Request& request, const std::vector<ops::Pass>& passes, size_t index) {
  return {.program = passes[index].program,
          .arch = request.target.arch,
          .toolchain = request.toolchain,
          .schedule = index + 1 == passes.size() ? request.schedule : Settings()};
}

Artifact make_artifact(const Request& request, const ops::Pass& pass, Compiled compiled) {
  Artifact artifact{.request = request,
                    .operands = pass.operands,
                    .launch_rules = std::move(compiled.launch_rules),
                    .generator = std::string(generator_fingerprint()),
                    .toolchain_version = std::move(compiled.toolchain_version),
                    .sections = std::move(compiled.sections)};
  artifact.request.toolchain = std::move(compiled.toolchain);
  return artifact;
}

// Gives what `work` makes of a pass's job. An error gets the operands' names, which targets lack.
template <typename Work>
auto run_job(const Request& request, const std::vector<ops::Pass>& passes, size_t index,
             Work work) {
  try {
    return work(backend_for(request.target.family), job_of(request, passes, index));
  } catch (const Error& error) {
    std::string message = error.what();
    const std::vector<OperandSpec>& operands = passes[index].operands;
    for (size_t operand = 0; operand < operands.size(); ++operand) {
      const std::string mark = operand_in_message(operand);
      if (const size_t start = message.find(mark); start != std::string::npos) {
        message.replace(start, mark.size(), operands[operand].name);
      }
    }
    throw Error(error.status(), message);
  }
}

std::string compile(const Request& request, const std::vector<ops::Pass>& passes) {
  const auto compile_pass = [&](size_t index) {
    return make_artifact(request, passes[index],
                         run_job(request, passes, index, std::mem_fn(&Backend::compile)));
  };
  Artifact artifact = compile_pass(passes.size() - 1);
  for (size_t index = 0; index + 1 < passes.size(); ++index) {
    artifact.sections[pass_section(index)] = serialize(compile_pass(index));
  }
  return serialize(artifact);
}

// The row program, after a line that says what its operands are.
std::string print_pass(const ops::Pass& pass) {
  std::vector<std::string> legend;
  for (size_t operand = 0; operand < pass.operands.size(); ++operand) {
    legend.push_back(
        fmt::format("{} = {}", pass.program.operand_name(operand), pass.operands[operand].name));
  }
  return fmt::format("operands: {}\n{}", join(legend), ir::print(pass.program));
}

Json list_of(const std::vector<Settings>& schedules) {
  Json::Array items;
  for (const Settings& schedule : schedules) {
    items.push_back(to_json(schedule));
  }
  return items;
}

std::string run_to_stage(const Request& request, std::string_view stage) {
  const std::vector<ops::Pass> passes = ops::lower(request.op);
  std::vector<std::string> texts;
  if (stage == "ir") {
    std::ranges::transform(passes, std::back_inserter(texts), print_pass);
    return join(texts, "\n");
  }
  const Family family = request.target.family;
  if (request.op.backward.any() && !traits_of(family).has_backward) {
    fail(NORMJIT_UNSUPPORTED, "normjit has no backward kernels for {}", name_of(family));
  }
  const Backend& backend = backend_for(family);
  to_json(request.schedule).check_keys("the schedule", backend.schedule_keys());
  const Job last = job_of(request, passes, passes.size() - 1);
  if (stage == "candidates") {
    return list_of(backend.candidates(last)).dump();
  }
  if (stage == "order") {
    return backend.keeps_order(last) ? "kept" : "changed";
  }
  if (stage == "artifact") {
    return compile(request, passes);
  }
  for (size_t index = 0; index < passes.size(); ++index) {
    const auto print = stage == "source" ? &Backend::source : &Backend::assembly;
    texts.push_back(run_job(request, passes, index, std::mem_fn(print)));
  }
  return join(texts, "\n");
}

Sections handle(const Sections& call) {
  if (section(call, "generator") != generator_fingerprint()) {
    fail(NORMJIT_UNAVAILABLE,
         "the compiler plug-in and the runtime are from different builds; install them together");
  }
  if (call.contains("describe_toolchain")) {
    const Backend& backend = backend_for(parse_target(section(call, "target")).family);
    return {{"result", backend.describe_toolchain(section(call, "describe_toolchain"))}};
  }
  const Request request = parse_request(Json::parse(section(call, "request"), "the request"));
  return {{"result", run_to_stage(request, section(call, "stage"))}};
}

}  // namespace
}  // namespace nj

extern "C" NORMJIT_API normjit_status normjit_plugin_call(const char* request, size_t size,
                                                          nj::ReplySink sink, void* sink_data) {
  return nj::serve_plugin_call(nj::handle, {request, size}, sink, sink_data);
}
