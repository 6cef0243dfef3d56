#pragma once

#include <functional>
#include <vector>

#include "tools/harness/session.h"

namespace nj {

using Work = std::function<void()>;

double wall_seconds(const Work& work);

// The seconds that one call of each contender takes on the session's device. They take turns for
// about `budget_seconds`, so that all meet the same conditions, and each gets its best turn. A turn
// is enough calls to hide the cost of the clock.
std::vector<double> best_seconds(Session& session, const std::vector<Work>& contenders,
                                 double budget_seconds);

// Of an even count, the greater of the middle two. There must be at least one value.
double median(std::vector<double> values);

}  // namespace nj
