// Runs ops on the Ascend model, through the real compile, load and launch code.
#pragma once

#include <array>
#include <memory>
#include <string>

#include "runtime/core/settings.h"
#include "tests/support/ascend/model/work.h"
#include "tools/harness/placed_launch.h"

namespace nj::testing {

inline const std::array<std::string, 2> kChips{"910b", "310p"};

// Makes the AscendCL double report this chip, "910b" or "310p".
void plug_in(const std::string& chip);

// The generated source. It needs no CANN.
std::string source_of(const std::string& op, const std::string& chip, Settings schedule = {});

struct Setup {
  std::string chip = "910b";
  std::string op;
  int64_t rows = 1;
  std::map<std::string, int64_t> schedule = {};
  DataOptions data = {};
  Placement placement = {};
};

struct Traffic {
  int64_t read = 0;
  int64_t written = 0;
};

// A kernel with random inputs in device memory.
struct Rig {
  explicit Rig(const Setup& setup);

  // Launches, and requires the outputs to keep the numerical contract.
  Data run();

  // Launches this source in place of the kernel's own, and waits for it.
  Data run_source(const std::string& source);

  Traffic traffic(Operand operand);

  // Limits the cores of the rig's stream.
  void allow_cores(uint32_t cores) const;

  std::string chip;
  Op op;
  int64_t rows;
  Data inputs;
  std::unique_ptr<Session> session;
  normjit::Kernel kernel;
  PlacedLaunch launch;
};

// The cores of the latest launch.
int64_t cores_used();

// What the model has counted since the last call.
npu::Work take_work();

// The message of what `action` throws, or nothing.
std::string failure_of(const std::function<void()>& action);

// Checks that `text` holds `part`.
void check_mentions(const std::string& text, const std::string& part);

}  // namespace nj::testing
