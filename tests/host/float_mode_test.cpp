// host/float-mode: nothing that normjit stores or computes depends on a thread's mode.
#include <algorithm>
#include <cfenv>
#include <cmath>
#include <thread>

#include "tests/cache/support.h"
#include "tests/support/target.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace nj::testing {
namespace {

#ifdef __x86_64__
constexpr uint64_t kFlushes = 0x8000;
constexpr uint64_t kReadsSubnormalsAsZero = 0x40;

// Without the flags of raised exceptions.
uint64_t control_bits() {
  return _mm_getcsr() & ~0x3fU;
}

void add_control_bits(uint64_t bits) {
  _mm_setcsr(_mm_getcsr() | static_cast<unsigned>(bits));
}
#else
constexpr uint64_t kFlushes = 1U << 19U;  // In half precision.
constexpr uint64_t kReadsSubnormalsAsZero = 1U << 24U;

uint64_t control_bits() {
  return __builtin_aarch64_get_fpcr();
}

void add_control_bits(uint64_t bits) {
  __builtin_aarch64_set_fpcr(control_bits() | bits);
}
#endif

struct Mode {
  std::string_view name;
  uint64_t bits = 0;
  int rounding = FE_TONEAREST;
  int traps = 0;
};

constexpr Mode kFlushing{.name = "flushing", .bits = kFlushes | kReadsSubnormalsAsZero};
constexpr std::array kModes = {kFlushing,
                               Mode{.name = "flushing results", .bits = kFlushes},
                               Mode{.name = "flushing inputs", .bits = kReadsSubnormalsAsZero},
                               Mode{.name = "up", .rounding = FE_UPWARD},
                               Mode{.name = "down", .rounding = FE_DOWNWARD},
                               Mode{.name = "toward zero", .rounding = FE_TOWARDZERO},
                               Mode{.name = "trapping", .traps = FE_ALL_EXCEPT}};

// Runs `action` in a mode, and expects it to leave that mode as it is.
void in_mode(const Mode& mode, const std::function<void()>& action) {
  const auto current = [] { return std::tuple(control_bits(), fegetround(), fegetexcept()); };
  feclearexcept(FE_ALL_EXCEPT);
  add_control_bits(mode.bits);
  fesetround(mode.rounding);
  feenableexcept(mode.traps);
  const auto before = current();
  action();
  const auto after = current();
  fesetenv(FE_DFL_ENV);
  expect(after == before, "the thread's mode is as it was");
}

// An engine whose threads each have another mode.
void parallel_for_in_modes(void* /*user_data*/, normjit_task task, void* task_data, size_t count) {
  for (size_t index = 0; index < count; ++index) {
    std::thread([&] {
      in_mode(kModes[index % kModes.size()], [&] { task(task_data, index); });
    }).join();
  }
}

// Every other row of x, or of dy, is subnormal in f32.
Data inputs_with_subnormals(const Op& op, int64_t rows) {
  Data inputs = random_inputs(op, rows);
  Matrix& x = inputs.at(inputs.contains(Operand::x) ? Operand::x : Operand::dy);
  for (int64_t row = 0; row < x.rows(); row += 2) {
    for (double& value : x.row(row)) {
      value = std::ldexp(std::round(value * 4), -133);
    }
  }
  return inputs;
}

void check_every_mode(const Op& op, const normjit::Context& context) {
  const std::string description = to_json(op).dump();
  INFO(description);
  const normjit::Kernel kernel(description, {.threads = 8, .context = &context});
  for (const int64_t rows : {int64_t{2}, rows_for(op, 140'000)}) {
    PlacedLaunch placed(session(), kernel, rows, inputs_with_subnormals(op, rows));
    kernel.launch(placed.args());
    const Data expected = placed.read_outputs();
    for (const Mode& mode : kModes) {
      INFO(std::string(mode.name));
      for (const normjit_parallel_for threads : {normjit_parallel_for(), parallel_for_in_modes}) {
        placed.args().parallel_for = threads;
        in_mode(mode, [&] { kernel.launch(placed.args()); });
        CHECK(same_bits(placed.read_outputs(), expected));
      }
    }
  }
}

TEST_CASE("a row's bits are the same in any mode of the caller and of the engine's threads") {
  for (const char* members : {R"("norm": "layer", "dtype": "f32")",
                              R"("norm": "rms", "dtype": "f32", "backward": ["x", "weight"])"}) {
    check_every_mode(make_op(250, members), make_context());
  }
}

TEST_CASE("so are those of a released kernel") {
  const normjit::Context context =
      make_context({{"bundle_path", NORMJIT_RELEASED_BUNDLE}, {"no_compile", true}});
  int checked = 0;
  for (const auto& [name, bytes] : files_in(NORMJIT_RELEASED_BUNDLE)) {
    Request request = parse_artifact(bytes).request;
    if (request.target.name() == target().name()) {
      request.op.eps = 1e-12;
      check_every_mode(request.op, context);
      ++checked;
    }
  }
  CHECK(checked > 0);
}

TEST_CASE("a pool that starts while its caller flushes keeps subnormals") {
  Child child([] {
    const normjit::Kernel kernel(
        R"({"norm": "rms", "hidden": 1024, "dtype": "f32", "weight": false, "eps": 1e-12})");
    const std::vector<float> x(size_t{2048} * 1024, 1e-39F);
    std::vector<float> y(x.size());
    normjit::Launch args(2048);
    args.set(normjit::Operand::x, x.data(), 1024).set(normjit::Operand::y, y.data(), 1024);
    in_mode(kFlushing, [&] { kernel.launch(args); });
    kernel.launch(args);
    expect(std::ranges::all_of(y, [](float value) { return std::abs(value - 1e-33F) < 1e-38F; }),
           "every row is 1e-33");
  });
  CHECK(child.wait() == 0);
}

TEST_CASE("a bundle has the same names and bytes in any mode") {
  const auto bundle_made_in = [](const Mode& mode) {
    const TempFolder folder;
    const std::string job = fmt::format(
        R"({{"output": "{}", "threads": 2, "targets": ["cpu", "cuda:sm_80"], "inputs": [
            {{"norm": "layer", "hidden": 7, "dtype": "f32", "weight_offset": 0.1}},
            {{"norm": "rms", "hidden": 3, "dtype": "f32", "weight_offset": 1e-40}},
            {{"norm": "rms", "hidden": 3, "dtype": "f64", "weight_offset": 1e-310}}]}})",
        folder.path());
    in_mode(mode, [&] { make_context().precompile(job); });
    return files_in(folder.path());
  };
  const auto expected = bundle_made_in({.name = "default"});
  REQUIRE(expected.size() == 6);
  for (const Mode& mode : kModes) {
    CHECK_MESSAGE((bundle_made_in(mode) == expected), std::string(mode.name));
  }
}

}  // namespace
}  // namespace nj::testing
