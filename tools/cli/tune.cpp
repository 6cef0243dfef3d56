// normjit tune
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <set>

#include "runtime/cache/context.h"
#include "runtime/core/error.h"
#include "runtime/core/text.h"
#include "runtime/devices/device.h"
#include "runtime/model/model.h"
#include "tools/cli/op_arguments.h"
#include "tools/harness/relevance.h"
#include "tools/harness/tuner.h"

namespace nj::cli {
namespace {

std::vector<int64_t> parse_row_counts(const std::vector<std::string>& arguments) {
  std::vector<int64_t> counts;
  for (const std::string& text : split_list(arguments)) {
    int64_t rows = 0;
    if (!parse_number(text, rows) || rows < 1) {
      reject("--rows takes positive whole numbers, such as 1,64,4096, not {}", quote(text));
    }
    counts.push_back(rows);
  }
  return counts;
}

Json to_json(const std::vector<Dropped>& schedules) {
  Json::Array items;
  for (const Dropped& dropped : schedules) {
    items.emplace_back(
        Json::Object{{"schedule", nj::to_json(dropped.schedule)}, {"reason", dropped.reason}});
  }
  return items;
}

// Progress goes to standard error. On a terminal, each line replaces the one before.
void clear_progress() {
  if (isatty(STDERR_FILENO) != 0) {
    std::fputs("\r\033[K", stderr);
  }
}

void show_progress(const std::string& text) {
  clear_progress();
  fmt::print(stderr, "  {}{}", text, isatty(STDERR_FILENO) != 0 ? "" : "\n");
}

void print_schedules(const TuneResult& result) {
  fmt::print("  checked {} schedules passed, {} were refused, {} were wrong\n",
             result.schedules.size(), result.refused.size(), result.wrong.size());
  for (const Dropped& dropped : result.wrong) {
    fmt::print("  WRONG   {}: {}\n", nj::to_json(dropped.schedule).dump(), dropped.reason);
  }
  const Decision& decision = result.decision;
  if (decision.challenger == 0) {
    return;
  }
  fmt::print("  best    {}, {:.2f}x the default's speed\n", nj::to_json(result.challenger()).dump(),
             decision.speedup);
  for (size_t index = 0; index < result.rows.size(); ++index) {
    fmt::print("  {:>15} rows: {:9.2f} us, default {:9.2f} us\n", result.rows[index],
               1e6 * decision.challenger_times[index], 1e6 * decision.default_times[index]);
  }
}

class TuneCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    using Need = Arguments::Need;
    op_.declare(arguments);
    arguments.text("--families", families_, Need::optional,
                   "If OP is a model's config or folder: a JSON file of further model families");
    arguments.flag("--fusions", fusions_, "Also tune a model's chains; see model --fusions");
    arguments.text("--target", target_, Need::optional,
                   "cpu or cuda, or an architecture that this device runs, such as cpu:x86-64-v3");
    arguments.text("--toolchain", toolchain_, Need::optional, "For CUDA: nvrtc or mlir");
    arguments.texts("--rows", rows_, Need::optional,
                    "Row counts to tune for; repeat it, or use commas. By default a small, a "
                    "middling and a large one");
    arguments.number("--threads", threads_, 1, kMaxThreadLimit,
                     "The most CPU threads to use; by default, all");
    arguments.flag("--reorder", reorder_,
                   "Also try schedules that add in another order, and so change the last bits");
    arguments.flag("--forget", forget_, "Remove the stored results instead of tuning");
    arguments.flag("--json", json_, "Print the result as JSON");
  }

  int run() override {
    ContextOptions options = parse_context_options(Json::Object{
        {"toolchain", unless_empty(toolchain_)}, {"bundle_path", ""}, {"no_compile", false}});
    const TuningStore store(options.cache_dir);
    Context context(std::move(options));
    const std::vector<Request> requests = read_requests(context);
    bool passed = true;
    if (forget_) {
      forget(store, requests);
    } else {
      passed = tune_all(context, store, requests);
    }
    if (json_) {
      fmt::print("{}\n", Json(report_).dump_indented());
    }
    return passed ? 0 : 1;
  }

 private:
  std::vector<Op> read_ops() const {
    const std::string& source = op_.source();
    const model::Input input = source.empty() ? model::Input() : read_model_argument(source);
    const Json flags = op_.with_flags(Json::Object());
    const auto is_dtype = [](const auto& flag) { return flag.first == "dtype"; };
    const bool has_op_flag = !std::ranges::all_of(flags.as_object("the flags"), is_dtype);
    const bool names_model = input.gguf || input.json.find("model_type") != nullptr;
    if (!model::is_model(input) || (has_op_flag && !names_model)) {
      return {source.empty() ? op_.op() : parse_op(op_.with_flags(input.json))};
    }
    if (has_op_flag) {
      reject("a model's config decides its ops; of their flags, only --dtype applies");
    }
    Json options = flags;
    options.set("families", unless_empty(families_));
    options.set("fusions", fusions_);
    std::vector<Op> ops;
    for (const model::ModelOp& entry : model::describe(input, model::parse_options(options)).ops) {
      ops.push_back(entry.op);
    }
    return ops;
  }

  // Ops that differ only in eps share a kernel.
  std::vector<Request> read_requests(const Context& context) const {
    const Target target = parse_target(target_);
    if (!traits_of(target.family).can_be_tuned) {
      fail(NORMJIT_UNSUPPORTED, "{} kernels cannot be tuned", traits_of(target.family).title);
    }
    std::vector<Request> requests;
    std::set<std::string> keys;
    for (const Op& op : read_ops()) {
      Request request = context.make_request(op, target);
      if (keys.insert(key_of(request)).second) {
        requests.push_back(std::move(request));
      }
    }
    return requests;
  }

  void forget(const TuningStore& store, const std::vector<Request>& requests) {
    for (const Request& request : requests) {
      Json& entry = start_entry(request);
      const bool removed = store.remove(request);
      finish_entry(entry, removed ? "removed" : "none",
                   removed ? "removed " + store.path_of(request) : "there was none");
    }
  }

  // Returns whether every schedule that ran was right.
  bool tune_all(Context& context, const TuningStore& store, const std::vector<Request>& requests) {
    const TuneOptions options{.rows = parse_row_counts(rows_),
                              .threads = static_cast<int>(threads_),
                              .may_reorder = reorder_,
                              .report = show_progress};
    // Whatever would stop the run does so before the slow part.
    for (const Request& request : requests) {
      rows_to_tune(request.op, options.rows);
    }
    const std::unique_ptr<Session> session = open_session(parse_target(target_).family);
    store.create_folder();

    bool passed = true;
    for (const Request& request : requests) {
      Json& entry = start_entry(request);
      const std::vector<Settings> schedules =
          relevant_schedules(request, schedules_to_tune(request, reorder_),
                             rows_to_tune(request.op, options.rows).back());
      const TuneResult result = tune(*session, request, schedules, options);
      clear_progress();
      const bool changed = record_result(store, request, result);
      context.warm(request);
      describe_result(entry, result, changed, store.path_of(request));
      passed = passed && result.wrong.empty();
    }
    return passed;
  }

  Json& start_entry(const Request& request) {
    if (!json_) {
      fmt::print("{} for {}\n", to_code_json(request.op).dump(), request.target.name());
      std::fflush(stdout);
    }
    return report_.emplace_back(
        Json::Object{{"op", to_code_json(request.op)}, {"target", request.target.name()}});
  }

  void describe_result(Json& entry, const TuneResult& result, bool changed,
                       const std::string& path) const {
    entry.set("passed", result.schedules.size());
    entry.set("refused", to_json(result.refused));
    entry.set("wrong", to_json(result.wrong));
    if (result.decision.challenger != 0) {
      entry.set("best", nj::to_json(result.challenger()));
      entry.set("measured", describe_timings(result));
    }
    if (!json_) {
      print_schedules(result);
    }
    if (result.decision.is_winner) {
      entry.set("path", path);
      finish_entry(entry, "stored", "stored in " + path);
    } else if (changed) {
      finish_entry(entry, "removed", "no clear winner, so the earlier result is removed");
    } else {
      finish_entry(entry, "none", "no clear winner, so the default stays");
    }
  }

  void finish_entry(Json& entry, std::string_view outcome, std::string_view sentence) const {
    entry.set("record", outcome);
    if (!json_) {
      fmt::print("  result  {}\n", printable(sentence));
    }
  }

  OpArguments op_;
  std::string families_;
  std::string target_ = "cpu";
  std::string toolchain_;
  std::vector<std::string> rows_;
  int64_t threads_ = 0;
  bool fusions_ = false;
  bool reorder_ = false;
  bool forget_ = false;
  bool json_ = false;
  Json::Array report_;
};

}  // namespace

std::unique_ptr<Command> make_tune_command() {
  return std::make_unique<TuneCommand>();
}

}  // namespace nj::cli
