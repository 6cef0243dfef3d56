// Compiles, checks and times the schedules of one kernel on the device at hand.
#pragma once

#include <string>
#include <vector>

#include "runtime/cache/tuning.h"
#include "tools/harness/contest.h"
#include "tools/harness/session.h"

namespace nj {

struct TuneOptions {
  std::vector<int64_t> rows = {};  // The row counts to time; see rows_to_tune().
  int threads = 0;                 // Of a CPU launch; zero for all.
  bool may_reorder = false;        // Whether a schedule may change the order of summation.
  // Is told what is under way, in a few words.
  std::function<void(const std::string& text)> report = [](const std::string& /*text*/) {};
  // Tests put a choice of their own here.
  std::function<Decision(const std::vector<Settings>&, const Measure&)> decide = hold_contest;
};

struct Dropped {
  Settings schedule;
  std::string reason;
};

struct TuneResult {
  std::vector<int64_t> rows;
  std::vector<Settings> schedules;  // Those that passed their checks, the default first.
  std::vector<Dropped> refused;     // By the toolchain or the device.
  std::vector<Dropped> wrong;       // Each is a bug in normjit.
  Decision decision;

  const Settings& challenger() const { return schedules[decision.challenger]; }
};

// The row counts that were asked for, or else a small, a middling and a large one. Rejects those
// that are too large.
std::vector<int64_t> rows_to_tune(const Op& op, std::vector<int64_t> asked);

// The schedules that the request's target offers, the default first.
std::vector<Settings> schedules_to_tune(const Request& request, bool may_reorder);

// `schedules` start with the default. Reads and writes no stored kernel and no record. Fails if the
// default itself does not run or is wrong.
TuneResult tune(Session& session, const Request& request, const std::vector<Settings>& schedules,
                const TuneOptions& options);

// Stores the winner, or removes an earlier record if there is none. Returns whether a record was
// stored or removed.
bool record_result(const TuningStore& store, const Request& request, const TuneResult& result);

// The speedup, and the times at each row count.
Json describe_timings(const TuneResult& result);

}  // namespace nj
