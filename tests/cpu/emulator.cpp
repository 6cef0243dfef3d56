#include "tests/cpu/emulator.h"

#include <doctest/doctest.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <fstream>

#include "runtime/core/file.h"
#include "runtime/core/numeric.h"
#include "runtime/core/short_form.h"
#include "runtime/core/steps.h"
#include "runtime/devices/cpu/pass.h"

namespace nj::testing {
namespace {

// The two runners have these built in.
constexpr int64_t kAddress = 0x200'0000;
constexpr int64_t kSize = 0x200'0000;
constexpr int64_t kFileOffset = 0x2'0000;

constexpr int64_t kPage = 4096;
constexpr size_t kMostCalls = 1000;
// The BIOS boots from a disk of whole cylinders.
constexpr int64_t kCylinderBytes = 16 * 63 * 512;

constexpr std::string_view kBochsSettings = R"(
megs: 80
cpu: model=corei7_skylake_x, reset_on_triple_fault=0
romimage: file=$BXSHARE/BIOS-bochs-latest, options=fastboot
ata0-master: type=disk, path=memory, mode=flat
boot: disk
display_library: term
speaker: enabled=0
sound: driver=dummy
panic: action=fatal
log: log
)";

}  // namespace

Emulator::Emulator(std::string arch)
    : arch_(std::move(arch)),
      path_(fmt::format("{}/memory", folder_.path())),
      file_(open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR)),
      used_(round_up(static_cast<int64_t>((kMostCalls + 1) * sizeof(Call)), kPage)) {
  REQUIRE(ftruncate(file_, round_up(kFileOffset + kSize, kCylinderBytes)) == 0);
  void* const address = reinterpret_cast<void*>(kAddress);
  REQUIRE(mmap(address, kSize, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED_NOREPLACE, file_,
               kFileOffset) == address);
}

Emulator::~Emulator() {
  munmap(reinterpret_cast<void*>(kAddress), kSize);
  close(file_);
}

bool Emulator::has_x86() {
  return access(NORMJIT_BOCHS, X_OK) == 0 && access(NORMJIT_X86_RUNNER, R_OK) == 0;
}

bool Emulator::has_arm() {
  return access(NORMJIT_QEMU_AARCH64, X_OK) == 0 && access(NORMJIT_AARCH64_RUNNER, R_OK) == 0;
}

std::shared_ptr<void> Emulator::allocate(size_t bytes) {
  void* memory = reinterpret_cast<void*>(kAddress + used_);
  used_ += round_up(static_cast<int64_t>(bytes), kPage);
  REQUIRE(used_ <= kSize);
  return {memory, [](void* /*memory*/) {}};
}

void Emulator::upload(void* device, const void* host, size_t bytes) {
  std::memcpy(device, host, bytes);
}

void Emulator::download(void* host, const void* device, size_t bytes) {
  std::memcpy(host, device, bytes);
}

int64_t Emulator::place(const void* data, size_t bytes) {
  void* copy = allocate(bytes).get();
  upload(copy, data, bytes);
  return reinterpret_cast<intptr_t>(copy);
}

void Emulator::add_call(const Call& call) {
  REQUIRE(calls_ < kMostCalls);
  reinterpret_cast<Call*>(kAddress + sizeof(int64_t))[calls_++] = call;
}

void Emulator::add_launch(const Op& op, const Artifact& artifact, const normjit_launch_args& args,
                          bool is_large) {
  constexpr double kMoreThanAnyCache = 1e12;
  KernelParameters parameters;
  std::ranges::copy(epsilons_of(steps_of(op)), parameters.eps.begin());
  const cpu::Pass pass(artifact);
  cpu::KernelArguments prepared{};
  pass.prepare(args, parameters, is_large ? kMoreThanAnyCache : 0, prepared);
  if (prepared.row_of_nans != nullptr) {
    prepared.row_of_nans =
        reinterpret_cast<void*>(place(prepared.row_of_nans, kMaxRopeHidden * sizeof(double)));
  }
  const int64_t arguments = place(&prepared, sizeof prepared);
  const std::string& binary = section(artifact.sections, "binary");
  const int64_t image = place(binary.data(), binary.size());

  const int64_t rows = args.outer * args.inner;
  const auto partial_bytes = static_cast<size_t>(rows > 1 ? artifact.rule(cpu::kPartialBytes) : 0);
  const int64_t partial =
      partial_bytes > 0 ? reinterpret_cast<intptr_t>(allocate(partial_bytes).get()) : 0;
  const int64_t slices = setting_or(artifact.launch_rules, cpu::kSlices, 0);
  add_call({image + artifact.rule(cpu::kRowsEntry), arguments, 0, slices > 0 ? 0 : rows, partial});
  for (int64_t row = 0; slices > 0 && row < rows; ++row) {
    const auto state = reinterpret_cast<intptr_t>(allocate(cpu::kSliceStateBytes).get());
    for (int64_t step = 0; step < artifact.rule(cpu::kSliceSteps); ++step) {
      for (int64_t slice = step % 2 == 0 ? slices : 1; slice-- > 0;) {
        add_call(
            {image + artifact.rule(cpu::kSliceEntry), arguments, row, step, slice, state, partial});
      }
    }
  }
  if (partial != 0) {
    add_call({image + artifact.rule(cpu::kFinishEntry), arguments, 0,
              artifact.rule(cpu::kFinishChunks), partial, 1});
  }
}

void Emulator::run() {
  *reinterpret_cast<int64_t*>(kAddress) = kAddress + used_;
  if (arch_.starts_with("x86")) {
    run_bochs();
    return;
  }
  const std::string command =
      fmt::format("'{}' -cpu {} '{}' <> '{}'", NORMJIT_QEMU_AARCH64,
                  arch_ == "aarch64" ? "cortex-a72" : "max", NORMJIT_AARCH64_RUNNER, path_);
  REQUIRE(std::system(command.c_str()) == 0);  // NOLINT(bugprone-command-processor)
}

void Emulator::run_bochs() {
  const std::string boot_sector = read_file(NORMJIT_X86_RUNNER, kPage);
  REQUIRE(pwrite(file_, boot_sector.data(), boot_sector.size(), 0) == std::ssize(boot_sector));
  const std::string folder = folder_.path();
  std::ofstream(folder + "/settings") << kBochsSettings;
  // Debian's build starts in its debugger, and stops there again at a fault.
  std::ofstream(folder + "/commands") << "continue\nquit\n";
  const std::string command = fmt::format(
      "cd '{}' && TERM=dumb timeout 300 '{}' -q -f settings -rc commands </dev/null >output 2>&1; "
      "grep -q 'shutdown requested' log || {{ tail output log; exit 1; }}",
      folder, NORMJIT_BOCHS);
  REQUIRE(std::system(command.c_str()) == 0);  // NOLINT(bugprone-command-processor)
}

}  // namespace nj::testing
