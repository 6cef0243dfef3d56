// The sweeps of a kernel that keeps its rows in the Unified Buffer, and so loads each input once.
#pragma once

#include <vector>

#include "compiler/ir/sweeps.h"

namespace nj::ascend {

// Like ir::plan_sweeps() with all crossing values kept, but an effect need not wait for the last
// sweep. That frees its value early, and a value is stored in the sweep that rounds it. A store
// still follows every load of an input that its output may replace.
//
// Bodies leave out the values that are one for each column, and `restored` is empty.
std::vector<ir::Sweep> resident_sweeps(const ir::Program& program);

}  // namespace nj::ascend
