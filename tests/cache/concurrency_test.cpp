// Many threads on one context, many processes on one folder, and forks.
#include <unistd.h>

#include <array>
#include <atomic>
#include <future>
#include <latch>
#include <list>
#include <thread>

#include "runtime/cache/disk_cache.h"
#include "runtime/core/file.h"
#include "tests/cache/support.h"

namespace nj::testing {
namespace {

// Calls `body(index)` on `count` threads that start together, and rethrows a failure.
void run_threads(int count, const std::function<void(int)>& body) {
  std::latch start(count);
  std::vector<std::future<void>> threads;
  threads.reserve(static_cast<size_t>(count));
  for (int index = 0; index < count; ++index) {
    threads.push_back(std::async(std::launch::async, [&, index] {
      start.arrive_and_wait();
      body(index);
    }));
  }
  for (std::future<void>& thread : threads) {
    thread.get();
  }
}

// The same on processes. Returns how many succeeded.
int run_processes(int count, const std::function<void(int)>& body) {
  small_artifact();  // Opens the compiler once for all, which also makes the race closer.
  std::array<int, 2> start = {};
  REQUIRE(pipe(start.data()) == 0);
  std::list<Child> children;
  for (int index = 0; index < count; ++index) {
    children.emplace_back([&] {
      close(start[1]);
      char byte = 0;
      expect(read(start[0], &byte, 1) == 0, "the parent gives the start");
      const std::string warnings = stderr_of([&] { body(index); });
      expect(warnings.empty(), "there is no warning, not: " + warnings);
    });
  }
  close(start[0]);
  close(start[1]);
  int succeeded = 0;
  for (Child& child : children) {
    succeeded += child.wait() == 0 ? 1 : 0;
  }
  return succeeded;
}

Json small_ops(int first, int count) {
  Json::Array ops;
  for (int hidden = first; hidden < first + count; ++hidden) {
    ops.push_back(small_op(hidden));
  }
  return ops;
}

// `./dev sanitize` runs this suite under ThreadSanitizer.
TEST_SUITE("threads") {
  TEST_CASE("concurrent requests for one op compile once") {
    const TempFolder folder;
    const normjit::Context context = make_context({{"cache_dir", folder.path()}});
    std::atomic<int> compiled = 0;
    run_threads(16, [&](int index) {
      compiled += serve(context, 8 + (index % 4)) == "compiled" ? 1 : 0;
      context.counters();
    });
    CHECK(compiled == 4);
    CHECK(context.counters().compilations == 4);
    CHECK(context.counters().memory_hits == 12);
    CHECK(files_in(folder.path()).size() == 4);
  }

  TEST_CASE("requests during a warm-up compile nothing twice") {
    const normjit::Context context = make_context();
    const Json job = Json::Object{{"inputs", small_ops(8, 6)}, {"threads", 3}};
    run_threads(8, [&](int index) {
      if (index < 6) {
        serve(context, 8 + index);
      } else {
        context.precompile(job.dump());
      }
    });
    CHECK(context.counters().compilations == 6);
  }

  TEST_CASE("each of many requests for a missing kernel gets the error") {
    const normjit::Context context = make_context({{"no_compile", true}});
    run_threads(8, [&](int) {
      expect(error_of([&] { serve(context); }).status() == NORMJIT_NOT_CACHED, "it is a miss");
    });
    CHECK(context.counters().misses == 8);
  }

  TEST_CASE("kernels are served while the cache is evicted and cleared") {
    const TempFolder folder;
    const int64_t room_for_two = 2 * charged_size(std::ssize(small_artifact()));
    run_threads(4, [&](int index) {
      for (int round = 0; round < 4; ++round) {
        serve(make_context({{"cache_dir", folder.path()}, {"cache_max_size", room_for_two}}),
              8 + ((index + round) % 3));
        if (index == 0) {
          clear_cache(Folder::create(folder.path(), Folder::Kind::cache));
        }
      }
    });
    CHECK(files_in(folder.path()).size() <= 2);
  }

  TEST_CASE("many threads launch one kernel on the default pool, after its context is gone") {
    const normjit::Kernel kernel = [] {
      const normjit::Context context = make_context();
      return normjit::Kernel(small_op(1024).dump(), {.threads = 3, .context = &context});
    }();
    CHECK_NOTHROW(run_threads(4, [&](int) {
      for (int round = 0; round < 4; ++round) {
        check_launch(kernel, 128);
      }
    }));
  }
}

TEST_CASE("cache/race: 32 processes on an empty cache all succeed, and leave one valid entry") {
  const TempFolder home;
  const std::string folder = home.path() + "/not/made/yet";
  CHECK(run_processes(32, [&](int) { serve(make_context({{"cache_dir", folder}})); }) == 32);
  CHECK(files_in(folder).size() == 1);
  CHECK(read_file(cache_path(folder)) == small_artifact());
}

TEST_CASE("processes that precompile into one bundle all succeed") {
  const TempFolder bundle;
  const auto add = [&](int index) {
    make_bundle(bundle.path(), {small_ops(8 + index, 3)}, {"cpu"});
  };
  CHECK(run_processes(4, add) == 4);
  CHECK(files_in(bundle.path()).size() == 6);
}

TEST_CASE("runtime/fork: a child launches on threads after its parent has") {
  const normjit::Context context = make_context();
  const normjit::Kernel kernel(small_op(1024).dump(), {.threads = 4, .context = &context});
  check_launch(kernel, 512);
  Child child([&] {
    check_launch(kernel, 512);
    expect(serve(context, 1024) == "memory" && serve(context, 9) == "compiled", "it still serves");
  });
  CHECK(child.wait() == 0);
  check_launch(kernel, 512);
}

TEST_CASE("runtime/fork: a child gets the kernel that its parent was compiling") {
  const normjit::Context context = make_context();
  std::future<std::string> builder = std::async(std::launch::async, [&] { return serve(context); });
  while (context.counters().misses == 0) {
    std::this_thread::yield();
  }
  CHECK(Child([&] { serve(context); }).wait() == 0);
  CHECK(builder.get() == "compiled");
}

}  // namespace
}  // namespace nj::testing
