// Checks a launch's arguments before anything is written. It allocates only to report a failure.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/devices/device.h"

namespace nj {

class LaunchChecker {
 public:
  explicit LaunchChecker(std::vector<OperandSpec> operands);

  // Rejects bad arguments. Returns whether the launch has anything to do.
  bool check(const normjit_launch_args& args, const Executable& executable) const;

 private:
  void check_no_extra_operands(const normjit_launch_args& args) const;
  void check_extents_are_wanted(const normjit_launch_args& args) const;

  std::vector<OperandSpec> operands_;
  std::vector<size_t> unused_slots_;
};

}  // namespace nj
