#include "runtime/cache/precompile.h"

#include <algorithm>
#include <atomic>
#include <system_error>
#include <thread>

#include "runtime/cache/artifact_files.h"
#include "runtime/cache/fork_guard.h"
#include "runtime/core/error.h"
#include "runtime/host/float_mode.h"
#include "runtime/host/own_thread.h"
#include "runtime/log.h"

namespace nj {
namespace {

// With a tuning result, only a kernel of that schedule will do.
bool holds(const Folder& bundle, const Request& request,
           const std::optional<TuningRecord>& tuning) {
  return std::ranges::any_of(with_each_toolchain(request), [&](const Request& exact) {
    try {
      const std::optional<Artifact> artifact = read_artifact(bundle, bundle_file_name(exact));
      return artifact && (!tuning || schedule_of(*artifact) == tuning->schedule);
    } catch (const Error& error) {
      log(LogLevel::warn, "{}; compiling it again", error.what());
      return false;
    }
  });
}

// Returns whether it compiled. The cache is not consulted: it may hold another toolchain's work,
// and a bundle must follow from its inputs, the tuning results and this installation alone.
bool add_to_bundle(Context& context, const Folder& bundle, const Request& request) {
  const ForkGuard guard;
  const std::optional<TuningRecord> tuning = context.usable_tuning(request);
  if (holds(bundle, request, tuning)) {
    return false;
  }
  const std::string bytes =
      tuning ? as_plain_artifact(context.compile_counted(tuned_request(request, *tuning)))
             : context.compile_counted(request);
  bundle.publish(bundle_file_name(parse_artifact(bytes).request), bytes);
  return true;
}

// Runs `work` on the calling thread and on up to `count - 1` more. The pool of launches is not
// used, because a kernel launched meanwhile would find it busy.
void run_on_threads(size_t count, const std::function<void()>& work) {
  std::vector<std::jthread> helpers;
  helpers.reserve(count);
  try {
    while (helpers.size() + 1 < count) {
      helpers.push_back(start_own_thread(work));
    }
  } catch (const std::system_error& error) {
    log(LogLevel::info, "compiling on {} threads: {}", helpers.size() + 1, error.what());
  }
  work();
}

PrecompileFailure describe_failure(const Request& request) {
  std::string cause;
  const normjit_status status = describe_current_exception(cause);
  const std::string op = to_code_json(request.op).dump();
  if (cause.find(op) != std::string::npos) {
    return {.status = status, .message = cause};
  }
  return {.status = status,
          .message = fmt::format("{} for {}: {}", op, request.target.name(), cause)};
}

}  // namespace

PrecompileReport precompile(Context& context, const PrecompileJob& job,
                            const std::function<void(const PrecompileReport&)>& on_progress) {
  const DefaultFloatMode float_mode;
  std::optional<Folder> bundle;
  if (!job.output.empty()) {
    bundle = Folder::create(job.output, Folder::Kind::bundle);
    for (const FileInfo& file : bundle->list(is_unfinished_bundle_file)) {
      bundle->remove(file.name);
    }
  }

  PrecompileReport report;
  report.failures.reserve(job.requests.size());
  std::mutex report_mutex;
  std::atomic<size_t> next = 0;
  run_on_threads(std::min(static_cast<size_t>(job.threads), job.requests.size()), [&] {
    for (size_t index = next++; index < job.requests.size(); index = next++) {
      if (job.stop.stop_requested()) {
        return;
      }
      const Request& request = job.requests[index];
      std::unique_lock lock(report_mutex, std::defer_lock);
      try {
        const bool compiled =
            bundle ? add_to_bundle(context, *bundle, request) : context.warm(request);
        lock.lock();
        ++(compiled ? report.compiled : report.present);
      } catch (...) {
        lock.lock();
        report.failures.push_back(describe_failure(request));
      }
      if (on_progress) {
        on_progress(report);
      }
    }
  });
  std::ranges::sort(report.failures, {}, &PrecompileFailure::message);
  return report;
}

void throw_if_failed(const PrecompileReport& report) {
  if (!report.failures.empty()) {
    fail(report.failures.front().status, "{} of {} kernels failed; the first: {}",
         report.failures.size(), report.finished(), report.failures.front().message);
  }
}

}  // namespace nj
