// The C API: what it refuses, what it says, and what a launch never does.
#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <limits>

#include "tests/support/target.h"

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define NORMJIT_COUNTS_ALLOCATIONS
#endif

namespace {

std::atomic<int> allocations = 0;

}  // namespace

#ifdef NORMJIT_COUNTS_ALLOCATIONS
// Counts the C library's allocations, which `new` goes through too.
// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
extern "C" void* __libc_malloc(size_t size);
extern "C" NORMJIT_API void* malloc(size_t size) noexcept {
  ++allocations;
  return __libc_malloc(size);
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
#endif

namespace nj::testing {
namespace {

using Slot = normjit::Operand;

constexpr const char* kBackward = R"("norm": "rms", "dtype": "f32", "backward": ["x", "weight"])";

void check_refusal(normjit_status status, std::string_view cause) {
  const std::string message = normjit_last_error();
  CHECK(status == NORMJIT_INVALID_ARGUMENT);
  CHECK_MESSAGE(message.find(cause) != std::string::npos, message);
}

// A valid launch of two rows of eight, with all operands in one array, for tests to break.
struct SmallLaunch {
  normjit::Kernel kernel =
      make_kernel(make_op(8, R"("norm": "rms", "dtype": "f32", "residual": true)"));
  alignas(16) std::array<float, 256> memory = {};
  normjit::Launch args{2};

  SmallLaunch() {
    memory.fill(2);
    args.set(Slot::x, &memory[0], 8)
        .set(Slot::residual, &memory[16], 8)
        .set(Slot::weight, &memory[32]);
    args.set(Slot::y, &memory[48], 8).set(Slot::sum, &memory[64], 8);
  }

  void expect_refused(std::string_view cause) const {
    check_refusal(normjit_launch(kernel.get(), &args), cause);
    CHECK(std::ranges::count(memory, 2.0F) == std::ssize(memory));
  }
};

TEST_CASE_FIXTURE(SmallLaunch, "a bad launch names its cause and writes nothing") {
  SUBCASE("a missing operand") {
    args.set(Slot::sum, nullptr);
    expect_refused("sum has no memory");
  }
  SUBCASE("an operand that the op does not have") {
    args.set(Slot::bias, &memory[100]);
    expect_refused("bias was given");
  }
  SUBCASE("a pointer inside an element") {
    args.set(Slot::x, reinterpret_cast<char*>(memory.data()) + 2, 8);
    expect_refused("x is not aligned");
  }
  SUBCASE("an output that partly covers an input") {
    args.set(Slot::y, &memory[1], 8);
    expect_refused("x and y overlap");
  }
  SUBCASE("an output in the place of an input with other strides") {
    args.set(Slot::x, &memory[48], 0);
    expect_refused("x and y overlap");
  }
  SUBCASE("an output over the weight") {
    args.set(Slot::y, &memory[32], 8);
    expect_refused("weight and y overlap");
  }
  SUBCASE("two outputs in one place") {
    args.set(Slot::sum, &memory[48], 8);
    expect_refused("y and sum overlap");
  }
  SUBCASE("an output whose rows overlap") {
    args.set(Slot::y, &memory[48], 7);
    expect_refused("elements of the output y overlap");
  }
  SUBCASE("a stride that overflows") {
    args.set(Slot::x, memory.data(), std::numeric_limits<int64_t>::min());
    expect_refused("x has a stride");
  }
  SUBCASE("a negative row count") {
    args.outer = -1;
    expect_refused("not a valid row count");
  }
  SUBCASE("a struct of another size") {
    args.struct_size = 0;
    expect_refused("struct_size");
  }
  SUBCASE("a struct of a later release") {
    args.struct_size += 8;
    expect_refused("are the headers newer?");
  }
  SUBCASE("an unknown flag") {
    args.flags = 4;
    expect_refused("flags");
  }
}

TEST_CASE_FIXTURE(SmallLaunch, "an older, shorter struct is read no further than its size") {
  args.struct_size = offsetof(normjit_launch_args, flags);
  args.flags = 4;
  args.set(Slot::sum, &memory[72], 8);
  kernel.launch(args);
  CHECK(memory[72] == 4);
}

TEST_CASE_FIXTURE(SmallLaunch, "outputs may interleave, and strides may be negative") {
  args.set(Slot::y, &memory[64], -16).set(Slot::sum, &memory[72], -16);
  kernel.launch(args);
  CHECK(memory[48] == doctest::Approx(2));
  CHECK(memory[56] == 4);
  CHECK(memory[79] == 4);
}

TEST_CASE("a workspace that is missing, small or misplaced is refused") {
  const Op op = make_op(8, kBackward);
  const normjit::Kernel kernel = make_kernel(op);
  PlacedLaunch placed(session(), kernel, 4, random_inputs(op, 4));
  normjit::Launch args = placed.args();
  --args.workspace_size;
  check_refusal(normjit_launch(kernel.get(), &args), "this launch needs");
  args = placed.args();
  args.workspace = nullptr;
  check_refusal(normjit_launch(kernel.get(), &args), "the workspace has 0 bytes");
  args.workspace = const_cast<void*>(args.operands[NORMJIT_DY].data);
  check_refusal(normjit_launch(kernel.get(), &args), "the workspace and dy overlap");
}

TEST_CASE("bad arguments to creation give a status, a message and no kernel") {
  constexpr const char* kOp = R"({"norm": "rms", "hidden": 8, "dtype": "f32"})";
  const auto refuses = [](const char* op, const char* options, std::string_view cause) {
    auto* kernel = reinterpret_cast<normjit_kernel*>(&allocations);
    check_refusal(normjit_kernel_create(nullptr, op, options, &kernel), cause);
    CHECK(kernel == nullptr);
  };
  refuses(nullptr, nullptr, "op_json must not be null");
  refuses(R"({"norm": "rms"})", nullptr, "\"hidden\" is required");
  refuses(kOp, R"({"target": "tpu"})", "unknown target");
  refuses(kOp, R"({"target": "cpu:z80"})", "x86-64-v3");
  refuses(kOp, R"({"thread": 2})", "did you mean \"threads\"");
  refuses(kOp, R"({"schedule": {"batch_row": 2}})", "did you mean \"batch_rows\"");
  refuses(kOp, R"({"schedule": {"batch_rows": 0}})", "batch_rows must be");
  check_refusal(normjit_kernel_create(nullptr, kOp, nullptr, nullptr), "out_kernel");
  check_refusal(normjit_launch(nullptr, nullptr), "kernel must not be null");
}

// Runs the tasks backwards, and counts them.
void counting_parallel_for(void* user_data, normjit_task task, void* task_data, size_t count) {
  *static_cast<size_t*>(user_data) += count;
  while (count > 0) {
    task(task_data, --count);
  }
}

TEST_CASE(
    "the caller's parallel-for gets work that repays threads, and a launch allocates nothing") {
  for (const Op& op :
       {make_op(1024, R"("norm": "layer", "dtype": "f32")"), make_op(1024, kBackward)}) {
    for (const int threads : {1, 4}) {
      for (const int64_t rows : {2, 512}) {
        const normjit::Kernel kernel = make_kernel(op, {.threads = threads});
        const Data inputs = random_inputs(op, rows);
        PlacedLaunch placed(session(), kernel, rows, inputs);
        size_t tasks = 0;
        placed.args().parallel_for = counting_parallel_for;
        placed.args().parallel_for_data = &tasks;

        const int before = allocations;
        kernel.launch(placed.args());
        const int after = allocations;
#ifdef NORMJIT_COUNTS_ALLOCATIONS
        CHECK(before > 0);
#endif
        CHECK(after == before);
        CHECK((tasks > 1) == (threads > 1 && rows > 2));
        expect_contract(op, rows, inputs, placed.read_outputs());
      }
    }
  }
}

}  // namespace
}  // namespace nj::testing
