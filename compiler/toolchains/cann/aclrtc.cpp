// Compilation for 910B. The signatures are those of CANN's acl/acl_rt_compile.h.
#include <array>
#include <memory>
#include <mutex>

#include "compiler/toolchains/cann/toolchain.h"
#include "runtime/core/cann.h"
#include "runtime/core/error.h"

namespace nj::cann {
namespace {

constexpr int kCompileFailed = 176003;
constexpr int kLinkFailed = 176004;

using GetSize = int(void* program, size_t* size);
using GetBytes = int(void* program, char* bytes);

struct Rtc {
  using Create = int(void** program, const char* source, const char* name, int header_count,
                     const char** headers, const char** include_names);
  using Compile = int(void* program, int option_count, const char** options);
  using Destroy = int(void** program);

  Library library{"libacl_rtc.so", "compiling for Ascend 910B"};
  Create* create = library.function<Create>("aclrtcCreateProg");
  Compile* compile = library.function<Compile>("aclrtcCompileProg");
  GetSize* binary_size = library.function<GetSize>("aclrtcGetBinDataSize");
  GetBytes* binary = library.function<GetBytes>("aclrtcGetBinData");
  GetSize* log_size = library.function<GetSize>("aclrtcGetCompileLogSize");
  GetBytes* log = library.function<GetBytes>("aclrtcGetCompileLog");
  Destroy* destroy = library.function<Destroy>("aclrtcDestroyProg");
};

const Rtc& rtc() {
  static const Rtc kRtc;
  return kRtc;
}

void check(int status, const char* call) {
  if (status != 0) {
    fail(NORMJIT_COMPILE_ERROR, "{} failed with error {}; check the CANN installation", call,
         status);
  }
}

std::string fetch(void* program, GetSize* get_size, GetBytes* get_bytes, const char* call) {
  size_t size = 0;
  check(get_size(program, &size), call);
  std::string bytes(size, '\0');
  check(get_bytes(program, bytes.data()), call);
  return bytes;
}

}  // namespace

void require_aclrtc() {
  rtc();
}

std::string compile_for_910b(const std::string& source) {
  // The library loads its compiler lazily with no lock, and promises no thread safety after that.
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);

  void* program = nullptr;
  check(rtc().create(&program, source.c_str(), "normjit.asc", 0, nullptr, nullptr),
        "aclrtcCreateProg");
  const std::unique_ptr<void*, Rtc::Destroy*> owner(&program, rtc().destroy);

  std::array options{"--npu-arch=dav-2201", "-O3"};
  const int status = rtc().compile(program, options.size(), options.data());
  if (status == kCompileFailed || status == kLinkFailed) {
    const std::string log = fetch(program, rtc().log_size, rtc().log, "aclrtcGetCompileLog");
    fail(NORMJIT_COMPILE_ERROR, "aclrtc refused the generated kernel:\n{}", log.c_str());
  }
  check(status, "aclrtcCompileProg");
  return fetch(program, rtc().binary_size, rtc().binary, "aclrtcGetBinData");
}

}  // namespace nj::cann
