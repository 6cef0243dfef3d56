#include "runtime/core/file.h"

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "runtime/core/error.h"

namespace nj {

std::string error_text(int error_number) {
  return std::generic_category().message(error_number);
}

std::string read_file(const std::string& path, size_t max_size) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) {
    fail(NORMJIT_IO_ERROR, "cannot read {}: {}", path, error_text(errno));
  }
  return read_rest(file.get(), path, "", max_size);
}

std::string read_rest(std::FILE* file, const std::string& path, std::string start,
                      size_t max_size) {
  std::string bytes = std::move(start);
  std::array<char, 16384> buffer = {};
  while (const size_t count = std::fread(buffer.data(), 1, buffer.size(), file)) {
    bytes.append(buffer.data(), count);
    if (bytes.size() > max_size) {
      reject("{} is larger than the limit of {} MB", path, max_size >> 20);
    }
  }
  if (std::ferror(file) != 0) {
    fail(NORMJIT_IO_ERROR, "cannot read {}: {}", path, error_text(errno));
  }
  return bytes;
}

}  // namespace nj
