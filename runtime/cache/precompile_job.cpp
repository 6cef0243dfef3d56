// From the JSON of a precompilation job to its list of requests.
#include <array>
#include <set>

#include "runtime/cache/precompile.h"
#include "runtime/core/error.h"
#include "runtime/core/file.h"
#include "runtime/devices/cpu/host.h"
#include "runtime/host/float_mode.h"
#include "runtime/model/model.h"

namespace nj {
namespace {

// `json` is a model's config, an op description, an entry that `normjit model --json` prints, or an
// array of any of these.
void collect_ops(const Json& json, const model::Options& options, std::vector<Op>& ops) {
  if (json.is_array()) {
    for (const Json& item : json.as_array("the input")) {
      collect_ops(item, options, ops);
    }
    return;
  }
  const bool names_family = json.find("model_type") != nullptr;
  if (const Json* op = json.find("op"); op != nullptr && !names_family) {
    ops.push_back(parse_op(*op));
  } else if (!names_family && (json.find("norm") != nullptr || json.find("hidden") != nullptr ||
                               json.find("steps") != nullptr)) {
    ops.push_back(parse_op(json));
  } else {
    for (const model::ModelOp& entry : model::describe(json, options).ops) {
      ops.push_back(entry.op);
    }
  }
}

void collect_ops_of_file(const std::string& path, const model::Options& options,
                         std::vector<Op>& ops) {
  const std::string file = model::config_file(path);
  const Json json = Json::parse(read_file(file), file);
  try {
    collect_ops(json, options, ops);
  } catch (const Error& error) {
    fail(error.status(), "{}: {}", file, error.what());
  }
}

std::vector<Op> read_ops(const Json& job) {
  const Json* model_options = job.find("model");
  const model::Options options =
      model::parse_options(model_options != nullptr ? *model_options : Json());
  std::vector<Op> ops;
  for (const Json& input : job.at("inputs").as_array("inputs")) {
    if (input.is_string()) {
      collect_ops_of_file(parse_path(input.as_string("an input"), "an input"), options, ops);
    } else {
      collect_ops(input, options, ops);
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
