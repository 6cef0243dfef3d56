// normjit paths
#include <fmt/core.h>

#include <array>
#include <filesystem>

#include "runtime/core/error.h"
#include "runtime/core/text.h"
#include "tools/cli/command.h"

namespace nj::cli {
namespace {

struct Folder {
  std::string_view name;
  std::string_view from_command;
  // A file that shows that this part of normjit was installed.
  std::string_view witness;
};

constexpr std::array<Folder, 5> kFolders = {{
    {"include", NORMJIT_INCLUDEDIR_FROM_BINDIR, "normjit/normjit.h"},
    {"lib", NORMJIT_LIBDIR_FROM_BINDIR, "libnormjit.so"},
    {"cmake", NORMJIT_LIBDIR_FROM_BINDIR "/cmake/normjit", "normjit-config.cmake"},
    {"pkgconfig", NORMJIT_LIBDIR_FROM_BINDIR "/pkgconfig", "normjit.pc"},
    {"doc", NORMJIT_DOCDIR_FROM_BINDIR, "THIRD_PARTY_NOTICES.txt"},
}};

std::filesystem::path path_of(const Folder& folder) {
  const std::filesystem::path command = std::filesystem::canonical("/proc/self/exe");
  return (command.parent_path() / folder.from_command).lexically_normal();
}

bool is_installed(const Folder& folder) {
  return std::filesystem::exists(path_of(folder) / folder.witness);
}

const Folder& folder_named(std::string_view name) {
  for (const Folder& folder : kFolders) {
    if (folder.name == name) {
      return folder;
    }
  }
  reject("there is no folder named {}; `normjit paths` lists them", quote(name));
}

class PathsCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.text("NAME", name_, Arguments::Need::optional,
                   "Print only this folder: include, lib, cmake, pkgconfig or doc");
  }

  int run() override {
    if (name_.empty()) {
      for (const Folder& folder : kFolders) {
        fmt::print("{:<10} {}\n", folder.name,
                   is_installed(folder) ? path_of(folder).string() : "not installed");
      }
      return 0;
    }
    const Folder& folder = folder_named(name_);
    if (!is_installed(folder)) {
      fail(NORMJIT_UNAVAILABLE, "this copy of normjit has no {} folder; `cmake --install` makes it",
           folder.name);
    }
    fmt::print("{}\n", path_of(folder).string());
    return 0;
  }

 private:
  std::string name_;
};

}  // namespace

std::unique_ptr<Command> make_paths_command() {
  return std::make_unique<PathsCommand>();
}

}  // namespace nj::cli
