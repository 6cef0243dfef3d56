// The languages that kernels are written in.
#pragma once

#include <memory>

#include "compiler/targets/cuda/writer.h"

namespace nj::cuda {

// CUDA C++ that includes no header, for NVRTC.
std::unique_ptr<Writer> make_cpp_writer(std::span<const Part> parts);

// MLIR that needs no library, for LLVM's NVPTX back end.
std::unique_ptr<Writer> make_mlir_writer(std::span<const Part> parts);

}  // namespace nj::cuda
