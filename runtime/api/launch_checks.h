// Checks a launch's arguments before anything is written. It allocates only to report a failure.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "runtime/devices/device.h"

namespace nj {

// Whether the two operands may be exactly the same view.
inline bool may_be_in_place(const OperandSpec& a, const OperandSpec& b) {
  return a.is_output != b.is_output && a.layout == Layout::element && b.layout == Layout::element;
}

// Rejects a workspace that is too small or misaligned. The message calls what needs it `user`.
void check_workspace_memory(const void* workspace, size_t size, size_t needed,
                            std::string_view user);

class LaunchChecker {
 public:
  explicit LaunchChecker(std::vector<OperandSpec> operands);

  // Rejects bad arguments. Returns whether the launch has anything to do.
  bool check(const normjit_launch_args& args, const Executable& executable) const;

 private:
  void check_no_extra_operands(const normjit_launch_args& args) const;

  std::vector<OperandSpec> operands_;
  std::vector<size_t> unused_slots_;
};

}  // namespace nj
