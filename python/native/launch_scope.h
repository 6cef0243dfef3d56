#pragma once

#include <optional>

#include "python/native/array.h"
#include "python/native/threads.h"
#include "runtime/devices/ascend/context.h"
#include "runtime/devices/cuda/context.h"

namespace nj::python {

// While it lives, the GIL is released and the device of `first`, a call's first array, is current.
class LaunchScope {
 public:
  // With zero `threads`, PyTorch's tensors use PyTorch's threads, and others all that they may.
  LaunchScope(const Array& first, int threads);

  // The stream and the threads that go with the array, and a workspace from its library.
  const normjit_run_options& resources(size_t workspace_size);

  // Waits for the device if the array's library does not say which stream it works on.
  void finish() const;

 private:
  const Array& first_;
  normjit_run_options resources_;
  Object workspace_;  // Declared before the next, to be released with the GIL.
  WithoutGil without_gil_;
  std::optional<cuda::ContextScope> gpu_;
  std::optional<ascend::DeviceScope> npu_;
};

}  // namespace nj::python
