// What the Ascend generator, toolchain and launcher share: the data block size, and finding CANN.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace nj::cann {

// The unit of the Unified Buffer, and of every copy on 310P.
inline constexpr int64_t kDataBlockBytes = 32;

// $ASCEND_HOME_PATH, or else the folder that CANN installs to. Fails with NORMJIT_UNAVAILABLE, and
// says that it is needed for `purpose`.
std::string find_root(std::string_view purpose);

// One of CANN's libraries, open for the life of the process. Failures are NORMJIT_UNAVAILABLE.
class Library {
 public:
  Library(std::string_view file_name, std::string_view purpose);

  template <typename Function>
  Function* function(const char* name) const {
    return reinterpret_cast<Function*>(find(name));
  }

 private:
  void* find(const char* name) const;

  std::string path_;
  void* handle_;
};

}  // namespace nj::cann
