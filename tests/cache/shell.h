#pragma once

#include "tests/cache/support.h"

namespace nj::testing {

// A shell in a folder of its own, with a cache in it, `normjit` on its path, and the double as its
// CUDA driver. That is a late one, so that it takes the PTX of any NVRTC 13.
class Shell {
 public:
  Outcome run(const std::string& line) const {
    const std::filesystem::path commands = std::filesystem::path(NORMJIT_COMMAND).parent_path();
    return run_program(
        {"sh", "-c", R"(cd "$1" && PATH="$2:$PATH" && eval "$3")", "sh", path(""), commands, line},
        {"NORMJIT_CACHE_DIR=" + path("cache"), "NORMJIT_CACHE_MAX_SIZE=", "NORMJIT_BUNDLE_PATH=",
         "NORMJIT_NO_COMPILE=", "NORMJIT_LOG=", "CUDA_DOUBLE_DRIVER=13090",
         std::string("LD_LIBRARY_PATH=") + NORMJIT_CUDA_DOUBLE_DIR});
  }

  // For a command that must succeed.
  Json json(const std::string& line) const {
    const Outcome outcome = run(line + " --json");
    REQUIRE_MESSAGE(outcome.exit_code == 0, outcome.err);
    return Json::parse(outcome.out, "the output");
  }

  std::string path(std::string_view name) const {
    return fmt::format("{}/{}", folder_.path(), name);
  }

 private:
  TempFolder folder_;
};

// small_op(hidden), as one word of a command.
inline std::string op_word(int hidden = 8) {
  return "'" + small_op(hidden).dump() + "'";
}

}  // namespace nj::testing
