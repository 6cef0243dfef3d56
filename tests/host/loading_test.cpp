// host/no-exec-memory: sound kernels in a process that restricts itself. Each case has a child.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <array>
#include <cerrno>

#include "tests/cache/support.h"

namespace nj::testing {
namespace {

// Of Linux 6.3 and later.
constexpr int kSetMdwe = 65;
constexpr int kGetMdwe = 66;
constexpr unsigned long kRefuseExecGain = 1;

// Makes mmap() or mprotect() fail with `error` when it asks for executable memory.
void refuse_execution(uint32_t call, uint32_t error) {
  auto rules = std::to_array<sock_filter>({
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[2])),
      BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, PROT_EXEC, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  });
  const sock_fprog program{.len = rules.size(), .filter = rules.data()};
  expect(prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) == 0 &&
             prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0,
         "the process can restrict itself");
}

struct StoredKernels {
  TempFolder bundle;
  TempFolder cache;

  StoredKernels() {
    make_bundle(bundle.path(), {small_op()}, {"cpu"});
    serve(make_context({{"cache_dir", cache.path()}}));
  }

  void expect_served() const {
    expect(serve(make_context({{"bundle_path", bundle.path()}})) == "bundle", "the bundle serves");
    expect(serve(make_context({{"cache_dir", cache.path()}})) == "cache", "the cache serves");
    expect(serve(make_context()) == "compiled", "a new kernel runs");
  }

  void expect_refused(normjit_status status, std::string_view cause) const {
    for (const auto& [option, folder] :
         {std::pair("bundle_path", bundle.path()), std::pair("cache_dir", cache.path())}) {
      for (const bool no_compile : {false, true}) {
        const normjit::Context context =
            make_context({{option, folder}, {"no_compile", no_compile}});
        const normjit::Error error = error_of([&] { serve(context); });
        const std::string message = error.what();
        expect(error.status() == status && message.find(cause) != std::string::npos &&
                   message.find("precompile") == std::string::npos,
               "the error names the cause: " + message);
        expect(context.counters().misses == 0, "the kernel is not compiled again");
      }
    }
  }
};

TEST_CASE_FIXTURE(StoredKernels, "kernels load under PR_SET_MDWE" *
                                     doctest::skip(prctl(kGetMdwe, 0L, 0L, 0L, 0L) < 0)) {
  Child child([&] {
    expect(prctl(kSetMdwe, kRefuseExecGain, 0L, 0L, 0L) == 0, "the process can restrict itself");
    expect_served();
  });
  CHECK(child.wait() == 0);
}

TEST_CASE_FIXTURE(StoredKernels, "kernels load under a filter that refuses mprotect()") {
  Child child([&] {
    refuse_execution(SYS_mprotect, EPERM);
    expect_served();
  });
  CHECK(child.wait() == 0);
}

TEST_CASE_FIXTURE(StoredKernels, "a process that may map no code is told so") {
  Child child([&] {
    refuse_execution(SYS_mprotect, EPERM);
    refuse_execution(SYS_mmap, EPERM);
    expect_refused(NORMJIT_UNAVAILABLE, "may not make memory executable");
  });
  CHECK(child.wait() == 0);
}

TEST_CASE_FIXTURE(StoredKernels, "so is one that has run out of mappings") {
  Child child([&] {
    refuse_execution(SYS_mprotect, ENOMEM);
    expect_refused(NORMJIT_OUT_OF_MEMORY, "cannot map a kernel");
  });
  CHECK(child.wait() == 0);
}

TEST_CASE("a bundled kernel that the device refuses is not reported missing") {
  const std::string foreign =
      small_request().target.arch == "aarch64" ? "cpu:x86-64" : "cpu:aarch64";
  const TempFolder bundle;
  make_bundle(bundle.path(), {small_op()}, {foreign});
  const normjit::Context context =
      make_context({{"bundle_path", bundle.path()}, {"no_compile", true}});
  const normjit::Error error = error_of([&] { serve(context, 8, foreign); });
  CHECK(error.status() == NORMJIT_UNAVAILABLE);
  CHECK(contains(error.what(), "cannot run code for " + foreign));
  CHECK(std::string(error.what()).find("precompile") == std::string::npos);
}

}  // namespace
}  // namespace nj::testing
