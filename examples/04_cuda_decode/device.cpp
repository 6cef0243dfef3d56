#include "device.h"

#include <stdexcept>
#include <string>

namespace {

void check(CUresult result) {
  if (result != CUDA_SUCCESS) {
    const char* name = "an unknown error";
    cuGetErrorName(result, &name);
    throw std::runtime_error(std::string("the CUDA driver gave ") + name);
  }
}

CUdeviceptr address_of(const void* data) {
  return reinterpret_cast<CUdeviceptr>(data);
}

}  // namespace

Device::Device() {
  CUdevice device = 0;
  check(cuInit(0));
  check(cuDeviceGet(&device, 0));
#if CUDA_VERSION >= 13000
  check(cuCtxCreate(&context_, nullptr, 0, device));
#else
  check(cuCtxCreate(&context_, 0, device));
#endif
  check(cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING));
}

Device::~Device() {
  if (graph_ != nullptr) {
    cuGraphExecDestroy(graph_);
  }
  cuCtxDestroy(context_);
}

void* Device::allocate_bytes(size_t size) {
  CUdeviceptr address = 0;
  check(cuMemAlloc(&address, size));
  return reinterpret_cast<void*>(address);
}

void Device::upload_bytes(void* to, const void* from, size_t size) const {
  check(cuMemcpyHtoDAsync(address_of(to), from, size, stream_));
  check(cuStreamSynchronize(stream_));
}

void Device::upload(float* to, const std::vector<double>& values) const {
  const std::vector<float> floats(values.begin(), values.end());
  upload_bytes(to, floats.data(), floats.size() * sizeof(float));
}

void Device::upload(int64_t* to, const std::vector<int64_t>& values) const {
  upload_bytes(to, values.data(), values.size() * sizeof(int64_t));
}

std::vector<float> Device::download(const float* from, size_t count) const {
  std::vector<float> values(count);
  check(cuMemcpyDtoHAsync(values.data(), address_of(from), count * sizeof(float), stream_));
  check(cuStreamSynchronize(stream_));
  return values;
}

void Device::clear(float* data, size_t count) const {
  check(cuMemsetD8Async(address_of(data), 0, count * sizeof(float), stream_));
}

void Device::capture(const std::function<void()>& work) {
  CUgraph graph = nullptr;
  check(cuStreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_GLOBAL));
  work();
  check(cuStreamEndCapture(stream_, &graph));
  check(cuGraphInstantiateWithFlags(&graph_, graph, 0));
  check(cuGraphDestroy(graph));
}

void Device::replay() const {
  check(cuGraphLaunch(graph_, stream_));
}
