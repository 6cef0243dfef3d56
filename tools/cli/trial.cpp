#include "tools/cli/trial.h"

#include <algorithm>
#include <numeric>

#include "runtime/core/error.h"
#include "runtime/devices/device.h"
#include "tools/harness/placed_launch.h"
#include "tools/harness/timing.h"

namespace nj::cli {
namespace {

constexpr int64_t kDefaultElements = int64_t{1} << 21;
constexpr int64_t kMaxDefaultRows = 8192;
// The reference takes about 100 ns an element, so larger launches repeat the rows that it checked.
constexpr int64_t kMaxCheckedElements = int64_t{1} << 22;
constexpr int64_t kMaxElements = int64_t{1} << 30;
constexpr double kTimingSeconds = 0.2;

std::optional<double> time_reload(const std::string& op_json, Json context_options,
                                  normjit::KernelOptions options) {
  context_options.set("no_compile", true);
  const normjit::Context context(context_options.dump());
  options.context = &context;
  try {
    std::optional<normjit::Kernel> kernel;
    return wall_seconds([&] { kernel.emplace(op_json, options); });
  } catch (const normjit::Error& error) {
    if (error.status() != NORMJIT_NOT_CACHED) {
      throw;
    }
    return std::nullopt;
  }
}

void check_and_time(Session& session, const normjit::Kernel& kernel, Trial& trial) {
  const int64_t checked_rows =
      std::clamp<int64_t>(kMaxCheckedElements / row_elements(trial.op), 1, trial.rows);
  const Placement placement{.inner = usual_inner(trial.op, std::gcd(trial.rows, checked_rows))};
  const Data inputs = random_inputs(trial.op, checked_rows, {.inner = placement.inner});
  std::optional<PlacedLaunch> launch(std::in_place, session, kernel, checked_rows, inputs,
                                     placement);
  kernel.launch(launch->args());
  trial.verdict = check_contract(trial.op, checked_rows, inputs, launch->read_outputs());

  if (trial.rows > checked_rows) {
    launch.emplace(session, kernel, trial.rows, inputs, placement);
  }
  const Work work = [&] { kernel.launch(launch->args()); };
  trial.launch_seconds = best_seconds(session, {work}, kTimingSeconds).front();
  trial.bytes_moved = launch->bytes_moved();
}

std::string duration_text(double seconds) {
  return seconds < 1e-3 ? fmt::format("{:.3g} us", seconds * 1e6)
                        : fmt::format("{:.1f} ms", seconds * 1e3);
}

double gigabytes_per_second(const Trial& trial) {
  return static_cast<double>(trial.bytes_moved) / trial.launch_seconds / 1e9;
}

}  // namespace

void TrialArguments::declare(Arguments& arguments) {
  target_.declare(arguments);
  arguments.number("--rows", rows_, 1, kMaxElements,
                   "Rows to launch; by default, about 2M elements");
  arguments.number("--threads", threads_, 1, kMaxThreadLimit,
                   "The most CPU threads to use; by default, all");
}

Trial TrialArguments::run(const Op& op) const {
  Trial trial;
  trial.op = op;
  trial.rows = rows_ > 0
                   ? rows_
                   : std::clamp<int64_t>(kDefaultElements / row_elements(op), 1, kMaxDefaultRows);
  if (trial.rows * row_elements(op) > kMaxElements) {
    reject("{} rows of {} are more than the {} elements that a trial takes", trial.rows,
           row_elements(op), kMaxElements);
  }
  const Json context_options = target_.context_options();
  const std::unique_ptr<Session> session = open_session(target_.target().family);
  const normjit::Context context(context_options.dump());
  const Settings schedule = target_.schedule();
  const normjit::KernelOptions options{.target = target_.target().name(),
                                       .threads = static_cast<int>(threads_),
                                       .schedule = {schedule.begin(), schedule.end()},
                                       .context = &context};
  const std::string op_json = nj::to_json(op).dump();

  std::unique_ptr<normjit::Kernel> kernel;
  trial.create_seconds =
      wall_seconds([&] { kernel = std::make_unique<normjit::Kernel>(op_json, options); });
  const Json description = Json::parse(kernel->describe(), "the kernel's description");
  trial.target = description.at("target").as_string("target");
  trial.origin = description.at("origin").as_string("origin");
  if (const Json* overrides = description.find("schedule")) {
    trial.schedule = *overrides;
  }
  trial.reload_seconds = time_reload(op_json, context_options, options);
  check_and_time(*session, *kernel, trial);
  return trial;
}

Json to_json(const Trial& trial) {
  return Json::Object{
      {"op", nj::to_json(trial.op)},
      {"target", trial.target},
      {"rows", trial.rows},
      {"origin", trial.origin},
      {"schedule", trial.schedule},
      {"create_seconds", trial.create_seconds},
      {"reload_seconds", trial.reload_seconds ? Json(*trial.reload_seconds) : Json()},
      {"passed", trial.verdict.passed()},
      {"failure", trial.verdict.passed() ? Json() : Json(trial.verdict.failure)},
      {"largest_error", std::min(trial.verdict.largest_error, 1e300)},  // JSON has no infinity.
      {"matching_share", trial.verdict.matching_share},
      {"launch_seconds", trial.launch_seconds},
      {"gigabytes_per_second", gigabytes_per_second(trial)}};
}

void print_trial(const Trial& trial) {
  fmt::print("{}\n", nj::to_json(trial.op).dump());
  fmt::print("  kernel  {} for {} in {}",
             trial.origin == "compiled" ? "compiled" : "loaded from the " + trial.origin,
             trial.target, duration_text(trial.create_seconds));
  if (trial.origin == "compiled" && trial.reload_seconds) {
    fmt::print("; loads from the cache in {}", duration_text(*trial.reload_seconds));
  }
  if (!trial.schedule.is_null()) {
    fmt::print("; schedule {}", trial.schedule.dump());
  }
  if (trial.verdict.passed()) {
    fmt::print("\n  check   passed: {:.3f}% match float64, largest error {:.1e}\n",
               100 * trial.verdict.matching_share, trial.verdict.largest_error);
  } else {
    fmt::print("\n  check   FAILED: {}\n", trial.verdict.failure);
  }
  fmt::print("  speed   {} for {} x {}, {:.1f} GB/s\n", duration_text(trial.launch_seconds),
             trial.rows, row_elements(trial.op), gigabytes_per_second(trial));
}

}  // namespace nj::cli
