// host/last-thread and host/exit: ways for a host, or one of its threads, to end while it uses
// normjit. Each must give the exit status 0.
//
//     host_endings ENDING
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "normjit/normjit.hpp"
#include "normjit/operators.h"

namespace {

constexpr int64_t kWidth = 64;
constexpr int64_t kPoolRows = 8192;
constexpr const char* kOp = R"({"norm": "rms", "hidden": 64, "dtype": "f32", "weight": false})";
constexpr const char* kContext = R"({"cache_dir": "", "bundle_path": "", "no_compile": false})";

void expect(bool holds, const char* what) {
  if (!holds) {
    std::fprintf(stderr, "expected that %s; the last error: %s\n", what, normjit_last_error());
    _exit(1);
  }
}

void pause_briefly() {
  usleep(1000);
}

// ---- What a host's threads do ----

void launch_with(normjit_parallel_for parallel_for) {
  const normjit::Kernel kernel(kOp, {.threads = 2});
  std::vector<float> rows(kPoolRows * kWidth, 3);
  normjit::Launch args(kPoolRows);
  args.set(normjit::Operand::x, rows.data(), kWidth).set(normjit::Operand::y, rows.data(), kWidth);
  args.parallel_for = parallel_for;
  kernel.launch(args);
  expect(std::abs(rows.back() - 1) < 1e-5F, "the kernel is right");
}

void launch() {
  launch_with(nullptr);
}

void launch_on_own_threads() {
  launch_with([](void* /*user_data*/, normjit_task task, void* task_data, size_t count) {
    for (size_t index = 0; index < count; ++index) {
      std::thread(task, task_data, index).join();
    }
  });
}

normjit_status compile(const std::string& target, const std::string& toolchain) {
  std::string options = kContext;
  options.insert(1, R"("toolchain": ")" + toolchain + R"(", )");
  const std::string job =
      std::string(R"({"inputs": [)") + kOp + R"(], "targets": [")" + target + R"("]})";
  return normjit_precompile(normjit::Context(options).get(), job.c_str());
}

void compile_by_mlir() {
  expect(compile("cpu", "mlir") == NORMJIT_OK, "MLIR compiles for the CPU");
  expect(compile("cuda:sm_80", "mlir") == NORMJIT_OK, "MLIR compiles for CUDA");
}

void compile_by_nvrtc() {
  const bool has_compiled = compile("cuda:sm_80", "nvrtc") == NORMJIT_OK;
  expect(has_compiled || std::string(normjit_last_error()).find("is exiting") != std::string::npos,
         "NVRTC compiles until the process exits");
}

void read_model() {
  normjit::Context(kContext).precompile(
      R"({"inputs": [{"model_type": "llama", "hidden_size": 64, "rms_norm_eps": 1e-6,
                      "torch_dtype": "float32"}]})");
}

void call_operator() {
  std::vector<float> row(kWidth, 3);
  const normjit_tensor x{
      .data = row.data(), .dtype = NORMJIT_F32, .ndim = 1, .shape = {kWidth}, .strides = {1}};
  normjit_call call = {};
  call.struct_size = sizeof call;
  call.which = NORMJIT_RMS_NORM;
  call.inputs[0] = &x;
  call.normalized_shape = &kWidth;
  call.normalized_ndim = 1;
  const std::array<normjit_tensor, NORMJIT_MAX_OUTPUTS> outputs = {x};
  expect(normjit_call_run(&call, outputs.data(), nullptr) == NORMJIT_OK, "the operator runs");
  expect(std::abs(row.back() - 1) < 1e-5F, "the operator is right");
}

void fail_a_call() {
  expect(normjit_launch(nullptr, nullptr) == NORMJIT_INVALID_ARGUMENT, "a bad call fails");
  const std::vector<std::string> reusing_freed_memory(8, "some other text of a like size");
  expect(std::string(normjit_last_error()) == "kernel must not be null", "the message is intact");
}

constexpr std::array kJobs = {launch,     launch_on_own_threads, compile_by_mlir, compile_by_nvrtc,
                              read_model, call_operator,         fail_a_call};

void do_every_job() {
  for (const auto job : kJobs) {
    job();
  }
}

// ---- Threads that never stop ----

std::array<std::atomic<int>, kJobs.size()> rounds;

void start_busy_threads() {
  for (size_t index = 0; index < kJobs.size(); ++index) {
    std::thread([index] {
      while (true) {
        kJobs[index]();
        ++rounds[index];
        pause_briefly();
      }
    }).detach();
  }
}

// Until each thread has begun and finished its job once more.
void wait_for_busy_threads() {
  const std::vector<int> before(rounds.begin(), rounds.end());
  for (size_t index = 0; index < rounds.size(); ++index) {
    while (rounds[index] < before[index] + 2) {
      pause_briefly();
    }
  }
}

// ---- Endings ----

void last_thread() {
  launch();
  std::atexit(launch);
  std::thread([main = pthread_self()] {
    pthread_join(main, nullptr);
    launch();
  }).detach();
  pthread_exit(nullptr);
}

void last_thread_after_fork() {
  launch();
  if (fork() == 0) {
    launch();
    pthread_exit(nullptr);
  }
  int status = 1;
  wait(&status);
  expect(status == 0, "the child ends");
}

// The handler is registered first, so it runs after the destructors of all that normjit loads.
void return_while_busy() {
  std::atexit(wait_for_busy_threads);
  start_busy_threads();
  wait_for_busy_threads();
}

void exit_while_busy() {
  return_while_busy();
  std::thread([] { std::exit(0); }).join();
}

// NVRTC registers destructors while it loads, and all through its first compilation.
void return_in_first_nvrtc() {
  for (useconds_t delay = 2000; delay < 600'000; delay = delay * 3 / 2) {
    if (fork() == 0) {
      static std::thread* compiler = nullptr;
      std::atexit([] { compiler->join(); });
      compiler = new std::thread(compile_by_nvrtc);
      usleep(delay);
      return;
    }
    int status = 1;
    wait(&status);
    expect(status == 0, "the child ends");
  }
}

struct LateCaller {
  ~LateCaller() { do_every_job(); }
};

void late_calls() {
  static const LateCaller kAtExit;
  std::thread([] {
    thread_local const LateCaller kAtThreadEnd;
    do_every_job();
    pthread_key_t key = 0;
    pthread_key_create(&key, [](void* /*value*/) { do_every_job(); });
    pthread_setspecific(key, &kAtExit);
  }).join();
  do_every_job();
  std::atexit([] { expect(compile("cuda:sm_80", "nvrtc") == NORMJIT_OK, "NVRTC is still there"); });
}

// The request is pending from the start, so the job's first cancellation point would act on it.
void cancel() {
  for (auto job : kJobs) {
    static std::atomic<bool> has_finished;
    has_finished = false;
    const auto body = [](void* function) -> void* {
      pthread_cancel(pthread_self());
      (*static_cast<void (**)()>(function))();
      has_finished = true;
      pthread_testcancel();
      return nullptr;
    };
    pthread_t thread = {};
    void* result = nullptr;
    pthread_create(&thread, nullptr, body, &job);
    pthread_join(thread, &result);
    expect(has_finished && result == PTHREAD_CANCELED, "the thread is cancelled after its call");
  }
  do_every_job();
}

}  // namespace

int main(int argc, char** argv) try {
  const std::map<std::string, void (*)()> endings = {
      {"last_thread", last_thread},
      {"last_thread_after_fork", last_thread_after_fork},
      {"return_while_busy", return_while_busy},
      {"exit_while_busy", exit_while_busy},
      {"return_in_first_nvrtc", return_in_first_nvrtc},
      {"late_calls", late_calls},
      {"cancel", cancel}};
  expect(argc == 2, "there is one argument");
  endings.at(argv[1])();
} catch (const std::exception& error) {
  expect(false, error.what());
}
