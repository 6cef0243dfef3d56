// Compiles CUDA C++ with NVRTC, which is opened at run time and needs no GPU or driver. Every call
// fails with NORMJIT_UNAVAILABLE if there is none.
#pragma once

#include <string>

namespace nj::nvrtc {

struct Output {
  std::string cubin;
  std::string ptx;
  std::string log;  // With each kernel's registers and spills.
};

// Fails unless there is an NVRTC that knows this compute capability.
void require(int capability);

// `architecture` is such as "sm_90", or "sm_100a" for code that runs on that one alone.
Output compile(const std::string& source, const std::string& architecture);

// Such as "13.0".
std::string version();

// The library's file.
std::string location();

}  // namespace nj::nvrtc
