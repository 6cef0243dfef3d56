// The engine's own use of the CUDA driver: a context, a stream, memory and graphs.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <functional>
#include <vector>

class Device {
 public:
  // Makes its context current.
  Device();
  ~Device();
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  CUstream stream() const { return stream_; }

  // Memory lasts as long as the device.
  template <typename Value>
  Value* allocate(size_t count) const {
    return static_cast<Value*>(allocate_bytes(count * sizeof(Value)));
  }

  void upload(float* to, const std::vector<double>& values) const;
  void upload(int64_t* to, const std::vector<int64_t>& values) const;
  std::vector<float> download(const float* from, size_t count) const;
  void clear(float* data, size_t count) const;

  // Records what `work` puts on the stream, for replay() to run.
  void capture(const std::function<void()>& work);
  void replay() const;

 private:
  static void* allocate_bytes(size_t size);
  void upload_bytes(void* to, const void* from, size_t size) const;

  CUcontext context_ = nullptr;
  CUstream stream_ = nullptr;
  CUgraphExec graph_ = nullptr;
};
