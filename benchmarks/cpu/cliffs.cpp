#include "benchmarks/cpu/cliffs.h"

#include <fmt/core.h>

#include "runtime/devices/cpu/host.h"
#include "tools/harness/placed_launch.h"
#include "tools/harness/timing.h"

namespace nj::bench {
namespace {

constexpr double kSecondsPerPair = 1.0;
constexpr int64_t kDistinctRows = 8;
// In bf16, a launch then moves 4 MB.
constexpr int64_t kElements = 1 << 20;

struct Side {
  Op op;
  Placement placement = {};
  std::string target = "cpu";
  int threads = 1;
};

struct Pair {
  std::string name;
  Side plain;
  Side other;
};

Op rms(int64_t hidden, std::string_view more = "", std::string_view dtype = "bf16") {
  return parse_op_text(
      fmt::format(R"({{"norm": "rms", "hidden": {}, "dtype": "{}"{}}})", hidden, dtype, more));
}

std::vector<Pair> make_pairs() {
  const Side plain{.op = rms(4096)};
  const Op wide = rms(4 << 20, "", "f32");
  std::vector<Pair> pairs = {
      {"A gate after the norm", plain, {rms(4096, R"(, "gate": "after")")}},
      {"A gate before the norm", plain, {rms(4096, R"(, "gate": "before")")}},
      {"An f32 weight", plain, {rms(4096, R"(, "dtypes": {"weight": "f32"})")}},
      {"Two heads of 64 in rows of 512, over dense heads",
       {rms(64)},
       {rms(64), {.inner = 2, .outer_gap = 512 - 128}}},
      {"Two heads of 64 in rows of 1152, over dense heads",
       {rms(64)},
       {rms(64), {.inner = 2, .outer_gap = 1152 - 128}}},
      {"One f32 row of 2^22 on two threads, over one", {wide}, {.op = wide, .threads = 2}}};
  if (cpu::host_arch().starts_with("x86")) {
    pairs.push_back({"f16 over bf16, both on SSE2",
                     {.op = plain.op, .target = "cpu:x86-64"},
                     {.op = rms(4096, "", "f16"), .target = "cpu:x86-64"}});
  }
  return pairs;
}

class Prepared {
 public:
  Prepared(Session& session, const Side& side)
      : rows_(std::max<int64_t>(kElements / side.op.hidden, 1)),
        kernel_(to_json(side.op).dump(), {.target = side.target, .threads = side.threads}),
        launch_(session, kernel_, rows_, random_inputs(side.op, std::min(rows_, kDistinctRows)),
                side.placement) {}

  Work work() {
    return [this] { kernel_.launch(launch_.args()); };
  }

 private:
  int64_t rows_;
  normjit::Kernel kernel_;
  PlacedLaunch launch_;
};

}  // namespace

void print_cliffs(Session& session) {
  fmt::print("| RMSNorm with | Plain | Times as long |\n|---|---|---|\n");
  for (const Pair& pair : make_pairs()) {
    Prepared plain(session, pair.plain);
    Prepared other(session, pair.other);
    const std::vector<double> seconds =
        best_seconds(session, {plain.work(), other.work()}, kSecondsPerPair);
    fmt::print("| {} | {:.0f} us | {:.2f} |\n", pair.name, seconds[0] * 1e6,
               seconds[1] / seconds[0]);
  }
}

}  // namespace nj::bench
