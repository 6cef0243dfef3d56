// What normjit.precompile() and normjit.counters() are made of.
#include <chrono>
#include <future>
#include <stop_token>

#include "python/native/module.h"
#include "runtime/api/boundary.h"
#include "runtime/cache/precompile.h"

namespace nj::python {
namespace {

constexpr std::chrono::milliseconds kSignalInterval{10};

// Runs Python's signal handlers, and returns whether one raised, as that of Ctrl-C does.
bool is_interrupted() {
  const WithGil gil;
  return PyErr_CheckSignals() != 0;
}

void run_job(const char* job_json, const std::stop_token& stop) {
  check(guarded([&] {
    Context& context = context_or_default(nullptr);
    PrecompileJob job = parse_precompile_job(context, parse_argument(job_json, "the job"));
    job.stop = stop;
    throw_if_failed(nj::precompile(context, job));
  }));
}

// The job runs on another thread, since Python handles signals only on its main one.
void run_interruptibly(const char* job_json) {
  const WithoutGil without_gil;
  std::stop_source stop;
  std::future<void> done = std::async(run_job, job_json, stop.get_token());
  while (done.wait_for(kSignalInterval) == std::future_status::timeout) {
    if (must_stop() || is_interrupted()) {
      stop.request_stop();
      done.wait();
      throw PythonError();  // A thread that must stop gets no further than `without_gil`.
    }
  }
  done.get();
}

Object precompile(const Arguments& arguments) {
  const char* job = nullptr;
  arguments.parse("s:precompile", {"job"}, job);
  run_interruptibly(job);
  return none();
}

// JSON text, as normjit reads it: Python's parser takes more, and has other messages.
Object rewrite_json(const Arguments& arguments) {
  const char* text = nullptr;
  arguments.parse("s:rewrite_json", {"text"}, text);
  return to_python(parse_argument(text, "an input").dump());
}

Object counters(const Arguments& /*arguments*/) {
  normjit_counters counters = {};
  counters.struct_size = sizeof counters;
  check(normjit_context_counters(nullptr, &counters));
  return Object::take(Py_BuildValue("kkkkkd", counters.memory_hits, counters.bundle_hits,
                                    counters.cache_hits, counters.misses, counters.compilations,
                                    counters.compile_seconds));
}

}  // namespace

void bind_cache(PyObject* module) {
  define<precompile>(module, "precompile");
  define<rewrite_json>(module, "rewrite_json");
  define<counters>(module, "counters");
}

}  // namespace nj::python
