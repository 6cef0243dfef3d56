// Builds Ascend C source for the host model, in the two steps of the real toolchain.
#pragma once

#include <map>
#include <string>

#include "tests/support/ascend/include/npu_machine.h"

namespace npu {

struct BuildResult {
  bool succeeded = false;
  std::string output;  ///< What was built, or the log of a failure.
};

/// The text of each, by the name that source includes it with.
using Headers = std::map<std::string, std::string>;

/// Compiles source against the model's kernel_operator.h, and adds an entry for each kernel.
BuildResult compile_for_model(const std::string& source, Chip chip, const Headers& headers = {});

/// Links what `compile_for_model` gave into a module that the AscendCL double loads.
BuildResult link_for_model(const std::string& object);

}  // namespace npu
