// What examples/10_ascend_kernel needs of AscendCL, as its manual declares it.
#pragma once

#include <cstddef>
#include <cstdint>

#define ACL_RT_BINARY_MAGIC_ELF_VECTOR_CORE 0x41415246U

using aclError = int;
using aclrtStream = void*;
using aclrtBinHandle = void*;
using aclrtFuncHandle = void*;

constexpr aclError ACL_SUCCESS = 0;

enum aclrtMemMallocPolicy { ACL_MEM_MALLOC_HUGE_FIRST = 0 };
enum aclrtMemcpyKind { ACL_MEMCPY_HOST_TO_DEVICE = 1, ACL_MEMCPY_DEVICE_TO_HOST = 2 };
enum aclrtBinaryLoadOptionType { ACL_RT_BINARY_LOAD_OPT_MAGIC = 2 };

struct aclrtBinaryLoadOption {
  aclrtBinaryLoadOptionType type;
  union {
    uint32_t magic;
    uint32_t rsv[4];
  } value;
};

struct aclrtBinaryLoadOptions {
  aclrtBinaryLoadOption* options;
  size_t numOpt;
};

extern "C" {

aclError aclInit(const char* config);
const char* aclGetRecentErrMsg();
aclError aclrtSetDevice(int32_t device);
aclError aclrtMalloc(void** address, size_t size, aclrtMemMallocPolicy policy);
aclError aclrtMemcpy(void* to, size_t capacity, const void* from, size_t size,
                     aclrtMemcpyKind kind);
aclError aclrtSynchronizeStream(aclrtStream stream);
aclError aclrtBinaryLoadFromData(const void* data, size_t size,
                                 const aclrtBinaryLoadOptions* options, aclrtBinHandle* binary);
aclError aclrtBinaryGetFunction(aclrtBinHandle binary, const char* name, aclrtFuncHandle* function);
aclError aclrtLaunchKernelWithHostArgs(aclrtFuncHandle function, uint32_t cores, aclrtStream stream,
                                       void* config, void* arguments, size_t size,
                                       void* placeholders, size_t placeholder_count);
}
