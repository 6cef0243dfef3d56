#include "compiler/toolchains/nvrtc/toolchain.h"

#include <dlfcn.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "compiler/toolchains/nvrtc/library.h"
#include "runtime/core/cuda_abi.h"
#include "runtime/core/error.h"

namespace nj::nvrtc {
namespace {

using Result = int;
using Program = struct OpaqueProgram*;

constexpr Result kSuccess = 0;
constexpr Result kInvalidOption = 5;

// Converts to any type of function, so that Api states each signature once.
struct Symbol {
  void* address;

  template <typename Function>
  operator Function*() const {  // NOLINT(google-explicit-constructor)
    return reinterpret_cast<Function*>(address);
  }
};

Symbol find(const char* name) {
  static void* const kLibrary = open_library();
  void* address = dlsym(kLibrary, name);
  if (address == nullptr) {
    fail(NORMJIT_UNAVAILABLE, "{}; normjit needs the NVRTC of CUDA 12 or later", dlerror());
  }
  return {address};
}

// One of a program's products.
struct Getter {
  Result (*size)(Program, size_t*);
  Result (*bytes)(Program, char*);
};

// The declarations follow nvrtc.h.
struct Api {
  Result (*version)(int*, int*) = find("nvrtcVersion");
  const char* (*error_text)(Result) = find("nvrtcGetErrorString");
  Result (*count_archs)(int*) = find("nvrtcGetNumSupportedArchs");
  Result (*list_archs)(int*) = find("nvrtcGetSupportedArchs");
  Result (*create)(Program*, const char*, const char*, int, const char* const*,
                   const char* const*) = find("nvrtcCreateProgram");
  Result (*compile)(Program, int, const char* const*) = find("nvrtcCompileProgram");
  Result (*destroy)(Program*) = find("nvrtcDestroyProgram");
  Getter cubin = {.size = find("nvrtcGetCUBINSize"), .bytes = find("nvrtcGetCUBIN")};
  Getter ptx = {.size = find("nvrtcGetPTXSize"), .bytes = find("nvrtcGetPTX")};
  Getter log = {.size = find("nvrtcGetProgramLogSize"), .bytes = find("nvrtcGetProgramLog")};
};

const Api& api() {
  static const Api kApi;
  return kApi;
}

void check(Result result) {
  if (result != kSuccess) {
    fail(NORMJIT_COMPILE_ERROR, "NVRTC failed with {}", api().error_text(result));
  }
}

std::string read_bytes(Program program, const Getter& getter) {
  size_t size = 0;
  check(getter.size(program, &size));
  std::string bytes(size, '\0');
  check(getter.bytes(program, bytes.data()));
  return bytes;
}

std::string read_text(Program program, const Getter& getter) {
  std::string text = read_bytes(program, getter);
  text.erase(text.find_last_not_of('\0') + 1);
  return text;
}

struct ProgramDeleter {
  void operator()(Program program) const { api().destroy(&program); }
};

}  // namespace

void require(int capability) {
  int count = 0;
  check(api().count_archs(&count));
  std::vector<int> known(static_cast<size_t>(count));
  check(api().list_archs(known.data()));
  if (std::ranges::count(known, capability) == 0) {
    fail(NORMJIT_UNAVAILABLE, "NVRTC {} ({}) does not know sm_{}; install a newer one", version(),
         location(), capability);
  }
}

Output compile(const std::string& source, const std::string& architecture) {
  require(cuda::capability_of(architecture));
  const std::string arch = "--gpu-architecture=" + architecture;
  // The row program says where a product and a sum are fused. Line information leaves the machine
  // code as it is, and is what profilers and compute-sanitizer show.
  std::vector<const char*> options = {arch.c_str(), "--std=c++17", "--fmad=false",
                                      "--generate-line-info", "--ptxas-options=-v"};
  const size_t required = options.size();
  // Older releases lack these, the last one first. --minimal leaves out declarations that take time
  // to read. NVRTC's own cache would initialize the driver, which a process that forks cannot bear.
  options.insert(options.end(), {"--minimal", "--no-cache"});

  for (;; options.pop_back()) {
    Program program = nullptr;
    // With a relative name, the line information would hold the working directory.
    check(api().create(&program, source.c_str(), "/normjit.cu", 0, nullptr, nullptr));
    const std::unique_ptr<OpaqueProgram, ProgramDeleter> owner(program);
    const Result result = api().compile(program, static_cast<int>(options.size()), options.data());
    if (result == kSuccess) {
      return {.cubin = read_bytes(program, api().cubin),
              .ptx = read_text(program, api().ptx),
              .log = read_text(program, api().log)};
    }
    if (result != kInvalidOption || options.size() == required) {
      fail(NORMJIT_COMPILE_ERROR, "NVRTC {} failed with {}:\n{}", version(),
           api().error_text(result), read_text(program, api().log));
    }
  }
}

std::string version() {
  int major = 0;
  int minor = 0;
  check(api().version(&major, &minor));
  return fmt::format("{}.{}", major, minor);
}

std::string location() {
  Dl_info info = {};
  dladdr(reinterpret_cast<void*>(api().version), &info);
  return info.dli_fname;
}

}  // namespace nj::nvrtc
