// The CPU target on one thread: time beside a copy of the same bytes, and the fixed costs of
// compiling, loading and launching. docs/performance.md has the results.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "benchmarks/cpu/cliffs.h"
#include "benchmarks/cpu/copy.h"
#include "runtime/core/error.h"
#include "tests/support/recipes.h"
#include "tests/support/temp_folder.h"
#include "tools/harness/contract.h"
#include "tools/harness/placed_launch.h"
#include "tools/harness/timing.h"

namespace nj::bench {
namespace {

constexpr int64_t kRows = 8192;
constexpr int64_t kHidden = 4096;
constexpr int64_t kDistinctRows = 32;
constexpr double kSecondsPerCase = 1.0;
constexpr int kRepeats = 15;

struct Case {
  std::string name;
  Op op;
};

std::vector<Case> make_cases() {
  std::vector<Case> cases;
  for (const DType dtype : {DType::f32, DType::bf16, DType::f16}) {
    const std::string_view type = name_of(dtype);
    cases.push_back({fmt::format("RMSNorm {}", type), {.hidden = kHidden, .dtype = dtype}});
    cases.push_back({fmt::format("add + RMSNorm {}", type),
                     {.hidden = kHidden, .dtype = dtype, .residual = true}});
    cases.push_back({fmt::format("LayerNorm {}", type),
                     {.norm = Norm::layer, .hidden = kHidden, .dtype = dtype, .bias = true}});
  }
  return cases;
}

// The median time to create the kernel in a new context.
double creation_seconds(const Op& op, const Json& context_options) {
  const std::string op_json = to_json(op).dump();
  std::vector<double> seconds;
  for (int repeat = 0; repeat < kRepeats; ++repeat) {
    const normjit::Context context(context_options.dump());
    std::optional<normjit::Kernel> kernel;
    seconds.push_back(wall_seconds(
        [&] { kernel.emplace(op_json, normjit::KernelOptions{.context = &context}); }));
  }
  return median(seconds);
}

void check(const Op& op, int64_t rows, const Data& inputs, const PlacedLaunch& launch) {
  const Verdict verdict = check_contract(op, rows, inputs, launch.read_outputs());
  if (!verdict.passed()) {
    fail(NORMJIT_INTERNAL_ERROR, "{}: {}", to_json(op).dump(), verdict.failure);
  }
}

struct Times {
  double kernel;
  double copy;
};

Times time_beside_copy(Session& session, const Op& op, const normjit::Kernel& kernel) {
  const Data inputs = random_inputs(op, kDistinctRows);
  PlacedLaunch sample(session, kernel, kDistinctRows, inputs);
  kernel.launch(sample.args());
  check(op, kDistinctRows, inputs, sample);

  // The copy reads and writes the very buffers that the kernel does.
  PlacedLaunch launch(session, kernel, kRows, inputs);
  const auto copy_with = [&](auto copy) {
    const auto copy_operand = [&](normjit_operand to, normjit_operand from) {
      copy(const_cast<void*>(launch.args().operands[to].data), launch.args().operands[from].data,
           static_cast<size_t>(kRows * kHidden * size_of(op.dtype)));
    };
    copy_operand(NORMJIT_Y, NORMJIT_X);
    if (op.residual) {
      copy_operand(NORMJIT_SUM, NORMJIT_RESIDUAL);
    }
  };
  const std::vector<double> seconds =
      best_seconds(session,
                   {[&] { kernel.launch(launch.args()); }, [&] { copy_with(std::memcpy); },
                    [&] { copy_with(streaming_copy); }},
                   kSecondsPerCase);
  return {.kernel = seconds[0], .copy = std::min(seconds[1], seconds[2])};
}

double single_row_seconds(Session& session, const Op& op, const normjit::Kernel& kernel) {
  const Data inputs = random_inputs(op, 1);
  PlacedLaunch launch(session, kernel, 1, inputs, {.paging = {.page_size = 16}});
  const Work work = [&] { normjit_launch(kernel.get(), &launch.args()); };
  const double seconds = best_seconds(session, {work}, kSecondsPerCase / 10).front();
  check(op, 1, inputs, launch);
  return seconds;
}

// Qwen3-8B's heads, with the roundings of transformers.
double attention_token_seconds(Session& session, const normjit::Context& context) {
  Op op = parse_op_text(fmt::format(testing::kAttentionParts, 128));
  op.parts[0].inner = 32;
  op.parts[1].inner = op.parts[2].inner = 8;
  const normjit::Kernel kernel(to_json(op).dump(), {.threads = 1, .context = &context});
  return single_row_seconds(session, op, kernel);
}

void run() {
  const std::unique_ptr<Session> session = open_session(Family::cpu);
  const testing::TempFolder cache;
  const Json cached = Json::Object{{"cache_dir", cache.path()}};
  const Json uncached = Json::Object{{"cache_dir", ""}};
  const normjit::Context context(cached.dump());

  fmt::print("| Op | {} x {} | Over a copy | One row | Compile | Load from cache |\n", kRows,
             kHidden);
  fmt::print("|---|---|---|---|---|---|\n");
  const std::vector<Case> cases = make_cases();
  double log_ratios = 0;
  for (const auto& [name, op] : cases) {
    const normjit::Kernel kernel(to_json(op).dump(), {.threads = 1, .context = &context});
    const Times times = time_beside_copy(*session, op, kernel);
    log_ratios += std::log(times.kernel / times.copy);
    fmt::print("| {} | {:.1f} ms | {:.2f} | {:.0f} ns | {:.0f} ms | {:.0f} us |\n", name,
               times.kernel * 1e3, times.kernel / times.copy,
               single_row_seconds(*session, op, kernel) * 1e9, creation_seconds(op, uncached) * 1e3,
               creation_seconds(op, cached) * 1e6);
  }
  fmt::print("\nTime over a copy's, geometric mean: {:.2f}\n",
             std::exp(log_ratios / static_cast<double>(cases.size())));
  fmt::print("QK norm, rotation and cache write of one token: {:.0f} ns\n\n",
             attention_token_seconds(*session, context) * 1e9);
  print_cliffs(*session);
}

}  // namespace
}  // namespace nj::bench

int main() {
  try {
    nj::bench::run();
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
