// Bundles of earlier releases must keep working. If this fails, mend the runtime: the files in
// fixtures/ stand for those that users have shipped, and are never made again.
#include "runtime/cache/inventory.h"
#include "runtime/core/file.h"
#include "runtime/devices/cpu/executable.h"
#include "runtime/devices/cpu/host.h"
#include "tests/cache/shell.h"

namespace nj::testing {
namespace {

const std::string kFixture = NORMJIT_SOURCE_DIR "/tests/cache/fixtures/v1";

// A copy, because a checkout may have an owner or permissions that a bundle may not.
void copy_fixture(const std::string& path) {
  const Folder bundle = Folder::create(path, Folder::Kind::bundle);
  for (const auto& [name, bytes] : files_in(kFixture + "/bundle")) {
    write_file(bundle.path_of(name), bytes);
  }
}

// `normjit run` holds the results to the numerical contract.
void check_served(const std::string& arguments, const std::string& served_target,
                  int64_t rows = 150) {
  const Shell shell;
  copy_fixture(shell.path("bundle"));
  const Json ops = Json::parse(read_file(kFixture + "/ops.json"), "ops.json");
  for (const Json& op : ops.as_array("ops.json")) {
    const Json result = shell.json(
        fmt::format("NORMJIT_BUNDLE_PATH=bundle NORMJIT_NO_COMPILE=1 CUDA_DOUBLE_DEVICES=86 "
                    "normjit run '{}' --eps 0.01 --rows {} {}",
                    op.dump(), rows, arguments));
    CHECK(result.at("origin") == Json("bundle"));
    CHECK(result.at("target") == Json(served_target));
    CHECK(result.at("passed") == Json(true));
  }
}

TEST_CASE("the bundle of format version 1 is whole, and its CPU kernels can be mapped") {
  const TempFolder folder;
  copy_fixture(folder.path());
  const std::vector<StoredKernel> kernels =
      take_inventory(Folder::create(folder.path(), Folder::Kind::bundle));
  CHECK(kernels.size() == 8);
  for (const StoredKernel& kernel : kernels) {
    REQUIRE(kernel.problem == "");
    const Artifact artifact = parse_artifact(read_file(folder.path() + "/" + kernel.file.name));
    if (artifact.request.target.family == Family::cpu) {
      CHECK_NOTHROW(cpu::load_executable(artifact));
    }
  }
}

TEST_CASE("the bundle of format version 1 runs on this processor" *
          doctest::skip(cpu::host_arch() == "x86-64")) {
  const std::string served = cpu::host_arch() == "aarch64" ? "cpu:aarch64" : "cpu:x86-64-v3";
  check_served("--target cpu", served);
  // Enough for threads, and for stores that bypass a cache of 64 MB.
  check_served("--target cpu", served, 120'000);
}

TEST_CASE("the bundle of format version 1 runs on the CUDA driver double") {
  check_served("--target cuda --toolchain nvrtc", "cuda:sm_80");
  check_served("--target cuda --toolchain mlir", "cuda:sm_80");
}

}  // namespace
}  // namespace nj::testing
