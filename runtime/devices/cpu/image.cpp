#include "runtime/devices/cpu/image.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <utility>

#include "runtime/cache/folder.h"
#include "runtime/core/file.h"

namespace nj::cpu {
namespace {

// Both ways to map code need no file system that allows execution, and no memory that is writable
// and executable at once. They return null if they fail, and leave the cause in errno.

char* map_anonymous(std::string_view code) {
  void* memory =
      mmap(nullptr, code.size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) {
    return nullptr;
  }
  char* base = static_cast<char*>(memory);
  std::memcpy(base, code.data(), code.size());
  __builtin___clear_cache(base, base + code.size());
  if (mprotect(base, code.size(), PROT_READ | PROT_EXEC) != 0) {
    munmap(base, code.size());
    return nullptr;
  }
  return base;
}

// For a process whose memory may not become executable, as under PR_SET_MDWE. This mapping is so
// from the start. It is the second choice because it needs a descriptor, and counts as a file.
char* map_memory_file(std::string_view code) {
  const FileDescriptor file(memfd_create("normjit", MFD_CLOEXEC));
  if (file.get() < 0 || write(file.get(), code.data(), code.size()) != std::ssize(code)) {
    return nullptr;
  }
  void* memory = mmap(nullptr, code.size(), PROT_READ | PROT_EXEC, MAP_PRIVATE, file.get(), 0);
  return memory == MAP_FAILED ? nullptr : static_cast<char*>(memory);
}

char* map_code(std::string_view code) {
  if (code.empty()) {
    fail(NORMJIT_IO_ERROR, "the artifact holds no code");
  }
  if (char* base = map_anonymous(code)) {
    return base;
  }
  const int cause = errno;
  if (cause == ENOMEM || cause == EAGAIN) {
    fail(NORMJIT_OUT_OF_MEMORY, "cannot map a kernel of {} bytes: {}", code.size(),
         error_text(cause));
  }
  if (char* base = map_memory_file(code)) {
    return base;
  }
  const int file_cause = errno;
  throw ExecutionDenied(
      NORMJIT_UNAVAILABLE,
      fmt::format("this process may not make memory executable ({}) or map code from a memfd ({}); "
                  "CPU kernels need its seccomp filter or security policy to allow one of the two",
                  error_text(cause), error_text(file_cause)));
}

}  // namespace

Image::Image(std::string_view bytes) : base_(map_code(bytes)), size_(bytes.size()) {}

Image::~Image() {
  munmap(base_, size_);
}

char* Image::address_at(int64_t offset) const {
  if (offset < 0 || std::cmp_greater_equal(offset, size_)) {
    fail(NORMJIT_IO_ERROR, "the artifact's entry point lies outside its code");
  }
  return base_ + offset;
}

}  // namespace nj::cpu
