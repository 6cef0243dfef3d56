// Contexts, devices, streams and graphs. On the double, the devices are sm_90, sm_90, sm_86,
// sm_120.
#include <doctest/doctest.h>

#include <thread>

#include "runtime/cache/compiler_client.h"
#include "runtime/core/cuda_abi.h"
#include "runtime/devices/cuda/context.h"
#include "runtime/devices/cuda/library.h"
#include "runtime/devices/device.h"
#include "tests/cuda/support.h"
#include "tests/support/contains.h"

namespace nj::testing {
namespace {

using cuda::ContextHandle;
using cuda::ContextScope;
using cuda::DriverFunction;

constexpr int64_t kRows = 3;
constexpr int kTwin = 1;
constexpr int kOlder = 2;
constexpr int kNewer = 3;

Op small_op() {
  return make_op(512, R"("norm": "rms", "dtype": "bf16", "residual": true)");
}

// It needs 128 KiB of shared memory.
Op staged_op() {
  return make_op(65536, R"("norm": "rms", "dtype": "bf16")");
}

ContextHandle current_context() {
  ContextHandle context = nullptr;
  cuda::driver().get_current_context(&context);
  return context;
}

// Data and a stream in the context that is current when it is made.
class Problem {
 public:
  Problem(const normjit::Kernel& kernel, const Op& op)
      : op_(op), inputs_(random_inputs(op, kRows)), placed_(*session_, kernel, kRows, inputs_) {}

  normjit::Launch& args() { return placed_.args(); }
  void expect_solved() const { expect_contract(op_, kRows, inputs_, placed_.read_outputs()); }

 private:
  std::unique_ptr<Session> session_ = open_session(Family::cuda);
  Op op_;
  Data inputs_;
  PlacedLaunch placed_;
};

void solve(const normjit::Kernel& kernel, const Op& op, uint64_t flags = 0) {
  Problem problem(kernel, op);
  problem.args().flags = flags;
  kernel.launch(problem.args());
  problem.expect_solved();
}

std::string refusal_of(const Op& op, const std::string& target) {
  try {
    cuda_kernel(op, quick_toolchain(), {}, target);
  } catch (const normjit::Error& error) {
    CHECK(error.status() == NORMJIT_UNAVAILABLE);
    return error.what();
  }
  return "";
}

}  // namespace

TEST_CASE("a kernel works in a context that the caller made, and leaves it current") {
  session();
  ContextHandle own = nullptr;
  // At version 12.0, cuCtxCreate takes a list of affinities.
  DriverFunction<ContextHandle*, void*, int, unsigned, int>("cuCtxCreate")(&own, nullptr, 0, 0,
                                                                           cuda::current_device());
  solve(cuda_kernel(staged_op(), quick_toolchain()), staged_op());
  CHECK(current_context() == own);
  const DriverFunction<ContextHandle> destroy("cuCtxDestroy");
  destroy(own);
}

TEST_CASE("a thread with no context can create and launch, and is left with none") {
  session();
  const Op op = small_op();
  std::optional<normjit::Kernel> kernel;
  std::thread([&] {
    kernel = cuda_kernel(op, quick_toolchain());
    CHECK(current_context() == nullptr);
  }).join();
  for (const bool on_default_stream : {false, true}) {
    Problem problem(*kernel, op);
    if (on_default_stream) {
      problem.args().stream = nullptr;
    }
    std::thread([&] {
      CHECK(normjit_launch(kernel->get(), &problem.args()) == NORMJIT_OK);
      CHECK(current_context() == nullptr);
    }).join();
    cuda::driver().synchronize_stream(problem.args().stream);
    problem.expect_solved();
  }
}

TEST_CASE("the very first launch can be captured in a graph, aligned or not") {
  const Op op = make_op(1024, R"("norm": "rms", "dtype": "f32", "backward": ["x", "weight"])");
  const Data inputs = random_inputs(op, kRows);
  for (const Placement& placement : {Placement(), misaligned(op)}) {
    const normjit::Kernel kernel = cuda_kernel(op, quick_toolchain());
    PlacedLaunch placed(session(), kernel, kRows, inputs, placement);
    placed.args().flags = NORMJIT_LAUNCH_DEPENDENT;
    void* const stream = session().stream();
    void* graph = nullptr;
    void* executable = nullptr;
    DriverFunction<void*, int>("cuStreamBeginCapture")(stream, 0);
    kernel.launch(placed.args());
    DriverFunction<void*, void**>("cuStreamEndCapture")(stream, &graph);
    DriverFunction<void**, void*, uint64_t>("cuGraphInstantiateWithFlags")(&executable, graph, 0);
    DriverFunction<void*, void*>("cuGraphLaunch")(executable, stream);
    expect_contract(op, kRows, inputs, placed.read_outputs());
    DriverFunction<void*>("cuGraphExecDestroy").operator()(executable);
    DriverFunction<void*>("cuGraphDestroy").operator()(graph);
  }
}

TEST_CASE("a dependent launch waits for the kernel whose output it reads") {
  const Op op = make_op(2048, R"("norm": "layer", "dtype": "f32")");
  const Data inputs = random_inputs(op, kRows);
  for (const std::string& toolchain : cuda_toolchains()) {
    const normjit::Kernel kernel = cuda_kernel(op, toolchain);
    const auto twice_in_place = [&](uint64_t flags) {
      PlacedLaunch placed(session(), kernel, kRows, inputs,
                          {.in_place = {{Operand::y, Operand::x}}});
      placed.args().flags = flags;
      kernel.launch(placed.args());
      kernel.launch(placed.args());
      return placed.read_outputs();
    };
    CHECK(same_bits(twice_in_place(0), twice_in_place(NORMJIT_LAUNCH_DEPENDENT)));
  }
}

TEST_CASE("only a launch that asks, of code that waits, is a dependent one") {
  if (driver_double() == nullptr) {
    return;
  }
  const auto dependent_launches = [](const std::string& target, uint64_t flags) {
    driver_double()->clear_counters();
    solve(cuda_kernel(small_op(), quick_toolchain(), {}, target), small_op(), flags);
    return driver_double()->counters().dependent_launches;
  };
  CHECK(dependent_launches("cuda:sm_90", NORMJIT_LAUNCH_DEPENDENT) == 1);
  CHECK(dependent_launches("cuda:sm_90", 0) == 0);
  CHECK(dependent_launches("cuda:sm_80", NORMJIT_LAUNCH_DEPENDENT) == 0);
}

TEST_CASE("a launch runs on its stream's device, though another is current") {
  if (driver_double() == nullptr) {
    return;
  }
  const normjit::Kernel kernel = cuda_kernel(staged_op(), quick_toolchain());
  const ContextScope twin(cuda::primary_context(kTwin));
  Problem problem(kernel, staged_op());
  {
    const ContextScope first(cuda::primary_context(0));
    kernel.launch(problem.args());
    CHECK(current_context() == cuda::primary_context(0));
  }
  problem.expect_solved();
}

TEST_CASE("the target follows the current device, which also runs code for older ones") {
  if (driver_double() == nullptr) {
    return;
  }
  session();
  for (const auto& [device, arch] : {std::pair(kOlder, "sm_86"), std::pair(kNewer, "sm_120")}) {
    const ContextScope scope(cuda::primary_context(device));
    CHECK(device_for(Family::cuda).current_arch() == arch);
    for (const std::string& toolchain : cuda_toolchains()) {
      solve(cuda_kernel(small_op(), toolchain), small_op());
      solve(cuda_kernel(small_op(), toolchain, {}, "cuda:sm_80"), small_op());
    }
  }
}

TEST_CASE("code with the fp4 instruction is refused on a newer GPU too") {
  if (driver_double() == nullptr) {
    return;
  }
  session();
  const ContextScope scope(cuda::primary_context(kNewer));
  const Op op = make_op(32, R"("dtype": "bf16", "steps": [{"quant": {"format": "mxfp4"}}])");
  CHECK_THROWS_WITH(cuda_kernel(op, quick_toolchain(), {}, "cuda:sm_100"),
                    doctest::Contains("compile it for cuda:sm_120"));
  CHECK_NOTHROW(cuda_kernel(op, quick_toolchain(), {}, "cuda:sm_90"));
}

TEST_CASE("when the driver refuses PTX, the message has its log") {
  session();
  const auto load = [] {
    const cuda::Library library(
        ".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry k() { mov.u32 %lost, 0; }");
    library.load_now(library.kernel("k"));
  };
  CHECK_THROWS_WITH(load(), doctest::Contains("%lost"));
}

TEST_CASE("more rows than a kernel can count are refused") {
  const Op op = make_op(128, R"("norm": "rms", "dtype": "bf16", "backward": ["weight"])");
  const Artifact artifact = parse_artifact(
      compile({.op = op, .target = resolve(parse_target("cuda")), .toolchain = quick_toolchain()}));
  session();
  normjit::Launch args(int64_t{1} << 31);
  CHECK_THROWS_WITH(device_for(Family::cuda).load(artifact)->launch(args, {}),
                    doctest::Contains("at most 2000000000 rows"));
}

TEST_CASE("only a kernel with clusters has format version 2") {
  const auto version_of = [](int64_t width) {
    return compile({.op = make_op(width, R"("norm": "rms", "dtype": "bf16")"),
                    .target = parse_target("cuda:sm_90"),
                    .toolchain = quick_toolchain()})[8];
  };
  CHECK(version_of(4096) == 1);
  CHECK(version_of(131'072) == 2);
}

// Each is a fault that only the double is sure to notice.
TEST_CASE("a kernel needs every one of its cluster's barriers") {
  if (driver_double() == nullptr) {
    return;
  }
  session();
  const Op op = make_op(1024, R"("norm": "rms", "dtype": "f32", "weight": false)");
  const Artifact sound = parse_artifact(compile({.op = op,
                                                 .target = parse_target("cuda:sm_90"),
                                                 .toolchain = "nvrtc",
                                                 .schedule = {{"cluster", 2}, {"threads", 64}}}));
  // Without the arrival and the wait of that number.
  const auto result_without = [&](int barrier) {
    Artifact artifact = sound;
    std::string ptx = artifact.sections.extract(std::string(cuda::kPtxSection)).mapped();
    for (const std::string_view half : {"barrier.cluster.arrive;", "barrier.cluster.wait;"}) {
      size_t at = ptx.find(".entry normjit_rows(");
      for (int number = 0; number < barrier; ++number) {
        at = ptx.find(half, at + 1);
      }
      ptx.erase(at, barrier > 0 ? half.size() : 0);
    }
    artifact.sections["binary"] = ptx;
    ContextHandle own = nullptr;
    DriverFunction<ContextHandle*, void*, int, unsigned, int>("cuCtxCreate")(&own, nullptr, 0, 0,
                                                                             0);
    void* row = nullptr;
    DriverFunction<void**, size_t>("cuMemAlloc")(&row, 4096);
    normjit::Launch args(1);
    args.set(Operand::x, row).set(Operand::y, row);
    const auto executable = device_for(Family::cuda).load(artifact);
    executable->launch(args, {});
    const bool has_failed = cuda::driver().synchronize_stream.unchecked(nullptr) != cuda::kSuccess;
    std::string error = has_failed ? driver_double()->last_error() : "";
    DriverFunction<ContextHandle>("cuCtxDestroy").operator()(own);
    return error;
  };
  CHECK(result_without(0).empty());
  CHECK(contains(result_without(1), "may not have started"));
  CHECK(contains(result_without(2), "race in shared memory"));
}

TEST_CASE("code that a GPU cannot run is refused when the kernel is created") {
  if (driver_double() == nullptr) {
    return;
  }
  session();
  const ContextScope scope(cuda::primary_context(kOlder));
  CHECK(contains(refusal_of(small_op(), "cuda:sm_90"), "this GPU is sm_86"));
  CHECK(contains(refusal_of(staged_op(), "cuda:sm_80"), "shared memory"));
}

}  // namespace nj::testing
