// The calls that normjit makes to AscendCL, with the signatures of CANN's acl/acl_rt.h. Handles are
// opaque pointers, and a status of 0 is success.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "runtime/core/cann.h"

namespace nj::ascend {

struct BinaryLoadOption {
  int type;
  std::array<uint32_t, 4> value;
};

struct BinaryLoadOptions {
  BinaryLoadOption* options;
  size_t count;
};

[[noreturn]] void fail_acl_call(const char* name, int status);

// One function of the library. Calling it fails with NORMJIT_DEVICE_ERROR unless it succeeds.
template <typename... Parameters>
class AclCall {
 public:
  AclCall(const cann::Library& library, const char* name)
      : name_(name), function_(library.function<int(Parameters...)>(name)) {}

  int status(Parameters... arguments) const { return function_(arguments...); }

  void operator()(Parameters... arguments) const {
    if (const int result = function_(arguments...); result != 0) {
      fail_acl_call(name_, result);
    }
  }

 private:
  const char* name_;
  int (*function_)(Parameters...);
};

struct Acl {
  using GetText = const char*();

  cann::Library library{"libascendcl.so", "running on Ascend"};
  GetText* soc_name = library.function<GetText>("aclrtGetSocName");
  GetText* recent_error = library.function<GetText>("aclGetRecentErrMsg");

  AclCall<const char*> init{library, "aclInit"};
  AclCall<int32_t> set_device{library, "aclrtSetDevice"};
  AclCall<int32_t*> get_device{library, "aclrtGetDevice"};
  AclCall<uint32_t, int, int64_t*> get_device_info{library, "aclrtGetDeviceInfo"};
  AclCall<void**> get_context{library, "aclrtGetCurrentContext"};
  AclCall<void*> set_context{library, "aclrtSetCurrentContext"};
  AclCall<int, uint32_t*> get_thread_limit{library, "aclrtGetResInCurrentThread"};
  AclCall<void*, int, uint32_t*> get_stream_limit{library, "aclrtGetStreamResLimit"};
  AclCall<void*> synchronize_stream{library, "aclrtSynchronizeStream"};
  // Address, its room, the byte, the count of bytes, and the stream.
  AclCall<void*, size_t, int32_t, size_t, void*> fill{library, "aclrtMemsetAsync"};

  AclCall<const void*, size_t, const BinaryLoadOptions*, void**> load_binary{
      library, "aclrtBinaryLoadFromData"};
  AclCall<void*, const char*, void**> get_function{library, "aclrtBinaryGetFunction"};
  AclCall<void*> unload_binary{library, "aclrtBinaryUnLoad"};
  // Function, cores, stream, configuration, arguments and their size, placeholders and their count.
  AclCall<void*, uint32_t, void*, void*, void*, size_t, void*, size_t> launch{
      library, "aclrtLaunchKernelWithHostArgs"};
};

// Opens the library on the first call. Fails with NORMJIT_UNAVAILABLE.
const Acl& acl();

// The calling thread's context. A thread that has none is given that of device 0.
void* ensure_context();

}  // namespace nj::ascend
