#include "tools/harness/timing.h"

#include <algorithm>
#include <chrono>
#include <limits>

namespace nj {
namespace {

constexpr double kTurnSeconds = 1e-3;
constexpr double kMaxCallsPerTurn = 2000;
constexpr int kMinTurns = 3;

}  // namespace

double wall_seconds(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

std::vector<double> best_seconds(Session& session, const std::vector<Work>& contenders,
                                 double budget_seconds) {
  std::vector<double> best(contenders.size(), std::numeric_limits<double>::infinity());
  std::vector<int> calls(contenders.size(), 1);
  const auto take_turn = [&](size_t index) {
    const auto repeat = [&] {
      for (int call = 0; call < calls[index]; ++call) {
        contenders[index]();
      }
    };
    double seconds = 0;
    const double elapsed = wall_seconds([&] { seconds = session.time(repeat); });
    best[index] = std::min(best[index], seconds / calls[index]);
    calls[index] =
        static_cast<int>(std::clamp(kTurnSeconds * calls[index] / elapsed, 1.0, kMaxCallsPerTurn));
    return elapsed;
  };
  double spent = 0;
  for (int turn = 0; turn < kMinTurns || spent < budget_seconds; ++turn) {
    for (size_t index = 0; index < contenders.size(); ++index) {
      spent += take_turn(index);
    }
  }
  return best;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values.at(values.size() / 2);
}

}  // namespace nj
