// normjit cache list|verify|prune|clear
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdio>

#include "runtime/cache/artifact_files.h"
#include "runtime/cache/disk_cache.h"
#include "runtime/cache/inventory.h"
#include "runtime/cache/options.h"
#include "runtime/core/error.h"
#include "runtime/core/text.h"
#include "tools/cli/command.h"

namespace nj::cli {
namespace {

enum class Action : uint8_t { list, verify, prune, clear };

constexpr auto kActions = std::to_array<std::string_view>({"list", "verify", "prune", "clear"});

std::string size_text(int64_t bytes) {
  const auto size = static_cast<double>(bytes);
  return size < 1e6 ? fmt::format("{:.1f} KB", size / 1e3) : fmt::format("{:.1f} MB", size / 1e6);
}

Folder open_existing(const std::string& path, Folder::Kind kind) {
  std::optional<Folder> folder = Folder::open(path, kind);
  if (!folder) {
    fail(NORMJIT_IO_ERROR, "the folder {} does not exist", path);
  }
  return std::move(*folder);
}

std::string_view status_of(const StoredKernel& kernel) {
  if (!kernel.artifact) {
    return "unusable";
  }
  return kernel.is_stale ? "stale" : "ok";
}

Json describe(const Folder& folder, const StoredKernel& kernel) {
  Json json = kernel.artifact ? to_json(kernel.artifact->request) : Json();
  json.set("file", folder.path_of(kernel.file.name));
  json.set("bytes", kernel.file.size);
  json.set("status", status_of(kernel));
  if (kernel.artifact) {
    json.set("toolchain_version", kernel.artifact->toolchain_version);
  } else {
    json.set("problem", kernel.problem);
  }
  return json;
}

void print_row(const StoredKernel& kernel) {
  if (!kernel.artifact) {
    return;
  }
  const Request& request = kernel.artifact->request;
  fmt::print("{:<14} {:<5} {:>8}  {}{}{}\n", request.target.name(), printable(request.toolchain),
             size_text(kernel.file.size), to_code_json(request.op).dump(),
             request.schedule.empty() ? "" : " with " + printable(to_json(request.schedule).dump()),
             kernel.is_stale ? " (from another build of normjit)" : "");
}

class CacheCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    using Need = Arguments::Need;
    arguments.text("ACTION", action_, Need::required,
                   "list the kernels; verify each file; prune what is unusable or over the limit; "
                   "or clear the cache");
    arguments.texts("FOLDER", folders_, Need::optional,
                    "Caches or bundles; by default the environment's. Bundles are only ever read");
    arguments.text("--max-size", max_size_, Need::optional,
                   "For prune, such as 200MB; by default NORMJIT_CACHE_MAX_SIZE, or 1GB");
    arguments.flag("--json", json_, "Print the result as JSON");
  }

  int run() override {
    const auto action = static_cast<Action>(Json(action_).as_choice("the action", kActions));
    options_ = parse_context_options({});
    if (!max_size_.empty()) {
      if (action != Action::prune) {
        reject("--max-size is for prune, not for {}", action_);
      }
      options_.cache_max_size = parse_size(max_size_, "--max-size");
    }
    const bool only_reads = action == Action::list || action == Action::verify;
    bool is_sound = true;
    for (const Folder& folder : open_folders(only_reads)) {
      if (only_reads) {
        is_sound = inspect(folder, action) && is_sound;
      } else {
        clean(folder, action);
      }
    }
    if (json_) {
      fmt::print("{}\n", Json(results_).dump_indented());
    }
    return action == Action::verify && !is_sound ? 1 : 0;
  }

 private:
  std::vector<Folder> open_folders(bool with_bundles) const {
    std::vector<Folder> folders;
    for (const std::string& path : folders_) {
      folders.push_back(open_existing(parse_path(path, "FOLDER"),
                                      with_bundles ? Folder::Kind::bundle : Folder::Kind::cache));
    }
    if (!folders.empty()) {
      return folders;
    }
    if (options_.cache_dir) {
      if (std::optional<Folder> cache = Folder::open(*options_.cache_dir, Folder::Kind::cache)) {
        folders.push_back(std::move(*cache));
      } else if (!json_) {
        fmt::print("{}: no cache has been made there yet\n", printable(*options_.cache_dir));
      }
    } else if (!with_bundles || options_.bundles.empty()) {
      reject("name a folder: neither NORMJIT_CACHE_DIR, XDG_CACHE_HOME nor HOME is set");
    }
    for (size_t index = 0; with_bundles && index < options_.bundles.size(); ++index) {
      folders.push_back(open_existing(options_.bundles[index], Folder::Kind::bundle));
    }
    return folders;
  }

  // Returns whether every file is usable.
  bool inspect(const Folder& folder, Action action) {
    const std::vector<StoredKernel> kernels = take_inventory(folder);
    int64_t bytes = 0;
    int64_t unusable = 0;
    for (const StoredKernel& kernel : kernels) {
      bytes += kernel.file.size;
      if (!kernel.artifact) {
        ++unusable;
        fmt::print(stderr, "normjit: {}\n", printable(kernel.problem));
      }
      if (json_) {
        results_.push_back(describe(folder, kernel));
      } else if (action == Action::list) {
        print_row(kernel);
      }
    }
    if (!json_) {
      fmt::print("{}: {} kernels in {}, {} unusable\n", printable(folder.path()), kernels.size(),
                 size_text(bytes), unusable);
    }
    return unusable == 0;
  }

  void clean(const Folder& folder, Action action) {
    const Removed removed = action == Action::prune ? prune_cache(folder, options_.cache_max_size)
                                                    : clear_cache(folder);
    if (json_) {
      results_.emplace_back(Json::Object{{"folder", folder.path()},
                                         {"removed_files", removed.files},
                                         {"removed_bytes", removed.bytes}});
      return;
    }
    const size_t bundled = folder.list(is_bundle_file).size();
    fmt::print("{}: removed {} files, {}{}\n", printable(folder.path()), removed.files,
               size_text(removed.bytes),
               bundled == 0 ? "" : fmt::format("; left the {} kernels of a bundle", bundled));
  }

  std::string action_;
  std::vector<std::string> folders_;
  std::string max_size_;
  bool json_ = false;
  ContextOptions options_;
  Json::Array results_;
};

}  // namespace

std::unique_ptr<Command> make_cache_command() {
  return std::make_unique<CacheCommand>();
}

}  // namespace nj::cli
