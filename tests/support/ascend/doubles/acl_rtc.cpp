// A double of libacl_rtc.so. Like the real library, it compiles for 910B and not for 310P.
#include <algorithm>
#include <cstring>
#include <span>
#include <string>
#include <string_view>

#include "tests/support/ascend/doubles/host_compiler.h"

namespace {

enum RtcError {
  success = 0,
  invalid_program = 176000,
  invalid_input = 176001,
  invalid_option = 176002,
  compile_failed = 176003,
  link_failed = 176004,
};

struct Program {
  std::string source;
  npu::Headers headers;
  std::string binary;
  std::string log;
};

template <typename Body>
int with_program(void* handle, const void* result, Body body) {
  if (handle == nullptr) {
    return invalid_program;
  }
  if (result == nullptr) {
    return invalid_input;
  }
  body(*static_cast<Program*>(handle));
  return success;
}

bool are_valid(std::span<const char*> options) {
  int architectures = 0;
  int levels = 0;  // The real library has a default, but does not say which.
  for (const std::string_view option : options) {
    if (option == "--npu-arch=dav-2201") {
      ++architectures;
    } else if (option == "-O2" || option == "-O3") {
      ++levels;
    } else {
      return false;
    }
  }
  return architectures == 1 && levels == 1;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): Huawei's names.
#pragma GCC visibility push(default)
extern "C" {

int aclrtcCreateProg(void** handle, const char* source, const char* name, int header_count,
                     const char** headers, const char** include_names) {
  if (handle == nullptr || source == nullptr || name == nullptr ||
      !std::string_view(name).ends_with(".asc") || header_count < 0 ||
      (header_count > 0 && (headers == nullptr || include_names == nullptr))) {
    return invalid_input;
  }
  npu::Headers named;
  for (int index = 0; index < header_count; ++index) {
    named[include_names[index]] = headers[index];
  }
  *handle = new Program{source, named, {}, {}};
  return success;
}

int aclrtcCompileProg(void* handle, int option_count, const char** options) {
  if (handle == nullptr) {
    return invalid_program;
  }
  if (!are_valid({options, static_cast<size_t>(option_count)})) {
    return invalid_option;
  }
  Program& program = *static_cast<Program*>(handle);
  const npu::BuildResult object =
      npu::compile_for_model(program.source, npu::Chip::ascend910b, program.headers);
  if (!object.succeeded) {
    program.log = object.output;
    return compile_failed;
  }
  const npu::BuildResult linked = npu::link_for_model(object.output);
  (linked.succeeded ? program.binary : program.log) = linked.output;
  return linked.succeeded ? success : link_failed;
}

int aclrtcGetBinDataSize(void* handle, size_t* size) {
  return with_program(handle, size, [&](const Program& program) { *size = program.binary.size(); });
}

int aclrtcGetBinData(void* handle, char* data) {
  return with_program(handle, data,
                      [&](const Program& program) { std::ranges::copy(program.binary, data); });
}

int aclrtcGetCompileLogSize(void* handle, size_t* size) {
  return with_program(handle, size,
                      [&](const Program& program) { *size = program.log.size() + 1; });
}

int aclrtcGetCompileLog(void* handle, char* log) {
  return with_program(handle, log, [&](const Program& program) {
    std::memcpy(log, program.log.c_str(), program.log.size() + 1);
  });
}

int aclrtcDestroyProg(void** handle) {
  if (handle == nullptr || *handle == nullptr) {
    return invalid_program;
  }
  delete static_cast<Program*>(*handle);
  *handle = nullptr;
  return success;
}

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)
