// normjit precompile
#include "runtime/cache/precompile.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "runtime/core/text.h"
#include "tools/cli/op_arguments.h"
#include "tools/harness/timing.h"

namespace nj::cli {
namespace {

constexpr size_t kBarWidth = 40;
constexpr size_t kMostFailuresShown = 10;

// Redraws one line of the terminal, and ends it after the last kernel.
void draw_progress(size_t finished, size_t total) {
  const size_t filled = finished * kBarWidth / total;
  const std::string line = fmt::format("\r[{}{}] {}/{}{}", std::string(filled, '#'),
                                       std::string(kBarWidth - filled, '.'), finished, total,
                                       finished == total ? "\n" : "");
  std::fputs(line.c_str(), stderr);
}

void print_failures(const std::vector<PrecompileFailure>& failures) {
  const size_t shown = std::min(failures.size(), kMostFailuresShown);
  for (size_t index = 0; index < shown; ++index) {
    fmt::print(stderr, "normjit: {}\n", printable_lines(failures[index].message));
  }
  if (shown < failures.size()) {
    fmt::print(stderr, "normjit: and {} more; --json lists them all\n", failures.size() - shown);
  }
}

class PrecompileCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    using Need = Arguments::Need;
    arguments.texts("INPUT", inputs_, Need::required,
                    "What `model` takes or prints with --json, and op descriptions");
    arguments.text("-o,--output", output_, Need::required, "The bundle's folder, new or existing");
    arguments.texts("--target", targets_, Need::optional,
                    "Such as cpu:x86-64-v3 or cuda:sm_90; repeat it, or use commas. The default is "
                    "this processor");
    arguments.text("--toolchain", toolchain_, Need::optional, "For CUDA: nvrtc or mlir");
    arguments.text("--schedule", schedule_, Need::optional,
                   "Overrides of the target's schedule, as a JSON object");
    arguments.text("--dtype", dtype_, Need::optional, "The models' type; by default each config's");
    arguments.text("--families", families_, Need::optional,
                   "A JSON file of further model families");
    arguments.flag("--fusions", fusions_, "Also compile the models' fusions; see model --fusions");
    arguments.number("-j,--threads", threads_, 1, kMaxPrecompileThreads,
                     "How many kernels compile at once; by default, one for each processor");
    arguments.flag("--json", json_, "Print the result as JSON");
  }

  int run() override {
    Context context(parse_context_options(Json::Object{{"toolchain", unless_empty(toolchain_)}}));
    const PrecompileJob job = parse_precompile_job(context, describe_job());
    const bool has_terminal = isatty(STDERR_FILENO) != 0;
    PrecompileReport report;
    const double seconds = wall_seconds([&] {
      report = precompile(context, job, [&](const PrecompileReport& so_far) {
        if (has_terminal) {
          draw_progress(so_far.finished(), job.requests.size());
        }
      });
    });
    print_failures(report.failures);
    print_summary(report, seconds);
    return report.failures.empty() ? 0 : 1;
  }

 private:
  Json describe_job() const {
    Json::Array inputs;
    for (const std::string& input : inputs_) {
      inputs.push_back(names_a_file(input) ? Json(input) : read_json_argument(input));
    }
    const std::vector<std::string> targets = split_list(targets_);
    return Json::Object{
        {"inputs", std::move(inputs)},
        {"output", output_},
        {"targets", targets_.empty() ? Json() : Json::Array(targets.begin(), targets.end())},
        {"threads", threads_ == 0 ? Json() : Json(threads_)},
        {"schedule", schedule_.empty() ? Json() : Json::parse(schedule_, "--schedule")},
        {"model", Json::Object{{"dtype", unless_empty(dtype_)},
                               {"families", unless_empty(families_)},
                               {"fusions", fusions_}}}};
  }

  void print_summary(const PrecompileReport& report, double seconds) const {
    if (!json_) {
      fmt::print("{}: {} compiled, {} already there, {} failed, in {:.1f} s\n", printable(output_),
                 report.compiled, report.present, report.failures.size(), seconds);
      return;
    }
    Json::Array failures;
    for (const PrecompileFailure& failure : report.failures) {
      failures.emplace_back(failure.message);
    }
    const Json summary = Json::Object{{"compiled", report.compiled},
                                      {"skipped", report.present},
                                      {"failures", std::move(failures)},
                                      {"seconds", seconds}};
    fmt::print("{}\n", summary.dump_indented());
  }

  std::vector<std::string> inputs_;
  std::string output_;
  std::vector<std::string> targets_;
  std::string toolchain_;
  std::string schedule_;
  std::string dtype_;
  std::string families_;
  int64_t threads_ = 0;
  bool fusions_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_precompile_command() {
  return std::make_unique<PrecompileCommand>();
}

}  // namespace nj::cli
