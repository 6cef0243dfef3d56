// The C API's contexts.
#include <algorithm>
#include <cstring>

#include "runtime/api/boundary.h"
#include "runtime/api/sized_struct.h"
#include "runtime/cache/precompile.h"

nj::Context& nj::context_or_default(normjit_context* context) {
  if (context != nullptr) {
    return *context;
  }
  // Never destroyed: at exit, the drivers that its kernels use may already be gone.
  static auto* const kDefault = new Context(parse_context_options({}));
  return *kDefault;
}

normjit_status normjit_context_create(const char* options_json, normjit_context** out_context) {
  return nj::guarded([&] {
    nj::require_pointer(static_cast<void*>(out_context), "out_context");
    *out_context = nullptr;
    const nj::Json overrides = nj::parse_argument(options_json, "the context's options");
    *out_context = new normjit_context(nj::parse_context_options(overrides));
  });
}

void normjit_context_destroy(normjit_context* context) {
  nj::guarded([&] { delete context; });
}

normjit_status normjit_context_counters(normjit_context* context, normjit_counters* out_counters) {
  return nj::guarded([&] {
    nj::require_pointer(out_counters, "out_counters");
    // A newer program's struct is filled as far as this release knows it.
    const size_t size = std::min(out_counters->struct_size, sizeof(normjit_counters));
    nj::check_struct_size<normjit_counters>(size, offsetof(normjit_counters, bundle_hits),
                                            "normjit_counters");
    normjit_counters counters = nj::context_or_default(context).counters();
    counters.struct_size = size;
    std::memcpy(out_counters, &counters, size);
  });
}

normjit_status normjit_precompile(normjit_context* context, const char* job_json) {
  return nj::guarded([&] {
    nj::require_pointer(job_json, "job_json");
    nj::Context& owner = nj::context_or_default(context);
    const nj::PrecompileJob job =
        nj::parse_precompile_job(owner, nj::parse_argument(job_json, "the job"));
    nj::throw_if_failed(nj::precompile(owner, job));
  });
}
