// normjit doctor
#include <fmt/core.h>

#include <vector>

#include "normjit/normjit.hpp"
#include "runtime/cache/compiler_client.h"
#include "runtime/core/error.h"
#include "runtime/core/text.h"
#include "runtime/devices/device.h"
#include "tools/cli/command.h"
#include "tools/harness/contract.h"
#include "tools/harness/placed_launch.h"

namespace nj::cli {
namespace {

// What was found, or why nothing was.
struct Finding {
  bool is_good;
  std::string text;
};

Finding examine(const std::function<std::string()>& describe) {
  try {
    return {.is_good = true, .text = describe()};
  } catch (const std::exception& error) {
    return {.is_good = false, .text = error.what()};
  }
}

// Compiles, launches and checks a small kernel, and returns the toolchain that was chosen. Only
// this shows that a toolchain and a driver suit each other.
std::string try_kernel(const Target& target) {
  constexpr int64_t kRows = 4;
  const std::unique_ptr<Session> session = open_session(target.family);
  const normjit::Context context(
      std::string(R"({"cache_dir": "", "bundle_path": "", "no_compile": false})"));
  const Op op = parse_op_text(R"({"norm": "rms", "hidden": 256, "dtype": "f32"})");
  const normjit::Kernel kernel(to_json(op).dump(), {.target = target.name(), .context = &context});
  const Data inputs = random_inputs(op, kRows);
  PlacedLaunch placed(*session, kernel, kRows, inputs);
  kernel.launch(placed.args());
  if (const Verdict verdict = check_contract(op, kRows, inputs, placed.read_outputs());
      !verdict.passed()) {
    fail(NORMJIT_INTERNAL_ERROR, "a test kernel gave a wrong result: {}", verdict.failure);
  }
  return Json::parse(kernel.describe(), "the description").at("toolchain").as_string("toolchain");
}

struct Report {
  Target target;
  Finding device;
  std::vector<std::pair<std::string_view, Finding>> toolchains = {};
  Finding kernel = {};
};

Report report_on(const Target& target) {
  const Family family = target.family;
  Report report{.target = target, .device = examine([&] { return device_for(family).describe(); })};
  for (const std::string_view toolchain : toolchains_of(family)) {
    report.toolchains.emplace_back(toolchain,
                                   examine([&] { return describe_toolchain(family, toolchain); }));
  }
  report.kernel =
      report.device.is_good ? examine([&] { return try_kernel(target); }) : report.device;
  return report;
}

Json to_json(const Finding& finding) {
  return Json::Object{{"found", finding.is_good}, {"detail", finding.text}};
}

Json to_json(const Report& report) {
  Json toolchains;
  for (const auto& [name, finding] : report.toolchains) {
    toolchains.set(name, to_json(finding));
  }
  return Json::Object{{"target", report.target.name()},
                      {"works", report.kernel.is_good},
                      {report.kernel.is_good ? "toolchain" : "problem", report.kernel.text},
                      {"device", to_json(report.device)},
                      {"toolchains", toolchains}};
}

void print_finding(std::string_view name, const Finding& finding) {
  fmt::print("  {:<7} {:<4} {}\n", name, finding.is_good ? "ok" : "no",
             printable_lines(finding.text));
}

void print_report(const Report& report) {
  fmt::print("{}: {}\n", report.target.name(),
             report.kernel.is_good ? "works, through " + report.kernel.text : "does not work here");
  print_finding("device", report.device);
  for (const auto& [name, finding] : report.toolchains) {
    print_finding(name, finding);
  }
  if (report.device.is_good && !report.kernel.is_good) {
    print_finding("kernel", report.kernel);
  }
}

class DoctorCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.text(
        "--target", target_, Arguments::Need::optional,
        "Examine only this target, such as cuda or cuda:sm_90, and fail if it does not work");
    arguments.flag("--json", json_, "Print the result as JSON");
  }

  int run() override {
    bool any_works = false;
    Json::Array reports;
    for (const Target& target : targets()) {
      const Report report = report_on(target);
      any_works = any_works || report.kernel.is_good;
      if (json_) {
        reports.push_back(to_json(report));
      } else {
        print_report(report);
      }
    }
    if (json_) {
      fmt::print("{}\n", Json(reports).dump_indented());
    }
    return any_works ? 0 : 1;
  }

 private:
  std::vector<Target> targets() const {
    if (!target_.empty()) {
      return {parse_target(target_)};
    }
    std::vector<Target> all;
    all.reserve(kAllFamilies.size());
    for (const Family family : kAllFamilies) {
      all.push_back({.family = family});
    }
    return all;
  }

  std::string target_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_doctor_command() {
  return std::make_unique<DoctorCommand>();
}

}  // namespace nj::cli
