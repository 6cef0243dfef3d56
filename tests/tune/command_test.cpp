// normjit tune, as a user runs it. Whether a schedule wins is up to the clock, so these tests hold
// either way.
#include "runtime/cache/tuning.h"
#include "runtime/core/file.h"
#include "runtime/model/model.h"
#include "tests/cache/support.h"

namespace nj::testing {
namespace {

const std::string kConfig = NORMJIT_SOURCE_DIR "/examples/llama-8b.json";

Outcome run_normjit(const TempFolder& cache, std::vector<std::string> words) {
  words.insert(words.begin(), NORMJIT_COMMAND);
  return run_program(words, {"NORMJIT_CACHE_DIR=" + cache.path()});
}

Json json_of(const Outcome& outcome) {
  INFO(outcome.err);
  REQUIRE(outcome.exit_code == 0);
  return Json::parse(outcome.out, "the output");
}

TEST_CASE("what tune reports is what later runs use, without compiling") {
  for (const char* target : {"cpu", "cuda"}) {
    const TempFolder cache;
    const Outcome outcome =
        run_normjit(cache, {"tune", "--norm", "rms", "--hidden", "256", "--dtype", "f32",
                            "--target", target, "--rows", "16, 1", "--json"});
    CHECK(contains(outcome.err, "checking schedule 2 of"));
    CHECK(contains(outcome.err, "timing 2 schedules"));
    const Json report = json_of(outcome);
    REQUIRE(report.as_array("the report").size() == 1);
    const Json& entry = report.as_array("the report").front();
    CHECK(entry.at("passed").as_number("passed") > 1);
    CHECK(entry.at("wrong").dump() == "[]");
    CHECK(entry.at("measured").at("rows").dump() == "[1,16]");

    const Json trial = json_of(run_normjit(
        cache, {"run", entry.at("op").dump(), "--target", target, "--rows", "4", "--json"}));
    CHECK(trial.at("origin") == Json("cache"));
    const Json* schedule = trial.find("schedule");
    CHECK((schedule != nullptr) == (entry.at("record") == Json("stored")));
    CHECK((schedule == nullptr || *schedule == entry.at("best")));
  }
}

TEST_CASE("tune takes a model's config or folder, and --forget removes its records") {
  const TempFolder cache;
  const TuningStore store(cache.path());
  const model::Model model = model::describe(model::read_input(kConfig),
                                             model::parse_options(Json::Object{{"dtype", "f16"}}));
  const Request request{.op = model.ops.front().op, .target = parse_target("cuda:sm_90")};
  const TempFolder checkpoint;
  write_file(checkpoint.path() + "/config.json", read_file(kConfig));

  for (const std::string& source : {kConfig, checkpoint.path()}) {
    store.store(request, {.schedule = {{"rows", 2}}}, Json());
    const Json report = json_of(run_normjit(
        cache, {"tune", source, "--dtype", "f16", "--target", "cuda:sm_90", "--forget", "--json"}));
    REQUIRE(report.as_array("the report").size() == model.ops.size());
    CHECK(report.as_array("the report").front().at("record") == Json("removed"));
    CHECK_FALSE(store.find(request));
  }
}

TEST_CASE("tune refuses bad input before it starts") {
  const TempFolder cache;
  const auto fails = [&](std::vector<std::string> words, int exit_code, std::string_view cause) {
    words.insert(words.begin(), "tune");
    const Outcome outcome = run_normjit(cache, words);
    INFO(outcome.err);
    CHECK(outcome.exit_code == exit_code);
    CHECK(contains(outcome.err, cause));
    CHECK(outcome.out.empty());
  };
  const std::string op = small_op().dump();
  fails({}, 2, "give an op");
  fails({cache.path() + "/missing.json"}, 1, "missing.json");
  fails({R"({"norm": "rms", "hiden": 8, "dtype": "f32"})"}, 2, "hidden");
  fails({kConfig, "--residual"}, 2, "only --dtype");
  fails({op, "--rows", "0"}, 2, "--rows");
  fails({op, "--rows", "4k"}, 2, "--rows");
  fails({op, "--rows", "9000000000000000000"}, 2, "more than");
  fails({op, "--rows", "1,2,3,4,5,6,7,8,9"}, 2, "at most 8");
  fails({op, "--target", "ascend:910b"}, 1, "cannot be tuned");
  write_file(cache.path() + "/tuning", "");
  fails({op}, 1, cache.path() + "/tuning");
}

}  // namespace
}  // namespace nj::testing
