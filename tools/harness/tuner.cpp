#include "tools/harness/tuner.h"

#include <algorithm>

#include "runtime/api/boundary.h"
#include "runtime/cache/compiler_client.h"
#include "runtime/cache/precompile.h"
#include "runtime/core/hash.h"
#include "runtime/devices/cpu/host.h"
#include "tools/harness/contract.h"
#include "tools/harness/placed_launch.h"
#include "tools/harness/timing.h"

namespace nj {
namespace {

// Launches that fit in a core's cache, in the last-level cache, and in neither.
constexpr auto kUsualElements = std::to_array<int64_t>({1 << 17, 1 << 21, 1 << 24});
constexpr int64_t kMaxElements = int64_t{1} << 27;
constexpr size_t kMaxRowCounts = 8;

// More than the largest batch or block of rows, unless the rows are too wide for that.
constexpr int64_t kMinSampleRows = 65;
constexpr int64_t kMaxSampleElements = int64_t{1} << 21;

// Odd, so that the last batch or block is a partial one.
int64_t count_sample_rows(const Op& op) {
  const int64_t rows = std::max(kContractSampleSize / row_elements(op) + 1, kMinSampleRows);
  const int64_t affordable = std::min(rows, kMaxSampleElements / row_elements(op));
  return affordable % 2 == 1 ? affordable : affordable + 1;
}

// Widening to double loses no bit of an output.
std::string digest_of(const Data& outputs) {
  std::string digest;
  for (const auto& [operand, matrix] : outputs) {
    const std::vector<double>& values = matrix.values();
    digest +=
        hash_hex({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(double)});
  }
  return digest;
}

// Its kernels stay in memory, and it sees no record: an empty schedule is the true default.
normjit::Context make_private_context(const Request& request) {
  Json options = Json::Object{{"cache_dir", ""}, {"bundle_path", ""}, {"no_compile", false}};
  if (has_several_toolchains(request.target.family) && !request.toolchain.empty()) {
    options.set("toolchain", request.toolchain);
  }
  return normjit::Context(options.dump());
}

class Tuner {
 public:
  Tuner(Session& session, const Request& request, const TuneOptions& options)
      : session_(session),
        request_(request),
        options_(options),
        context_(make_private_context(request)),
        sample_rows_(count_sample_rows(request.op)) {
    result_.rows = rows_to_tune(request.op, options.rows);
  }

  TuneResult run(const std::vector<Settings>& schedules) {
    admit_default();
    for (size_t first = 1; first < schedules.size(); first += batch_size()) {
      options_.report(
          fmt::format("compiling and checking schedule {} of {}", first + 1, schedules.size()));
      const auto batch =
          std::span(schedules).subspan(first, std::min(batch_size(), schedules.size() - first));
      compile_in_parallel(batch);
      for (const Settings& schedule : batch) {
        admit(schedule);
      }
    }
    result_.decision = decide();
    if (result_.decision.is_winner) {
      options_.report("checking the winner");
      check_winner();
    }
    return result_;
  }

 private:
  // Inputs on which the default schedule meets the contract, and what it makes of them.
  struct Sample {
    Data inputs;
    std::string digest;
  };

  // Enough schedules to keep all threads compiling, and few enough to show progress.
  static size_t batch_size() { return 4 * static_cast<size_t>(cpu::host_threads()); }

  normjit::Kernel create(const Settings& schedule) const {
    return normjit::Kernel(to_json(request_.op).dump(),
                           {.target = request_.target.name(),
                            .threads = options_.threads,
                            .schedule = {schedule.begin(), schedule.end()},
                            .context = &context_});
  }

  // Into fresh buffers, so that no kernel passes on what another one wrote.
  Data compute(const normjit::Kernel& kernel, int64_t rows, const Data& inputs) const {
    PlacedLaunch launch(session_, kernel, rows, inputs);
    kernel.launch(launch.args());
    return launch.read_outputs();
  }

  // Another order of summation must also get right the hard rows that the default gets right.
  void admit_default() {
    kernels_.push_back(create({}));
    result_.schedules.emplace_back();
    std::vector<Distribution> distributions = {Distribution::normal};
    if (options_.may_reorder) {
      distributions.insert(distributions.end(), {Distribution::offset, Distribution::outlier});
    }
    for (const Distribution distribution : distributions) {
      Data inputs = random_inputs(request_.op, sample_rows_, {.distribution = distribution});
      const Data outputs = compute(kernels_.front(), sample_rows_, inputs);
      const Verdict verdict = check_contract(request_.op, sample_rows_, inputs, outputs);
      if (verdict.passed()) {
        samples_.push_back({.inputs = std::move(inputs), .digest = digest_of(outputs)});
      } else if (distribution == Distribution::normal) {
        fail(NORMJIT_INTERNAL_ERROR, "the default schedule fails its check: {}", verdict.failure);
      }
    }
  }

  // A schedule that fails here fails again when it is admitted, which says why.
  void compile_in_parallel(std::span<const Settings> schedules) {
    Context& context = *context_.get();
    PrecompileJob job{.requests = {}, .output = "", .threads = cpu::host_threads()};
    for (const Settings& schedule : schedules) {
      job.requests.push_back(context.make_request(request_.op, request_.target, schedule));
    }
    precompile(context, job);
  }

  // Fails unless the kernel has the default's bits or, where it need not, meets the contract.
  void check(const normjit::Kernel& kernel, int64_t rows, const Data& inputs,
             const std::string& default_digest) const {
    const Data outputs = compute(kernel, rows, inputs);
    if (digest_of(outputs) == default_digest) {
      return;
    }
    if (!options_.may_reorder) {
      fail(NORMJIT_INTERNAL_ERROR, "over {} rows, its bits are not the default schedule's", rows);
    }
    if (const Verdict verdict = check_contract(request_.op, rows, inputs, outputs);
        !verdict.passed()) {
      fail(NORMJIT_INTERNAL_ERROR, "over {} rows, {}", rows, verdict.failure);
    }
  }

  void admit(const Settings& schedule) {
    try {
      normjit::Kernel kernel = create(schedule);
      for (const Sample& sample : samples_) {
        check(kernel, sample_rows_, sample.inputs, sample.digest);
      }
      kernels_.push_back(std::move(kernel));
      result_.schedules.push_back(schedule);
    } catch (const normjit::Error& error) {  // From creating or launching it.
      result_.refused.push_back({.schedule = schedule, .reason = error.what()});
    } catch (const Error& error) {
      drop_as_wrong(schedule, error);
    }
  }

  // Passes on what is no fault of the schedule's, such as a lack of memory.
  void drop_as_wrong(const Settings& schedule, const Error& error) {
    if (error.status() != NORMJIT_INTERNAL_ERROR) {
      fail(error.status(), "with the schedule {}: {}", to_json(schedule).dump(), error.what());
    }
    result_.wrong.push_back({.schedule = schedule, .reason = error.what()});
  }

  // All schedules are timed on the same buffers, since their placement affects the speed.
  Decision decide() const {
    std::vector<PlacedLaunch> launches;
    launches.reserve(result_.rows.size());
    for (const int64_t rows : result_.rows) {
      const auto hungriest = std::ranges::max_element(
          kernels_, {}, [&](const normjit::Kernel& kernel) { return kernel.workspace_size(rows); });
      launches.emplace_back(session_, *hungriest, rows, samples_.front().inputs,
                            Placement{.inner = usual_inner(request_.op, rows)});
    }
    int rounds = 0;
    return options_.decide(result_.schedules, [&](const std::vector<size_t>& contenders,
                                                  double seconds) {
      options_.report(fmt::format("timing {} schedules, round {}", contenders.size(), ++rounds));
      return measure(launches, contenders, seconds);
    });
  }

  std::vector<Times> measure(std::vector<PlacedLaunch>& launches,
                             const std::vector<size_t>& contenders, double seconds) const {
    std::vector<Times> times(contenders.size());
    for (PlacedLaunch& launch : launches) {
      std::vector<Work> works;
      works.reserve(contenders.size());
      for (const size_t contender : contenders) {
        works.emplace_back([&, contender] { kernels_.at(contender).launch(launch.args()); });
      }
      const std::vector<double> best =
          best_seconds(session_, works, seconds * static_cast<double>(works.size()));
      for (size_t place = 0; place < best.size(); ++place) {
        times[place].push_back(best[place]);
      }
    }
    return times;
  }

  // Large launches take paths that the sample does not: threads, streaming stores, busy workers.
  void check_winner() {
    const Data& inputs = samples_.front().inputs;
    try {
      for (const int64_t rows : result_.rows) {
        const std::string digest = digest_of(compute(kernels_.front(), rows, inputs));
        check(kernels_.at(result_.decision.challenger), rows, inputs, digest);
      }
    } catch (const Error& error) {
      drop_as_wrong(result_.challenger(), error);
      result_.decision.is_winner = false;
    }
  }

  Session& session_;
  const Request& request_;
  const TuneOptions& options_;
  normjit::Context context_;
  int64_t sample_rows_;
  std::vector<Sample> samples_;
  std::vector<normjit::Kernel> kernels_;  // Of result_.schedules.
  TuneResult result_;
};

}  // namespace

std::vector<int64_t> rows_to_tune(const Op& op, std::vector<int64_t> asked) {
  if (asked.empty()) {
    for (const int64_t elements : kUsualElements) {
      asked.push_back(std::max<int64_t>(1, elements / row_elements(op)));
    }
  }
  std::ranges::sort(asked);
  asked.erase(std::unique(asked.begin(), asked.end()), asked.end());
  if (asked.size() > kMaxRowCounts) {
    reject("tuning takes at most {} row counts, not {}", kMaxRowCounts, asked.size());
  }
  if (asked.back() > kMaxElements / row_elements(op)) {
    reject("{} rows of {} are more than the {} elements that tuning takes", asked.back(),
           row_elements(op), kMaxElements);
  }
  return asked;
}

std::vector<Settings> schedules_to_tune(const Request& request, bool may_reorder) {
  std::vector<Settings> schedules = list_candidates(request);
  if (!may_reorder) {
    std::erase_if(schedules, [&](const Settings& schedule) {
      return !keeps_order(tuned_request(request, {.schedule = schedule}));
    });
  }
  return schedules;
}

TuneResult tune(Session& session, const Request& request, const std::vector<Settings>& schedules,
                const TuneOptions& options) {
  return Tuner(session, request, options).run(schedules);
}

bool record_result(const TuningStore& store, const Request& request, const TuneResult& result) {
  if (!result.decision.is_winner) {
    return store.remove(request);
  }
  TuningRecord record{.schedule = result.challenger()};
  record.keeps_order = keeps_order(tuned_request(request, record));
  Json measured = describe_timings(result);
  measured.set("device", device_for(request.target.family).describe());
  measured.set("release", normjit_version());
  store.store(request, record, measured);
  return true;
}

Json describe_timings(const TuneResult& result) {
  const auto array = [](const auto& values) { return Json::Array(values.begin(), values.end()); };
  return Json::Object{{"speedup", result.decision.speedup},
                      {"rows", array(result.rows)},
                      {"default_seconds", array(result.decision.default_times)},
                      {"seconds", array(result.decision.challenger_times)}};
}

}  // namespace nj
