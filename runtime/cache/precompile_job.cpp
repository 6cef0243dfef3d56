// From the JSON of a precompilation job to its list of requests.
#include <array>
#include <set>

#include "runtime/cache/precompile.h"
#include "runtime/core/error.h"
#include "runtime/core/file.h"
#include "runtime/devices/cpu/host.h"
#include "runtime/host/float_mode.h"
#include "runtime/log.h"
#include "runtime/model/model.h"

namespace nj {
namespace {

// The input is a model, an op description, an entry that `normjit model --json` prints, or an array
// of any of these.
void collect_ops(const model::Input& input, const model::Options& options, std::vector<Op>& ops) {
  if (input.json.is_array()) {
    for (const Json& item : input.json.as_array("the input")) {
      collect_ops({.file = input.file, .json = item}, options, ops);
    }
  } else if (model::is_model(input)) {
    const model::Model model = model::describe(input, options);
    for (const std::string& note : model.notes) {
      log(LogLevel::warn, "{}", note);
    }
    for (const model::ModelOp& entry : model.ops) {
      ops.push_back(entry.op);
    }
  } else {
    try {
      const Json* op = input.json.find("op");
      ops.push_back(parse_op(op != nullptr ? *op : input.json));
    } catch (const Error& error) {
      fail(error.status(), "{}{}{}", input.file, input.file.empty() ? "" : ": ", error.what());
    }
  }
}

std::vector<Op> read_ops(const Json& job) {
  const Json* model_options = job.find("model");
  const model::Options options =
      model::parse_options(model_options != nullptr ? *model_options : Json());
  std::vector<Op> ops;
  for (const Json& input : job.at("inputs").as_array("inputs")) {
    if (input.is_string()) {
      const std::string path = parse_path(input.as_string("an input"), "an input");
      collect_ops(model::read_input(path), options, ops);
    } else {
      collect_ops({.json = input}, options, ops);
    }
  }
  return ops;
}

std::vector<Target> read_targets(const Json& job) {
  const Json* names = job.find("targets");
  if (names == nullptr) {
    return {Target()};
  }
  std::vector<Target> targets;
  for (const Json& name : names->as_array("targets")) {
    targets.push_back(resolve(parse_target(name.as_string("a target"))));
  }
  if (targets.empty()) {
    reject("targets must name at least one target; leave it out for this processor");
  }
  return targets;
}

}  // namespace

PrecompileJob parse_precompile_job(const Context& context, const Json& job) {
  constexpr auto kKeys = std::to_array<std::string_view>(
      {"inputs", "targets", "output", "threads", "model", "schedule"});
  const DefaultFloatMode float_mode;
  job.check_keys("the job", kKeys);
  PrecompileJob parsed;
  if (const Json* output = job.find("output")) {
    parsed.output = parse_path(output->as_string("output"), "output");
  }
  const Json* threads = job.find("threads");
  parsed.threads = threads != nullptr
                       ? static_cast<int>(threads->as_integer("threads", 1, kMaxPrecompileThreads))
                       : cpu::host_threads();
  const Json* overrides = job.find("schedule");
  const Settings schedule =
      overrides != nullptr ? parse_settings(*overrides, "schedule") : Settings();

  const std::vector<Op> ops = read_ops(job);
  std::set<std::string> keys;
  for (const Target& target : read_targets(job)) {
    for (const Op& op : ops) {
      Request request = context.make_request(op, target, schedule);
      if (keys.insert(key_of(request)).second) {
        parsed.requests.push_back(std::move(request));
      }
    }
  }
  return parsed;
}

}  // namespace nj
