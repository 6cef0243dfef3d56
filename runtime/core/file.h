#pragma once

#include <cstddef>
#include <cstdio>
#include <string>

namespace nj {

// The most that a description or a model config may hold.
inline constexpr size_t kMaxInputFileSize = size_t{16} << 20;

// Reads a whole file or pipe. Fails with NORMJIT_IO_ERROR if it cannot be read, and with
// NORMJIT_INVALID_ARGUMENT if it holds more than `max_size` bytes.
std::string read_file(const std::string& path, size_t max_size = kMaxInputFileSize);

// The same for an open file, of which `start` has been read.
std::string read_rest(std::FILE* file, const std::string& path, std::string start,
                      size_t max_size = kMaxInputFileSize);

// The text of an errno value.
std::string error_text(int error_number);

}  // namespace nj
