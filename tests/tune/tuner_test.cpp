// Listing and checking schedules, on the CPU and on the CUDA driver double. The tests pick the
// winner themselves, so no timing has a say.
#include "tools/harness/tuner.h"

#include <set>

#include "runtime/cache/compiler_client.h"
#include "runtime/core/file.h"
#include "runtime/core/text.h"
#include "runtime/devices/device.h"
#include "tests/cache/support.h"
#include "tools/harness/relevance.h"

namespace nj::testing {
namespace {

// In f32, where a change of order shows in most rows.
constexpr const char* kWide = R"({"norm": "layer", "hidden": 2056, "dtype": "f32"})";
constexpr const char* kNarrowFused =
    R"({"norm": "rms", "hidden": 72, "dtype": "f32", "residual": true})";
constexpr const char* kBackward =
    R"({"norm": "rms", "hidden": 520, "dtype": "f32", "backward": ["x", "weight"]})";

Request request_for(const char* op, std::string_view target) {
  return {.op = parse_op(Json::parse(op, "the op")), .target = resolve(parse_target(target))};
}

// Times the default and the last schedule, and declares the last the winner whatever the times.
Decision crown_last(const std::vector<Settings>& schedules, const Measure& measure) {
  const size_t last = schedules.size() - 1;
  const std::vector<Times> times = measure({0, last}, 0);
  return {.challenger = last,
          .is_winner = last > 0,
          .default_times = times[0],
          .challenger_times = times[1]};
}

TuneResult run_tuner(const Request& request, const std::vector<Settings>& schedules,
                     bool may_reorder = false, const std::vector<int64_t>& rows = {1, 150}) {
  const std::unique_ptr<Session> session = open_session(request.target.family);
  return tune(*session, request, schedules,
              {.rows = rows, .may_reorder = may_reorder, .decide = crown_last});
}

// The default, and up to `count` more that are spread over the list.
std::vector<Settings> some_of(const std::vector<Settings>& schedules, size_t count) {
  std::vector<Settings> some;
  for (size_t index = 0; index < schedules.size(); index += (schedules.size() / count) + 1) {
    some.push_back(schedules[index]);
  }
  return some;
}

void check_all_pass(const Request& request, const std::vector<Settings>& schedules,
                    bool may_reorder) {
  const TuneResult result = run_tuner(request, schedules, may_reorder);
  for (const std::vector<Dropped>& list : {result.refused, result.wrong}) {
    for (const Dropped& dropped : list) {
      FAIL_CHECK(to_json(dropped.schedule).dump(), ": ", dropped.reason);
    }
  }
  CHECK(result.schedules == schedules);
  CHECK(result.decision.is_winner);
}

TEST_CASE("a target's candidates start with the default, and are legal and distinct") {
  for (const char* target : {"cpu:x86-64-v3", "cpu:aarch64", "cuda:sm_75", "cuda:sm_90"}) {
    for (const char* op : {kWide, kNarrowFused}) {
      Request request = request_for(op, target);
      const std::vector<Settings> schedules = schedules_to_tune(request, true);
      CHECK(schedules.front().empty());
      CHECK(schedules.size() > 8);
      std::set<std::string> sources;
      for (const Settings& schedule : schedules) {
        request.schedule = schedule;
        sources.insert(emit(request, "source"));
      }
      CHECK(sources.size() == schedules.size());
    }
  }
}

TEST_CASE("only keys that can affect the timed launches are tried") {
  const auto keys_for = [](int64_t hidden, int64_t rows) {
    const Request request{.op = {.hidden = hidden, .dtype = DType::f32},
                          .target = parse_target("cpu:x86-64-v3")};
    std::set<std::string> keys;
    for (const Settings& schedule :
         relevant_schedules(request, schedules_to_tune(request, false), rows)) {
      for (const auto& [key, value] : schedule) {
        keys.insert(key);
      }
    }
    return join(keys);
  };
  CHECK(keys_for(256, 1) == "stage");
  CHECK(keys_for(256, 4) == "batch_rows, pipeline, stage");
  CHECK(keys_for(256, 256) == "batch_rows, pipeline, stage");
  CHECK(keys_for(256, 1 << 16) == "batch_rows, pipeline, prefetch, stage, stream");
  CHECK(keys_for(255, 1 << 16) == "batch_rows, pipeline, prefetch, stage");  // No row is aligned.
}

TEST_CASE("the schedules that claim to keep the default's bits do") {
  for (const char* target : {"cpu", "cuda"}) {
    for (const char* op : {kWide, kNarrowFused, kBackward}) {
      INFO(std::string(target), " ", std::string(op));
      const Request request = request_for(op, target);
      check_all_pass(request, some_of(schedules_to_tune(request, false), 7), false);
    }
  }
}

TEST_CASE("schedules of another order are offered only on request, and meet the contract") {
  const Request request = request_for(kBackward, "cuda");
  const std::vector<Settings> all = schedules_to_tune(request, true);
  CHECK(schedules_to_tune(request, false).size() < all.size());
  check_all_pass(request, some_of(all, 4), true);
}

TEST_CASE("a schedule that changes the bits is caught, unless that is allowed and recorded") {
  const Request request = request_for(kWide, "cuda");
  const std::vector<Settings> schedules = {{}, {{"threads", 32}}};
  const TuneResult strict = run_tuner(request, schedules);
  REQUIRE(strict.wrong.size() == 1);
  CHECK(contains(strict.wrong.front().reason, "bits"));
  CHECK(strict.schedules.size() == 1);

  const TempFolder folder;
  const TuningStore store(folder.path());
  CHECK(record_result(store, request, run_tuner(request, schedules, true)));
  CHECK_FALSE(store.find(request).value_or(TuningRecord()).keeps_order);
}

TEST_CASE("a winner whose bits differ only in large launches is not stored") {
  // In the sample, each row has a worker of its own either way.
  const TuneResult result =
      run_tuner(request_for(kBackward, "cuda"), {{}, {{"workers", 1100}}}, false, {1500});
  CHECK(result.schedules.size() == 2);
  REQUIRE(result.wrong.size() == 1);
  CHECK(contains(result.wrong.front().reason, "1500 rows"));
  CHECK_FALSE(result.decision.is_winner);
}

TEST_CASE("the latest result replaces or removes the record, and never bends the default") {
  const TempFolder folder;
  const ScopedVariable cache("NORMJIT_CACHE_DIR", folder.path());
  const TuningStore store(folder.path());
  const Request request = request_for(kNarrowFused, "cpu");
  store.store(request, {.schedule = {{"retired_key", 1}}}, Json());

  TuneResult result;
  const std::vector<Settings> schedules = {{}, {{"batch_rows", 3}}, {{"batch_rows", 1'000'000}}};
  CHECK(stderr_of([&] { result = run_tuner(request, schedules); }).empty());
  CHECK(result.refused.size() == 1);
  CHECK(files_in(folder.path()).size() == 1);  // Only the folder of records.

  CHECK(record_result(store, request, result));
  const Json record = Json::parse(read_file(store.path_of(request)), "the record");
  CHECK(record.at("schedule").dump() == R"({"batch_rows":3})");
  CHECK(record.at("keeps_order") == Json(true));
  CHECK(record.at("measured").at("rows").dump() == "[1,150]");

  result.decision.is_winner = false;
  CHECK(record_result(store, request, result));
  CHECK_FALSE(store.find(request));
  CHECK_FALSE(record_result(store, request, result));
}

}  // namespace
}  // namespace nj::testing
