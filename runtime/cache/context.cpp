#include "runtime/cache/context.h"

#include <chrono>

#include "runtime/cache/artifact_files.h"
#include "runtime/cache/compiler_client.h"
#include "runtime/cache/fork_guard.h"
#include "runtime/core/error.h"
#include "runtime/core/text.h"
#include "runtime/devices/cpu/image.h"
#include "runtime/devices/cuda/driver.h"
#include "runtime/devices/passes.h"
#include "runtime/log.h"

namespace nj {
namespace {

LoadedKernel load_artifact(const Artifact& artifact, std::string_view origin) {
  return {.executable = load_passes(artifact),
          .operands = operands_of(artifact.request.op),
          .target = artifact.request.target,
          .toolchain = artifact.request.toolchain,
          .origin = origin,
          .schedule = schedule_of(artifact)};
}

// Whether loading failed for a cause in the process, which trying other kernels cannot get around.
bool stops_every_kernel(const Error& error) {
  return error.status() == NORMJIT_OUT_OF_MEMORY ||
         dynamic_cast<const cpu::ExecutionDenied*>(&error) != nullptr;
}

// Compilation is off, or a part that it needs is missing.
class CannotCompile : public Error {
 public:
  using Error::Error;
};

// The requests whose artifacts a device of the request's architecture can run, the best first.
std::vector<Request> compatible_requests(Request request) {
  std::vector<Request> requests;
  const Device& device = device_for(request.target.family);
  for (std::string& arch : device.compatible_archs(request.target.arch)) {
    request.target.arch = std::move(arch);
    const std::vector<Request> exact = with_each_toolchain(request);
    requests.insert(requests.end(), exact.begin(), exact.end());
  }
  return requests;
}

std::string shell_word(std::string_view text) {
  std::string word = "'";
  for (const char letter : text) {
    word += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  }
  return word + "'";
}

// Names the kernel, and the command that would put it in a bundle.
std::string describe_miss(const Request& request, const std::vector<std::string>& bundles,
                          const std::vector<std::string>& problems) {
  const std::string op = to_code_json(request.op).dump();
  std::string text =
      fmt::format("there is no stored kernel of {} for {}", op, request.target.name());
  for (const std::string& problem : problems) {
    text += fmt::format(" ({})", problem);
  }
  text += bundles.empty() ? "; set NORMJIT_BUNDLE_PATH to the folder made by" : "; add it with";
  text += fmt::format(": normjit precompile {} --target {}", shell_word(op), request.target.name());
  if (!request.toolchain.empty()) {
    text += " --toolchain " + request.toolchain;
  }
  if (!request.schedule.empty()) {
    text += " --schedule " + shell_word(to_json(request.schedule).dump());
  }
  return text + " --output " + (bundles.empty() ? "normjit-bundle" : shell_word(bundles.front()));
}

}  // namespace

Context::Context(ContextOptions options)
    : options_(std::move(options)),
      disk_(options_.cache_dir, options_.cache_max_size),
      tuning_(options_.cache_dir) {}

Request Context::make_request(const Op& op, const Target& target, Settings schedule) const {
  return {.op = op,
          .target = resolve(target),
          .toolchain = has_several_toolchains(target.family) ? options_.toolchain : "",
          .schedule = std::move(schedule)};
}

LoadedKernel Context::load(const Request& request) {
  const ForkGuard guard;
  Slot& slot = slot_for(request);
  const std::scoped_lock lock(slot.mutex);
  if (slot.loaded) {
    slot.loaded->origin = "memory";
    count(&normjit_counters::memory_hits);
    return *slot.loaded;
  }
  try {
    slot.loaded = load_any(request, slot);
  } catch (const cuda::OldDriver& error) {
    if (!request.toolchain.empty()) {
      throw;
    }
    log(LogLevel::info, "{}", error.what());
    has_old_driver_ = true;
    slot.compiled.reset();
    slot.loaded = load_any(request, slot);
  }
  return *slot.loaded;
}

LoadedKernel Context::load_any(const Request& request, Slot& slot) {
  if (!slot.compiled) {
    return load_stored_or_compiled(request);
  }
  LoadedKernel kernel = load_artifact(*slot.compiled, "memory");
  slot.compiled.reset();
  count(&normjit_counters::memory_hits);
  return kernel;
}

LoadedKernel Context::load_stored_or_compiled(const Request& request) {
  std::optional<LoadedKernel> kernel;
  std::optional<Error> refusal;  // Why a sound kernel did not load.
  Problems problems;
  const bool is_found =
      use_stored(request, problems, [&](const Artifact& artifact, std::string_view origin) {
        try {
          kernel = load_artifact(artifact, origin);
        } catch (const Error& error) {
          if (error.status() != NORMJIT_IO_ERROR) {
            refusal = error;
          }
          if (dynamic_cast<const cuda::OldDriver*>(&error) != nullptr) {
            has_old_driver_ = true;
          }
          if (!stops_every_kernel(error)) {
            throw;
          }
        }
      });
  if (kernel) {
    return *kernel;
  }
  if (is_found) {
    throw Error(*refusal);
  }
  try {
    return load_artifact(compile_missing(request, problems), "compiled");
  } catch (const CannotCompile&) {
    if (!refusal) {
      throw;
    }
    fail(refusal->status(),
         "the stored kernel of {} for {} cannot be loaded, and no other can be compiled: {}",
         to_code_json(request.op).dump(), request.target.name(), refusal->what());
  }
}

bool Context::warm(const Request& request) {
  const ForkGuard guard;
  Slot& slot = slot_for(request);
  const std::scoped_lock lock(slot.mutex);
  if (slot.loaded || slot.compiled) {
    count(&normjit_counters::memory_hits);
    return false;
  }
  Problems problems;
  const auto keep_if_new = [&](const Artifact& artifact, std::string_view origin) {
    if (origin == "compiled") {
      slot.compiled = artifact;
    }
  };
  if (!use_stored(request, problems, keep_if_new)) {
    slot.compiled = compile_missing(request, problems);
  }
  return slot.compiled.has_value();
}

std::string Context::compile_counted(const Request& request) {
  log(LogLevel::info, "compiling {} for {}", to_code_json(request.op).dump(),
      request.target.name());
  const auto start = std::chrono::steady_clock::now();
  std::string bytes = compile(request);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  const std::scoped_lock lock(mutex_);
  ++counters_.compilations;
  counters_.compile_seconds += elapsed.count();
  return bytes;
}

std::optional<TuningRecord> Context::usable_tuning(const Request& request) {
  Problems problems;
  std::optional<TuningRecord> record = find_tuning(request, problems);
  try {
    if (record) {
      check_against_compiler(request, *record);
    }
    return record;
  } catch (const Error& error) {
    warn_of_tuning(request, error.what(), problems);
    return std::nullopt;
  }
}

normjit_counters Context::counters() const {
  const ForkGuard guard;
  const std::scoped_lock lock(mutex_);
  return counters_;
}

Context::Slot& Context::slot_for(const Request& request) {
  const std::string key = key_of(request);
  const std::scoped_lock lock(mutex_);
  return slots_[key];
}

template <typename Use>
bool Context::use_stored(const Request& request, Problems& problems, const Use& use) {
  if (use_bundled(request, problems, use)) {
    count(&normjit_counters::bundle_hits);
    return true;
  }
  return use_tuned(request, problems, use) || use_cached(request, problems, use);
}

template <typename Use>
bool Context::use_cached(const Request& request, Problems& problems, const Use& use) {
  for (const Request& exact : with_each_toolchain(request)) {
    try {
      if (const std::optional<Artifact> artifact = disk_.find(exact)) {
        use(*artifact, "cache");
        count(&normjit_counters::cache_hits);
        return true;
      }
    } catch (const Error& error) {
      // No warning: storing the kernel again either repairs this, or warns.
      log(LogLevel::info, "{}", error.what());
      problems.emplace_back(error.what());
    }
  }
  return false;
}

template <typename Use>
bool Context::use_bundled(const Request& request, Problems& problems, const Use& use) {
  const std::vector<Folder> bundles = open_bundles(problems);
  if (bundles.empty()) {
    return false;
  }
  for (const Request& candidate : compatible_requests(request)) {
    const std::string name = bundle_file_name(candidate);
    for (const Folder& bundle : bundles) {
      try {
        if (const std::optional<Artifact> artifact = read_artifact(bundle, name)) {
          use(*artifact, "bundle");
          return true;
        }
      } catch (const Error& error) {
        warn_of(error.what(), problems);
      }
    }
  }
  return false;
}

template <typename Use>
bool Context::use_tuned(const Request& request, Problems& problems, const Use& use) {
  const std::optional<TuningRecord> record = find_tuning(request, problems);
  if (!record) {
    return false;
  }
  const Request tuned = tuned_request(request, *record);
  if (use_cached(tuned, problems, use)) {
    return true;
  }
  if (options_.no_compile) {
    warn_of_tuning(request, "its kernel is not in the cache, and compilation is off", problems);
    return false;
  }
  try {
    check_against_compiler(request, *record);
    const std::string bytes = compile_counted(tuned);
    const Artifact artifact = parse_artifact(bytes);
    use(artifact, "compiled");
    disk_.store(artifact.request, bytes);
    count(&normjit_counters::misses);
    return true;
  } catch (const Error& error) {
    warn_of_tuning(request, error.what(), problems);
    return false;
  }
}

// A request with a schedule of its own is never tuned.
std::optional<TuningRecord> Context::find_tuning(const Request& request, Problems& problems) {
  try {
    return request.schedule.empty() ? tuning_.find(request) : std::nullopt;
  } catch (const Error& error) {
    warn_of(fmt::format("{}; using the default schedule", error.what()), problems);
    return std::nullopt;
  }
}

void Context::warn_of_tuning(const Request& request, std::string_view cause, Problems& problems) {
  warn_of(fmt::format("{} is not usable: {}; using the default schedule", tuning_.path_of(request),
                      cause),
          problems);
}

// Opened anew for each kernel, so that a bundle can be added to or replaced while a server runs.
std::vector<Folder> Context::open_bundles(Problems& problems) {
  std::vector<Folder> bundles;
  for (const std::string& path : options_.bundles) {
    try {
      if (std::optional<Folder> bundle = Folder::open(path, Folder::Kind::bundle)) {
        bundles.push_back(std::move(*bundle));
      } else {
        warn_of(fmt::format("the bundle {} does not exist", path), problems);
      }
    } catch (const Error& error) {
      warn_of(error.what(), problems);
    }
  }
  return bundles;
}

void Context::warn_of(const std::string& problem, Problems& problems) {
  problems.push_back(problem);
  std::unique_lock lock(mutex_);
  const bool is_new = warnings_.insert(problem).second;
  lock.unlock();
  if (is_new) {
    log(LogLevel::warn, "{}", problem);
  }
}

Artifact Context::compile_missing(Request request, const Problems& problems) {
  if (has_old_driver_ && request.target.family == Family::cuda && request.toolchain.empty()) {
    request.toolchain = "mlir";
  }
  count(&normjit_counters::misses);
  if (options_.no_compile) {
    throw CannotCompile(NORMJIT_NOT_CACHED, "compilation is off, and " +
                                                describe_miss(request, options_.bundles, problems));
  }
  std::string bytes;
  try {
    bytes = compile_counted(request);
  } catch (const Error& error) {
    if (error.status() != NORMJIT_UNAVAILABLE) {
      throw;
    }
    throw CannotCompile(NORMJIT_UNAVAILABLE,
                        fmt::format("{}. Nothing can be compiled here, and {}", error.what(),
                                    describe_miss(request, options_.bundles, problems)));
  }
  Artifact artifact = parse_artifact(bytes);
  disk_.store(artifact.request, bytes);
  return artifact;
}

void Context::count(uint64_t normjit_counters::* counter) {
  const std::scoped_lock lock(mutex_);
  ++(counters_.*counter);
}

}  // namespace nj
