#include "compiler/targets/cuda/gpus.h"

#include <algorithm>
#include <array>

#include "runtime/core/error.h"

namespace nj::cuda {
namespace {

constexpr auto kGpus = std::to_array<Gpu>({
    {75, 65, 64, 32, 40},     // T4
    {80, 70, 163, 64, 108},   // A100
    {86, 71, 99, 48, 72},     // A10
    {87, 74, 163, 48, 16},    // Jetson AGX Orin
    {88, 90, 99, 48, 16},     // A small embedded part; taken to be like sm_86.
    {89, 78, 99, 48, 142},    // L40S
    {90, 78, 227, 64, 132},   // H100, H200
    {100, 86, 227, 64, 148},  // B200
    {103, 88, 227, 64, 148},  // B300
    {110, 90, 227, 48, 20},   // Jetson Thor
    {120, 87, 99, 48, 188},   // RTX PRO 6000
    {121, 88, 99, 48, 48},    // GB10
});

}  // namespace

const Gpu& gpu_of(int capability) {
  const auto* gpu = std::ranges::find(kGpus, capability, &Gpu::capability);
  if (gpu == kGpus.end()) {
    fail(NORMJIT_INTERNAL_ERROR, "nothing is known about sm_{}", capability);
  }
  return *gpu;
}

}  // namespace nj::cuda
