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
#include "runtime/core/short_form.h"
#include "runtime/core/steps.h"
#include "runtime/core/text.h"

namespace nj {
namespace {

// Whether the device's launcher takes all the passes together.
bool is_launched_together(const Request& request) {
  return request.op.parts.size() > 1 && !request.op.backward.any() &&
         traits_of(request.target.family).parts != PartsRun::in_turn;
}

// Whether they are also one job, and one binary.
bool is_joined(const Request& request) {
  return is_launched_together(request) &&
         traits_of(request.target.family).parts == PartsRun::in_one_kernel;
}

// The pass of the first job: the last pass's job has any earlier ones that it joins.
size_t first_job(const Request& request, const std::vector<ops::Pass>& passes) {
  return is_joined(request) ? passes.size() - 1 : 0;
}

// Schedule overrides are for the last pass, which does most of the work, or for all the parts.
Job job_of(const Request& request, const std::vector<ops::Pass>& passes, size_t index) {
  const bool is_scheduled = index + 1 == passes.size() || !request.op.backward.any();
  Job job{.program = passes[index].program,
          .arch = request.target.arch,
          .toolchain = request.toolchain,
          .schedule = is_scheduled ? request.schedule : Settings()};
  for (size_t earlier = 0; earlier < first_job(request, passes); ++earlier) {
    job.earlier_parts.push_back(passes[earlier].program);
  }
  return job;
}

// Refuses, in the description's own words, what the family has no code for.
void check_family_has(const Op& op, const FamilyTraits& family) {
  for (const Step& step : steps_of(op)) {
    const auto* quant = std::get_if<step::Quant>(&step);
    if (quant != nullptr && quant->quant.format && !family.has_block_formats) {
      fail(NORMJIT_UNSUPPORTED, "normjit has no {} for {}",
           normjit::detail::enum_name(*quant->quant.format), family.title);
    }
  }
}

Artifact make_artifact(const Request& request, const ops::Pass& pass, Compiled compiled) {
  Artifact artifact{.request = request,
                    .operands = pass.operands,
                    .launch_rules = std::move(compiled.launch_rules),
                    .generator = std::string(generator_fingerprint()),
                    .toolchain_version = std::move(compiled.toolchain_version),
                    .sections = std::move(compiled.sections)};
  artifact.request.toolchain = std::move(compiled.toolchain);
  if (!request.op.parts.empty()) {
    artifact.launch_rules.emplace(kPartRule, static_cast<int64_t>(pass.part));
  }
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
    return run_job(request, passes, index, std::mem_fn(&Backend::compile));
  };
  const Compiled last = compile_pass(passes.size() - 1);
  Artifact artifact = make_artifact(request, passes.back(), last);
  if (is_launched_together(request)) {
    artifact.launch_rules.emplace(kJoinsPassesRule, 1);
  }
  for (size_t index = 0; index + 1 < passes.size(); ++index) {
    Compiled earlier;
    if (is_joined(request)) {
      earlier.launch_rules = last.earlier_rules.at(index);
    } else {
      earlier = compile_pass(index);
    }
    artifact.sections[pass_section(index)] =
        serialize(make_artifact(request, passes[index], std::move(earlier)));
  }
  return serialize(artifact);
}

// Says what generated code calls each operand.
std::string legend_of(const ops::Pass& pass) {
  std::vector<std::string> legend;
  for (size_t operand = 0; operand < pass.operands.size(); ++operand) {
    legend.push_back(
        fmt::format("{} = {}", pass.program.operand_name(operand), pass.operands[operand].name));
  }
  return "operands: " + join(legend);
}

std::string print_pass(const ops::Pass& pass) {
  return fmt::format("{}\n{}", legend_of(pass), ir::print(pass.program));
}

std::string print_header(const Request& request, const std::vector<ops::Pass>& passes) {
  if (request.op.backward.any() || !request.op.parts.empty()) {
    fail(NORMJIT_UNSUPPORTED, "a header is for a forward op without parts");
  }
  return fmt::format("// {}\n{}", legend_of(passes[0]),
                     run_job(request, passes, 0, std::mem_fn(&Backend::header)));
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
  check_family_has(request.op, traits_of(family));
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
  if (stage == "header") {
    return print_header(request, passes);
  }
  for (size_t index = first_job(request, passes); index < passes.size(); ++index) {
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
