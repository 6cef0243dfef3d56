// Code for processors other than this one. Arm code runs under QEMU. Nothing here can run AVX-512,
// so its source, with its wider chunks, is compiled for the host instead.
#include <doctest/doctest.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <sstream>

#include "compiler/toolchains/mlir/toolchain.h"
#include "runtime/cache/compiler_client.h"
#include "runtime/core/artifact.h"
#include "runtime/core/cpu_abi.h"
#include "runtime/core/error.h"
#include "runtime/core/numeric.h"
#include "runtime/devices/cpu/executable.h"
#include "runtime/devices/cpu/host.h"
#include "tests/cpu/kernel_arguments.h"
#include "tests/support/contains.h"
#include "tests/support/random_op.h"
#include "tests/support/target.h"

namespace nj::testing {
namespace {

Request request_for(const Op& op, const char* target) {
  return {.op = op, .target = parse_target(target)};
}

TEST_CASE("each processor gets its own vector instructions") {
  const Op op = make_op(4096, R"("norm": "rms", "dtype": "f16")");
  CHECK(contains(emit(request_for(op, "cpu:x86-64-v3"), "asm"), "vcvtph2ps"));
  CHECK_FALSE(contains(emit(request_for(op, "cpu:x86-64-v3"), "asm"), "zmm"));
  CHECK(contains(emit(request_for(op, "cpu:x86-64-v4"), "asm"), "zmm"));
  CHECK_FALSE(contains(emit(request_for(op, "cpu:x86-64"), "asm"), "ymm"));
  CHECK(contains(emit(request_for(op, "cpu:aarch64"), "asm"), "fmla"));
}

TEST_CASE("vectors that are spilled to the stack are aligned") {
  const Op op = make_op(
      4096,
      R"("norm": "layer", "dtype": "bf16", "bias": true, "backward": ["x", "weight", "bias"])");
  std::istringstream lines(emit(request_for(op, "cpu:x86-64-v3"), "asm"));
  int spills = 0;
  for (std::string line; std::getline(lines, line);) {
    if (contains(line, "vmov") && contains(line, "%ymm") && line.ends_with("(%rsp)")) {
      CHECK_MESSAGE(!contains(line, "vmovup"), line);
      CHECK_MESSAGE(!contains(line, "vmovdqu"), line);
      ++spills;
    }
  }
  CHECK(spills > 0);
}

TEST_CASE("an image that imports anything is refused when it is compiled") {
  const std::string source = R"(
    llvm.func @rows(%x: f32) -> f32 {
      %y = math.exp %x : f32
      llvm.return %y : f32
    })";
  CHECK_THROWS_WITH_AS(mlir_toolchain::compile_to_image(
                           source, {.triple = "x86_64-unknown-linux-gnu", .cpu = "x86-64"}),
                       "the kernel imports expf, but an image must import nothing", Error);
}

TEST_CASE("the AVX-512 source compiles, and meets the contract when built for this processor" *
          doctest::skip(!cpu::host_arch().starts_with("x86-64-v"))) {
  std::mt19937_64 engine(512);
  for (int count = 0; count < 25; ++count) {
    const Op op = random_op(engine);
    Artifact artifact = parse_artifact(compile(request_for(op, "cpu:x86-64-v4")));
    const mlir_toolchain::Image image = mlir_toolchain::compile_to_image(
        section(artifact.sections, "source"),
        {.triple = "x86_64-unknown-linux-gnu", .cpu = std::string(cpu::host_arch())});
    artifact.sections["binary"] = image.bytes;
    for (const auto& [name, offset] : image.entries) {
      artifact.launch_rules[name + "_entry"] = offset;
    }
    const std::shared_ptr<const Executable> executable = cpu::load_executable(artifact);

    const int64_t rows = rows_for(op);
    const Data inputs = random_inputs(op, rows);
    PlacedLaunch placed(session(), make_kernel(op), rows, inputs);
    const std::shared_ptr<void> workspace =
        session().allocate(executable->workspace_size(rows) + 1);
    placed.args().workspace = workspace.get();
    executable->launch(placed.args(), {.eps = {op.eps}});
    expect_contract(op, rows, inputs, placed.read_outputs());
  }
}

#ifdef NORMJIT_QEMU_AARCH64

// Memory that the runner maps at the same address, so that pointers mean the same in both.
class EmulatedArm final : public Session {
 public:
  EmulatedArm() : file_(memfd_create("arm", 0)) {
    REQUIRE(ftruncate(file_, kSize) == 0);
    void* const address = reinterpret_cast<void*>(kAddress);
    REQUIRE(mmap(address, kSize, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED_NOREPLACE, file_,
                 0) == address);
  }

  ~EmulatedArm() override {
    munmap(reinterpret_cast<void*>(kAddress), kSize);
    close(file_);
  }

  std::shared_ptr<void> allocate(size_t bytes) override {
    void* memory = reinterpret_cast<void*>(kAddress + used_);
    used_ += round_up(static_cast<int64_t>(bytes), kPage);
    REQUIRE(used_ <= kSize);
    return {memory, [](void* /*memory*/) {}};
  }

  void upload(void* device, const void* host, size_t bytes) override {
    std::memcpy(device, host, bytes);
  }
  void download(void* host, const void* device, size_t bytes) override {
    std::memcpy(host, device, bytes);
  }
  void* stream() override { return nullptr; }
  double time(const std::function<void()>& /*work*/) override { return 0; }

  int64_t place(const void* data, size_t bytes) {
    void* copy = allocate(bytes).get();
    upload(copy, data, bytes);
    return reinterpret_cast<intptr_t>(copy);
  }

  // `call` is the function's address, then its arguments.
  void run(const std::array<int64_t, 6>& call) const {
    auto* header = reinterpret_cast<int64_t*>(kAddress);
    header[0] = kAddress;
    header[1] = kSize;
    std::ranges::copy(call, header + 2);
    lseek(file_, 0, SEEK_SET);
    const pid_t child = fork();
    if (child == 0) {
      dup2(file_, STDIN_FILENO);
      execl(NORMJIT_QEMU_AARCH64, NORMJIT_QEMU_AARCH64, NORMJIT_AARCH64_RUNNER, nullptr);
      _exit(1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    REQUIRE(status == 0);
  }

 private:
  static constexpr int64_t kAddress = 0x4000'0000;
  static constexpr int64_t kSize = int64_t{32} << 20;
  static constexpr int64_t kPage = 4096;

  int file_;
  int64_t used_ = kPage;
};

// Launches all the rows as one partition.
void launch_on(EmulatedArm& arm, const Op& op, const normjit_launch_args& args, bool is_large) {
  const Artifact artifact = parse_artifact(compile(request_for(op, "cpu:aarch64")));
  cpu::KernelArguments arguments = arguments_for(op, args);
  arguments.is_large = is_large ? 1 : 0;
  const std::string& binary = section(artifact.sections, "binary");
  const int64_t image = arm.place(binary.data(), binary.size());
  const int64_t placed = arm.place(&arguments, sizeof arguments);
  const auto partial_bytes = static_cast<size_t>(artifact.rule(cpu::kPartialBytes));
  const auto partial = reinterpret_cast<intptr_t>(arm.allocate(partial_bytes).get());
  arm.run({image + artifact.rule(cpu::kRowsEntry), placed, 0, args.outer, partial, 0});
  if (partial_bytes > 0) {
    arm.run({image + artifact.rule(cpu::kFinishEntry), placed, 0, artifact.rule(cpu::kFinishChunks),
             partial, 1});
  }
}

TEST_CASE("Arm kernels meet the contract under QEMU") {
  std::mt19937_64 engine(64);
  for (int count = 0; count < 40; ++count) {
    const Op op = count == 0 ? make_op(111, R"("norm": "rms", "dtype": "c64")") : random_op(engine);
    const int64_t rows = rows_for(op);
    const Data inputs = random_inputs(op, rows);
    EmulatedArm arm;
    PlacedLaunch placed(arm, make_kernel(op), rows, inputs);
    launch_on(arm, op, placed.args(), count % 2 == 1);
    expect_contract(op, rows, inputs, placed.read_outputs());
  }
}

#else

TEST_CASE("Arm kernels meet the contract under QEMU (needs clang-22 and qemu-aarch64)" *
          doctest::skip()) {
  FAIL("QEMU was not found when the tests were configured");
}

#endif

}  // namespace
}  // namespace nj::testing
