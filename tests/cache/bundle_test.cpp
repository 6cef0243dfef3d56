// Making bundles through the API, and serving from them.
#include <algorithm>
#include <csignal>

#include "runtime/core/file.h"
#include "runtime/devices/cpu/host.h"
#include "runtime/devices/device.h"
#include "tests/cache/faults.h"
#include "tests/cache/support.h"

namespace nj::testing {
namespace {

constexpr std::string_view kConfig =
    R"({"model_type": "llama", "hidden_size": 64, "dtype": "bfloat16"})";

// Runs a job in a new context, and returns how many kernels it compiled.
uint64_t run_job(const Json::Object& job) {
  const normjit::Context context = make_context();
  context.precompile(Json(job).dump());
  return context.counters().compilations;
}

normjit::Context serving(const std::string& bundles) {
  return make_context({{"bundle_path", bundles}, {"no_compile", true}});
}

std::string served_target(const std::string& bundles) {
  const normjit::Context context = serving(bundles);
  const normjit::Kernel kernel(small_op().dump(), {.context = &context});
  check_launch(kernel);
  return described(kernel, "target");
}

TEST_CASE("the best kernel that the processor can run wins, and no other is ever chosen") {
  const TempFolder bundle;
  for (const std::string_view arch : architectures_of(Family::cpu)) {
    make_bundle(bundle.path(), {small_op()}, {fmt::format("cpu:{}", arch)});
  }
  // Oldest first, and the host runs its own level and those before it.
  const std::vector<std::string_view> all = architectures_of(Family::cpu);
  const auto host = std::ranges::find(all, cpu::host_arch());
  const bool is_arm = host->starts_with("aarch64");
  std::vector<std::string_view> runnable(std::ranges::find(all, is_arm ? "aarch64" : "x86-64"),
                                         host + 1);
  for (; !runnable.empty(); runnable.pop_back()) {
    const std::string target = fmt::format("cpu:{}", runnable.back());
    CHECK(served_target(bundle.path()) == target);
    std::filesystem::remove(bundle_path(bundle.path(), 8, target));
  }
  CHECK(!files_in(bundle.path()).empty());
  CHECK(error_of([&] { served_target(bundle.path()); }).status() == NORMJIT_NOT_CACHED);

  SUBCASE("not even when it is asked for by name") {
    const std::string foreign = is_arm ? "cpu:x86-64-v3" : "cpu:aarch64";
    stderr_of([&] {
      CHECK(contains(error_of([&] { serve(serving(bundle.path()), 8, foreign); }).what(),
                     "cannot run code for " + foreign));
    });
  }
}

TEST_CASE("a better match in a later bundle wins" *
          doctest::skip(!cpu::host_arch().starts_with("x86-64-v"))) {
  const TempFolder first;
  const TempFolder second;
  make_bundle(first.path(), {small_op()}, {"cpu:x86-64"});
  make_bundle(second.path(), {small_op()}, {"cpu:x86-64-v3"});
  CHECK(served_target(first.path() + ":" + second.path()) == "cpu:x86-64-v3");
}

TEST_CASE("a bundle's files may be links, and a missing bundle costs one warning") {
  const TempFolder store;
  const TempFolder bundle;
  write_file(store.path() + "/blob", small_artifact());
  std::filesystem::create_symlink(store.path() + "/blob", bundle_path(bundle.path(), 8));
  write_file(bundle_path(bundle.path(), 9), small_artifact(9));
  const normjit::Context context = serving(store.path() + "/typo:" + bundle.path());
  const std::string warnings = stderr_of([&] {
    CHECK(serve(context, 8) == "bundle");
    CHECK(serve(context, 9) == "bundle");
  });
  CHECK(count_lines(warnings) == 1);
  CHECK(contains(warnings, "/typo does not exist"));
}

TEST_CASE("a kernel that is added to a bundle serves a context that has missed it") {
  const TempFolder bundle;
  const normjit::Context context = serving(bundle.path());
  CHECK(error_of([&] { serve(context); }).status() == NORMJIT_NOT_CACHED);
  make_bundle(bundle.path(), {small_op()}, {"cpu"});
  CHECK(serve(context) == "bundle");
}

TEST_CASE("precompile adds, skips, repairs, resumes, and gives the same bytes") {
  const Json::Array ops = {small_op(8), small_op(9), small_op(10)};
  const Json::Array targets = {"cpu:x86-64-v3", "cpu:aarch64"};
  const TempFolder whole;
  CHECK(
      run_job({{"inputs", ops}, {"targets", targets}, {"output", whole.path()}, {"threads", 4}}) ==
      6);

  const TempFolder bundle;
  const Json::Object job = {{"inputs", Json::Array(ops.rbegin(), ops.rend())},
                            {"targets", targets},
                            {"output", bundle.path()},
                            {"threads", 1}};
  Child interrupted([&] {
    int renames = 0;
    const Faults faults([&](std::string_view call) {
      return call == "renameat" && ++renames == 3 ? raise(SIGKILL) : 0;
    });
    run_job(job);
  });
  REQUIRE(interrupted.wait() == -SIGKILL);
  CHECK(files_in(bundle.path()).size() == 3);  // One of them is unfinished.
  CHECK(run_job(job) == 4);
  CHECK(run_job(job) == 0);
  write_file(bundle_path(bundle.path(), 9, "cpu:aarch64"), "damaged");
  CHECK(contains(stderr_of([&] { CHECK(run_job(job) == 1); }), "compiling it again"));
  CHECK(files_in(bundle.path()) == files_in(whole.path()));
}

TEST_CASE("precompile takes ops and configs, inline and in files, and compiles each kernel once") {
  const TempFolder inputs;
  write_file(inputs.path() + "/config.json", "\xEF\xBB\xBF" + std::string(kConfig) + "\r\n");
  Json other_eps = small_op();
  other_eps.set("eps", 0.5);
  const Json listed = Json::Object{{"sites", Json::Array{"norm"}}, {"op", other_eps}};
  write_file(inputs.path() + "/ops.json", Json(Json::Array{listed, small_op(9)}).dump());

  const TempFolder bundle;
  const Json::Array all = {inputs.path(), inputs.path() + "/config.json",
                           Json::parse(kConfig, "the config"), inputs.path() + "/ops.json",
                           small_op()};
  // Llama has a plain and a fused norm.
  CHECK(run_job({{"inputs", all}, {"output", bundle.path()}}) == 4);
  CHECK(serve(serving(bundle.path()), 9) == "bundle");
  CHECK(run_job({{"inputs", all},
                 {"output", bundle.path()},
                 {"model", Json::Object{{"dtype", "f16"}}}}) == 2);
}

TEST_CASE("a bad job is refused before anything is written") {
  const TempFolder folder;
  write_file(folder.path() + "/bad.json", R"({"norm": "rms", "hiden": 8, "dtype": "f32"})");
  const auto message_of = [&](const std::string& key, const Json& value) {
    Json job =
        Json::Object{{"inputs", Json::Array{small_op()}}, {"output", folder.path() + "/out"}};
    job.set(key, value);
    return std::string(error_of([&] { run_job(job.as_object("the job")); }).what());
  };
  CHECK(contains(message_of("inputs", Json::Array{small_op(), folder.path() + "/bad.json"}),
                 "bad.json: unknown key \"hiden\""));
  CHECK(contains(message_of("inputs", Json::Array{folder.path()}), "config.json: No such file"));
  CHECK(contains(message_of("inputs", Json::Array{Json::Object{{"model_type", "nonesuch"}}}),
                 "nonesuch"));
  CHECK(contains(message_of("targets", Json::Array{"cpu", "tpu"}), "unknown target"));
  CHECK(contains(message_of("target", "cpu"), "did you mean \"targets\""));
  CHECK(contains(message_of("output", ""), "output must be a path"));
  CHECK(contains(message_of("output", folder.path() + "/bad.json"), "Not a directory"));
  CHECK(files_in(folder.path()).size() == 1);
}

TEST_CASE("a kernel that fails does not stop the others") {
  const TempFolder bundle;
  std::filesystem::create_directory(bundle_path(bundle.path(), 8));
  stderr_of([&] {
    const normjit::Error error =
        error_of([&] { make_bundle(bundle.path(), {small_op(8), small_op(9)}, {"cpu"}); });
    CHECK(error.status() == NORMJIT_IO_ERROR);
    CHECK(contains(error.what(), "1 of 2 kernels failed; the first: " + small_op(8).dump()));
  });
  CHECK(serve(serving(bundle.path()), 9) == "bundle");
}

TEST_CASE("after a warm-up, creating kernels compiles nothing, even without a disk") {
  const std::string job =
      Json(Json::Object{{"inputs", Json::Array{small_op(8), small_op(9)}}}).dump();
  const normjit::Context context = make_context();
  context.precompile(job);
  CHECK(serve(context, 8) == "memory");
  CHECK(serve(context, 9) == "memory");
  CHECK(context.counters().compilations == 2);

  SUBCASE("with compilation off, it names what is missing") {
    const TempFolder bundle;
    write_file(bundle_path(bundle.path(), 8), small_artifact(8));
    const normjit::Error error = error_of([&] { serving(bundle.path()).precompile(job); });
    CHECK(error.status() == NORMJIT_NOT_CACHED);
    CHECK(contains(error.what(), "normjit precompile '" + small_op(9).dump()));
  }
}

}  // namespace
}  // namespace nj::testing
