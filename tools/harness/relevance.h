// Whether a schedule's keys can affect the launches that tuning times. One that cannot would win or
// lose by chance, and then be used for launches on which it was never tried.
#pragma once

#include "runtime/core/request.h"

namespace nj {

// `schedules` without those that have a key which cannot affect launches of up to `most_rows` rows.
std::vector<Settings> relevant_schedules(const Request& request, std::vector<Settings> schedules,
                                         int64_t most_rows);

}  // namespace nj
