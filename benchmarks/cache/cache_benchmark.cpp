// The time to precompile models, to start from a bundle, and to find a kernel among many:
//
//     cache_benchmark CONFIG...
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <chrono>

#include "normjit/normjit.hpp"
#include "runtime/cache/artifact_files.h"
#include "runtime/cache/compiler_client.h"
#include "runtime/cache/precompile.h"
#include "runtime/core/error.h"
#include "runtime/core/file.h"
#include "runtime/model/model.h"
#include "tests/support/temp_folder.h"
#include "tools/harness/timing.h"

namespace nj {
namespace {

using testing::TempFolder;

constexpr int kStarts = 200;
constexpr int kLookups = 2000;
constexpr int kFewEntries = 10;
constexpr int kManyEntries = 10'000;

Json llama_op(int hidden) {
  return Json::Object{{"norm", "rms"},
                      {"hidden", hidden},
                      {"dtype", "bf16"},
                      {"residual", true},
                      {"rounding", "before_weight"}};
}

void measure_precompile(const std::vector<std::string>& paths) {
  Json::Array configs;
  for (const std::string& path : paths) {
    try {
      model::describe(model::read_input(path), {});
      configs.emplace_back(path);
    } catch (const Error& error) {
      fmt::print("left out {:.120}\n", std::string_view(error.what()));
    }
  }
  const TempFolder bundle;
  Context context({});
  const Json job = Json::Object{{"inputs", configs},
                                {"targets", Json::Array{"cpu", "cuda:sm_90"}},
                                {"output", bundle.path()}};
  for (const std::string_view pass : {"into an empty bundle", "again"}) {
    PrecompileReport report;
    const double seconds =
        wall_seconds([&] { report = precompile(context, parse_precompile_job(context, job)); });
    if (!report.failures.empty()) {
      fail(report.failures.front().status, "{}", report.failures.front().message);
    }
    fmt::print("precompile {} configs for cpu and cuda:sm_90, {}: {} compiled in {:.2f} s\n",
               configs.size(), pass, report.compiled, seconds);
  }
}

struct Starts {
  std::vector<double> milliseconds;
  double megabytes = 0;
};

// Adds the time from just before a process is spawned until first_launch reads the clock.
void start_process(const std::string& bundle, std::string op, Starts& starts) {
  const TempFolder folder;
  const std::string output = folder.path() + "/output";
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const FileDescriptor file(open(output.c_str(), O_WRONLY | O_CREAT, 0600));
  posix_spawn_file_actions_adddup2(&actions, file.get(), 1);
  std::string program = FIRST_LAUNCH;
  std::string bundle_path = "NORMJIT_BUNDLE_PATH=" + bundle;
  std::string no_compile = "NORMJIT_NO_COMPILE=1";
  const std::array<char*, 3> arguments = {program.data(), op.empty() ? nullptr : op.data()};
  const std::array<char*, 3> variables = {bundle_path.data(), no_compile.data()};

  pid_t child = 0;
  const std::chrono::duration<double, std::nano> before =
      std::chrono::steady_clock::now().time_since_epoch();
  if (posix_spawn(&child, FIRST_LAUNCH, &actions, nullptr, arguments.data(), variables.data()) ==
      0) {
    waitpid(child, nullptr, 0);
  }
  posix_spawn_file_actions_destroy(&actions);

  const Json::Array result = Json::parse(read_file(output), FIRST_LAUNCH).as_array("its output");
  starts.milliseconds.push_back((result.at(0).as_number("the clock") - before.count()) / 1e6);
  starts.megabytes = std::max(starts.megabytes, result.at(1).as_number("the memory") * 1024 / 1e6);
}

void print_starts(std::string_view label, const Starts& starts) {
  fmt::print("{}: median {:.2f} ms, best {:.2f} ms, {:.1f} MB\n", label,
             median(starts.milliseconds), std::ranges::min(starts.milliseconds), starts.megabytes);
}

void measure_start(const std::string& bundle) {
  Starts launching;
  Starts idle;
  for (int round = 0; round < kStarts; ++round) {
    start_process(bundle, llama_op(4096).dump(), launching);
    start_process(bundle, "", idle);
  }
  print_starts("process start to first launch", launching);
  print_starts("the same process, creating no kernel", idle);
}

// Fills a folder with `kernels`, and with relabelled empty ones up to `entries`.
void fill(const std::string& path, bool is_bundle, std::vector<Artifact> kernels, int entries) {
  Artifact filler = kernels.front();
  filler.sections.clear();
  for (filler.request.op.hidden = 1'000'000; std::ssize(kernels) < entries;
       ++filler.request.op.hidden) {
    kernels.push_back(filler);
  }
  const Folder folder = Folder::create(path, Folder::Kind::cache);
  for (const Artifact& kernel : kernels) {
    folder.publish(is_bundle ? bundle_file_name(kernel.request)
                             : cache_file_name(kernel.request, kernel.generator),
                   serialize(kernel));
  }
}

// Each lookup is in a new context, so that it finds nothing in memory.
void measure_lookups(const std::vector<Artifact>& kernels, bool is_bundle) {
  const std::array<TempFolder, 2> folders;
  fill(folders[0].path(), is_bundle, kernels, kFewEntries);
  fill(folders[1].path(), is_bundle, kernels, kManyEntries);
  std::array<std::vector<double>, 2> seconds;
  for (size_t round = 0; round < kLookups; ++round) {
    const std::string op = to_json(kernels[round % kernels.size()].request.op).dump();
    for (size_t which = 0; which < folders.size(); ++which) {
      const std::string& path = folders.at(which).path();
      const normjit::Context context(Json(Json::Object{{"cache_dir", is_bundle ? "" : path},
                                                       {"bundle_path", is_bundle ? path : ""},
                                                       {"no_compile", true}})
                                         .dump());
      seconds.at(which).push_back(
          wall_seconds([&] { const normjit::Kernel kernel(op, {.context = &context}); }));
    }
  }
  const double few = median(seconds[0]);
  const double many = median(seconds[1]);
  fmt::print("create from {}: {:.1f} us among {} entries, {:.1f} us among {}: {:.2f}x\n",
             is_bundle ? "a bundle" : "the cache", few * 1e6, kFewEntries, many * 1e6, kManyEntries,
             many / few);
}

// A tuning result is one more file to read.
void measure_tuned_lookup(const Request& request) {
  const TempFolder cache;
  TuningStore(cache.path()).store(request, {.schedule = {{"prefetch", 512}}}, Json());
  const std::string op = to_json(request.op).dump();
  std::vector<double> seconds;
  for (int round = 0; round < kLookups; ++round) {  // The first compiles.
    const normjit::Context context(
        Json(Json::Object{
                 {"cache_dir", cache.path()}, {"bundle_path", ""}, {"no_compile", round > 0}})
            .dump());
    seconds.push_back(
        wall_seconds([&] { const normjit::Kernel kernel(op, {.context = &context}); }));
  }
  fmt::print("create from the cache, with a tuning result: {:.1f} us\n", median(seconds) * 1e6);
}

void run(const std::vector<std::string>& configs) {
  if (!configs.empty()) {
    measure_precompile(configs);  // First, so that it includes opening the compilers.
  }
  std::vector<Artifact> kernels;
  for (int index = 0; index < kFewEntries; ++index) {
    const Request request{.op = parse_op(llama_op(4096 + (512 * index))), .target = resolve({})};
    kernels.push_back(parse_artifact(compile(request)));
  }
  const TempFolder bundle;
  fill(bundle.path(), true, kernels, kFewEntries);
  measure_start(bundle.path());
  measure_lookups(kernels, true);
  measure_lookups(kernels, false);
  measure_tuned_lookup(kernels.front().request);
}

}  // namespace
}  // namespace nj

int main(int argc, char** argv) try {
  nj::run({argv + 1, argv + argc});
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
