#include "tools/harness/relevance.h"

#include <algorithm>

#include "runtime/cache/compiler_client.h"
#include "runtime/cache/tuning.h"
#include "runtime/core/artifact.h"
#include "runtime/core/cpu_abi.h"
#include "runtime/devices/cpu/pass.h"
#include "runtime/devices/cpu/streaming.h"

namespace nj {
namespace {

// What the largest launch is like, to a CPU kernel's last pass.
struct CpuLaunch {
  int64_t rows;
  int64_t usual_batch_rows;
  bool prefetches;
  bool streams;

  bool can_affect(const Settings& schedule) const {
    const int64_t batch_rows = setting_or(schedule, "batch_rows", usual_batch_rows);
    const auto holds = [&](const char* key, bool condition) {
      return !schedule.contains(key) || condition;
    };
    return holds("batch_rows", rows > std::min(batch_rows, usual_batch_rows)) &&
           holds("pipeline", rows > batch_rows) && holds("prefetch", prefetches) &&
           holds("stream", streams);
  }
};

CpuLaunch describe_cpu_launch(const Request& request, int64_t rows) {
  // With a pipeline, a kernel looks one batch ahead.
  const Artifact artifact =
      parse_artifact(compile(tuned_request(request, {.schedule = {{"pipeline", 1}}})));
  const std::vector<Artifact> passes = passes_of(artifact);
  double bytes = 0;
  int64_t inner = 1;
  bool has_aligned_output = false;
  for (size_t index = 0; index < passes.size(); ++index) {
    const cpu::Pass pass(passes[index]);
    const bool is_joined = artifact.launch_rules.contains(kJoinsPassesRule);
    inner = is_joined ? request.op.parts.at(index).inner : 1;
    bytes = (is_joined ? bytes : 0) + pass.bytes_of(rows * inner);
    has_aligned_output |= std::ranges::any_of(pass.operands(), [](const OperandSpec& spec) {
      return spec.is_output && spec.has_plain_rows() &&
             spec.row_bytes() % cpu::kStreamAlignment == 0;
    });
  }
  return {.rows = rows * inner,
          .usual_batch_rows = std::max<int64_t>(artifact.rule(cpu::kLookaheadRows), 1),
          .prefetches = cpu::is_large(bytes),
          .streams = cpu::pays_to_stream(bytes) && has_aligned_output};
}

}  // namespace

std::vector<Settings> relevant_schedules(const Request& request, std::vector<Settings> schedules,
                                         int64_t most_rows) {
  if (request.target.family == Family::cpu) {
    const CpuLaunch launch = describe_cpu_launch(request, most_rows);
    std::erase_if(schedules, [&](const Settings& each) { return !launch.can_affect(each); });
  } else {
    // A launch has no more workers than rows, and the default has hundreds.
    std::erase_if(schedules, [&](const Settings& each) {
      return each.contains("workers") && 2 * most_rows <= each.at("workers");
    });
  }
  return schedules;
}

}  // namespace nj
