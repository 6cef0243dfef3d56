#include "runtime/devices/ascend/context.h"

#include "runtime/devices/ascend/acl.h"

namespace nj::ascend {

int current_device() {
  ensure_context();
  int32_t device = 0;
  acl().get_device(&device);
  return device;
}

DeviceScope::DeviceScope(int device) {
  int32_t current = 0;
  if (acl().get_device.status(&current) != 0) {
    acl().recent_error();  // Drops the message of that expected failure.
  } else if (current == device) {
    return;
  } else {
    acl().get_context(&previous_);
  }
  acl().set_device(device);
}

DeviceScope::~DeviceScope() {
  if (previous_ != nullptr) {
    acl().set_context.status(previous_);
  }
}

void wait_for(void* stream) {
  acl().synchronize_stream(stream);
}

}  // namespace nj::ascend
