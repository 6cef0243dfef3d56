// Compiles many kernels at once: into a bundle, or into a context to warm it up.
#pragma once

#include <functional>
#include <stop_token>
#include <string>
#include <vector>

#include "runtime/cache/context.h"

namespace nj {

inline constexpr int64_t kMaxPrecompileThreads = 1024;

struct PrecompileJob {
  std::vector<Request> requests;  // Distinct.
  std::string output;             // The bundle's folder; empty to warm up the context.
  int threads = 1;
  std::stop_token stop = {};  // Once it is set, no further kernel is begun.
};

// Reads the job of normjit_precompile(), and every file that it names.
PrecompileJob parse_precompile_job(const Context& context, const Json& job);

struct PrecompileFailure {
  normjit_status status = NORMJIT_OK;
  std::string message;  // It names the op and the target.
};

struct PrecompileReport {
  size_t compiled = 0;
  size_t present = 0;
  std::vector<PrecompileFailure> failures;

  size_t finished() const { return compiled + present + failures.size(); }
};

// A kernel that fails does not stop the others. `on_progress` is called after each kernel, by one
// thread at a time, and must not throw.
PrecompileReport precompile(Context& context, const PrecompileJob& job,
                            const std::function<void(const PrecompileReport&)>& on_progress = {});

// Throws the first failure, if there is one.
void throw_if_failed(const PrecompileReport& report);

}  // namespace nj
