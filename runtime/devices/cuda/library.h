#pragma once

#include <string>

#include "runtime/devices/cuda/driver.h"

namespace nj::cuda {

// A cubin or PTX text that the driver holds for all contexts.
class Library {
 public:
  explicit Library(const std::string& image);

  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  ~Library();

  KernelHandle kernel(const char* name) const;

  // Loads a kernel's code into the current context. The driver would otherwise do that in the first
  // launch, which may be inside a graph capture.
  void load_now(KernelHandle kernel) const;

 private:
  // The driver may compile PTX in any of the calls above. Each passes on what its compiler said.
  void check(std::string_view call, Result result) const;

  const Driver& driver_ = driver();
  std::array<char, 4096> log_ = {};
  std::array<int, 2> options_ = {kErrorLog, kErrorLogSize};
  std::array<void*, 2> values_;
  LibraryHandle handle_ = nullptr;
};

}  // namespace nj::cuda
