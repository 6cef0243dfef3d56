// Which device a call works with.
#pragma once

namespace nj::ascend {

// That of the calling thread. A thread that has none is given device 0.
int current_device();

// Makes a device current while it lives. A thread that had no context keeps the device's.
class DeviceScope {
 public:
  explicit DeviceScope(int device);
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  void* previous_ = nullptr;
};

void wait_for(void* stream);

}  // namespace nj::ascend
