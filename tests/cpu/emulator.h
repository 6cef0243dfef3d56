// Runs CPU kernels for a processor that may not be at hand: x86-64 under Bochs, and Arm under QEMU.
//
// Its memory is a file that both sides map at one address, so pointers mean the same in both. That
// starts with the address of its end, then has the calls: each a function and six arguments.
#pragma once

#include <array>
#include <string>

#include "runtime/core/artifact.h"
#include "tests/support/temp_folder.h"
#include "tools/harness/session.h"

namespace nj::testing {

class Emulator final : public Session {
 public:
  // `arch` is a CPU architecture. The emulated processor has none of a later one's instructions,
  // except that x86-64 always has AVX-512. Only one emulator may exist at a time.
  explicit Emulator(std::string arch);
  ~Emulator() override;

  static bool has_x86();
  static bool has_arm();

  std::shared_ptr<void> allocate(size_t bytes) override;
  void upload(void* device, const void* host, size_t bytes) override;
  void download(void* host, const void* device, size_t bytes) override;
  void* stream() override { return nullptr; }
  double time(const std::function<void()>& /*work*/) override { return 0; }

  // Notes the calls of a launch of a kernel with one pass, whose rows form one partition. A launch
  // that `is_large` prefetches and streams. Very wide rows go slice by slice, the last one first.
  void add_launch(const Op& op, const Artifact& artifact, const normjit_launch_args& args,
                  bool is_large);

  // Makes all the calls.
  void run();

 private:
  using Call = std::array<int64_t, 7>;

  int64_t place(const void* data, size_t bytes);
  void add_call(const Call& call);
  void run_bochs();

  std::string arch_;
  TempFolder folder_;
  std::string path_;
  int file_;
  int64_t used_;
  size_t calls_ = 0;
};

}  // namespace nj::testing
