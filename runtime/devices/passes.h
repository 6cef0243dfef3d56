// Launches the passes of a kernel that has parts, or gradients that are sums over one row axis.
#pragma once

#include <memory>
#include <span>

#include "runtime/devices/device.h"

namespace nj {

// Loads an artifact, and the earlier passes that it holds, on its device. A pass whose sums keep
// the inner axis is launched with the two axes swapped, so that launchers know only one case.
std::shared_ptr<const Executable> load_passes(const Artifact& artifact);

// Whether these operands, of one pass, have column sums that keep a row axis.
bool sums_one_axis(std::span<const OperandSpec> operands);

// The same rows, with the outer axis as the inner one.
void swap_axes(normjit_launch_args& args);

}  // namespace nj
