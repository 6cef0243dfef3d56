#include "tools/harness/ascend_session.h"

#include "runtime/devices/ascend/acl.h"
#include "tools/harness/timing.h"

namespace nj {
namespace {

using ascend::AclCall;

constexpr int kHugePagesFirst = 0;
constexpr int kHostToDevice = 1;
constexpr int kDeviceToHost = 2;

// The calls of acl/acl_rt.h that the runtime itself has no use for.
struct MemoryAndStreams {
  const cann::Library& library = ascend::acl().library;
  AclCall<void**, size_t, int> allocate{library, "aclrtMalloc"};
  AclCall<void*> free{library, "aclrtFree"};
  AclCall<void*, size_t, const void*, size_t, int> copy{library, "aclrtMemcpy"};
  AclCall<void**> create_stream{library, "aclrtCreateStream"};
  AclCall<void*> destroy_stream{library, "aclrtDestroyStream"};
};

class AscendSession final : public Session {
 public:
  AscendSession() {
    ascend::ensure_context();
    calls_.create_stream(&stream_);
  }

  AscendSession(const AscendSession&) = delete;
  AscendSession& operator=(const AscendSession&) = delete;

  ~AscendSession() override {
    ascend::acl().synchronize_stream.status(stream_);
    calls_.destroy_stream.status(stream_);
  }

  std::shared_ptr<void> allocate(size_t bytes) override {
    void* memory = nullptr;
    calls_.allocate(&memory, bytes, kHugePagesFirst);
    return {memory, [free = calls_.free](void* address) { free.status(address); }};
  }

  void upload(void* device, const void* host, size_t bytes) override {
    ascend::acl().synchronize_stream(stream_);
    calls_.copy(device, bytes, host, bytes, kHostToDevice);
  }

  void download(void* host, const void* device, size_t bytes) override {
    ascend::acl().synchronize_stream(stream_);
    calls_.copy(host, bytes, device, bytes, kDeviceToHost);
  }

  void* stream() override { return stream_; }

  double time(const std::function<void()>& work) override {
    ascend::acl().synchronize_stream(stream_);
    return wall_seconds([&] {
      work();
      ascend::acl().synchronize_stream(stream_);
    });
  }

 private:
  MemoryAndStreams calls_;
  void* stream_ = nullptr;
};

}  // namespace

std::unique_ptr<Session> open_ascend_session() {
  return std::make_unique<AscendSession>();
}

}  // namespace nj
