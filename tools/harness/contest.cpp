#include "tools/harness/contest.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "tools/harness/timing.h"

namespace nj {
namespace {

constexpr double kHeatSeconds = 0.01;
constexpr double kFinalSeconds = 0.05;
constexpr size_t kFinalists = 8;
// An override that changes nothing at these row counts may do harm at others, so each must pay.
constexpr double kCostOfOverride = 1.01;

// A schedule that is no faster than the default wins 11 of 12 duels once in 315 contests.
constexpr size_t kDuels = 12;
constexpr int kMinDuelsWon = 11;
constexpr double kDuelSeconds = 0.02;
// Smaller gains come and go with the placement of code and data, however often they repeat.
constexpr double kMinSpeedup = 1.03;

double geometric_mean(const Times& times) {
  double sum = 0;
  for (const double seconds : times) {
    sum += std::log(seconds);
  }
  return std::exp(sum / static_cast<double>(times.size()));
}

Times median_of_each(const std::vector<Times>& samples) {
  Times medians;
  for (size_t position = 0; position < samples.front().size(); ++position) {
    std::vector<double> values;
    values.reserve(samples.size());
    for (const Times& sample : samples) {
      values.push_back(sample[position]);
    }
    medians.push_back(median(values));
  }
  return medians;
}

// The best `count` of the contenders, the best first.
std::vector<size_t> race(const std::vector<Settings>& schedules, std::vector<size_t> contenders,
                         const Measure& measure, double seconds, size_t count) {
  const std::vector<Times> times = measure(contenders, seconds);
  std::map<size_t, double> costs;
  for (size_t place = 0; place < contenders.size(); ++place) {
    const auto overrides = static_cast<double>(schedules[contenders[place]].size());
    costs[contenders[place]] = geometric_mean(times[place]) * std::pow(kCostOfOverride, overrides);
  }
  std::ranges::sort(contenders, {}, [&](size_t contender) { return costs.at(contender); });
  contenders.resize(std::min(count, contenders.size()));
  return contenders;
}

// The best of many times is partly luck, so the verdict rests on new ones.
Decision duel_with_default(size_t challenger, const Measure& measure) {
  std::vector<Times> of_default;
  std::vector<Times> of_challenger;
  std::vector<double> speedups;
  for (size_t duel = 0; duel < kDuels; ++duel) {
    const size_t default_place = duel % 2;
    std::vector<size_t> pair(2, challenger);
    pair[default_place] = 0;
    const std::vector<Times> times = measure(pair, kDuelSeconds);
    of_default.push_back(times[default_place]);
    of_challenger.push_back(times[1 - default_place]);
    speedups.push_back(geometric_mean(of_default.back()) / geometric_mean(of_challenger.back()));
  }
  const auto won = std::ranges::count_if(speedups, [](double speedup) { return speedup > 1; });
  const double speedup = median(speedups);
  return {.challenger = challenger,
          .is_winner = won >= kMinDuelsWon && speedup >= kMinSpeedup,
          .speedup = speedup,
          .default_times = median_of_each(of_default),
          .challenger_times = median_of_each(of_challenger)};
}

}  // namespace

Decision hold_contest(const std::vector<Settings>& schedules, const Measure& measure) {
  if (schedules.size() < 2) {
    return {};
  }
  std::vector<size_t> contenders(schedules.size() - 1);
  std::iota(contenders.begin(), contenders.end(), 1);
  if (contenders.size() > kFinalists) {
    contenders = race(schedules, contenders, measure, kHeatSeconds, kFinalists);
  }
  return duel_with_default(race(schedules, contenders, measure, kFinalSeconds, 1).front(), measure);
}

}  // namespace nj
