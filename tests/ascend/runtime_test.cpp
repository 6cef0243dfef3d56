// What the Ascend target refuses, and how its launcher treats devices, threads and streams.
#include <doctest/doctest.h>

#include <cstdlib>
#include <filesystem>
#include <thread>

#include "compiler/toolchains/cann/toolchain.h"
#include "runtime/cache/compiler_client.h"
#include "runtime/core/error.h"
#include "runtime/devices/ascend/acl.h"
#include "runtime/devices/device.h"
#include "tests/ascend/rig.h"
#include "tests/support/ascend/doubles/controls.h"
#include "tests/support/temp_folder.h"

namespace nj::testing {
namespace {

const std::string kOp = R"({"norm": "rms", "hidden": 128, "dtype": "f16"})";

std::string refusal(const std::string& keys, const std::string& chip,
                    const Settings& schedule = {}) {
  return failure_of([&] { source_of(R"({"norm": "rms", )" + keys + "}", chip, schedule); });
}

TEST_CASE("what a chip cannot compute is refused by name") {
  for (const std::string& chip : kChips) {
    check_mentions(refusal(R"("hidden": 64, "dtype": "f64")", chip), "no f64");
    check_mentions(refusal(R"("hidden": 64, "dtype": "c64")", chip), "no complex c64");
    check_mentions(
        refusal(R"("hidden": 64, "dtype": "f16", "quant": {"dtype": "f8e4m3", "scale": "row"})",
                chip),
        "no fp8 f8e4m3");
  }
  check_mentions(refusal(R"("hidden": 64, "dtype": "f32", "backward": ["weight"])", "310p"),
                 "only 910B has sums over rows, such as dweight");
  const std::string rope =
      R"({"hidden": 64, "dtype": "f32", "steps": [{"rope": "neox"}, {"store": "y"}]})";
  check_mentions(failure_of([&] { source_of(rope, "310p"); }),
                 "tables and caches, such as cos_sin");
  check_mentions(refusal(R"("hidden": 64, "dtype": "bf16")", "310p"), "310P has no bf16");
  check_mentions(refusal(R"("hidden": 111, "dtype": "f16")", "310p"), "a row of x has 222");
  check_mentions(refusal(R"("hidden": 8, "dtype": "f32", "dtypes": {"weight": "f16"})", "310p"),
                 "a row of weight has 16");
}

TEST_CASE("a budget that cannot be met says what would do") {
  const std::string keys = R"("hidden": 4096, "dtype": "f16")";
  check_mentions(refusal(keys, "910b", {{"buffer_bytes", 200000}}), "910B has 188160");
  const std::string message = refusal(keys, "910b", {{"buffer_bytes", 0}});
  const int64_t least = std::stoll(message.substr(message.rfind(' ')));
  CHECK(refusal(keys, "910b", {{"buffer_bytes", least}}) == "");
  check_mentions(refusal(keys, "910b", {{"buffer_bytes", least - 1}}), "needs at least");
}

TEST_CASE("the chip is told from its exact name") {
  const auto arch_of = [](const char* soc) {
    setenv(kModelSocVariable, soc, 1);
    return device_for(Family::ascend).current_arch();
  };
  CHECK(arch_of("Ascend910B4-1") == "910b");
  CHECK(arch_of("Ascend910_9392") == "910b");
  CHECK(arch_of("Ascend310P1") == "310p");
  for (const char* soc : {"Ascend910B", "Ascend910A", "Ascend310B1"}) {
    check_mentions(failure_of([&] { arch_of(soc); }), std::string("this device is ") + soc + ";");
  }
  plug_in("310p");
  CHECK(device_for(Family::ascend).describe() == "Ascend310P3 (310p), 8 cores");
  const normjit::Context context;  // The default one may hold this kernel from the other chip.
  check_mentions(
      failure_of([&] { normjit::Kernel(kOp, {.target = "ascend:910b", .context = &context}); }),
      "cannot run code for ascend:910b");
}

TEST_CASE("a second context loads from the cache, with compilation off") {
  for (const std::string& chip : kChips) {
    const TempFolder cache;
    Rig rig({.chip = chip, .op = kOp, .rows = 3});
    const std::string options = R"({"cache_dir": ")" + cache.path() + '"';
    const normjit::Context cold(options + "}");
    const normjit::Kernel compiled(kOp, {.target = "ascend", .context = &cold});
    check_mentions(std::string(compiled.describe()), R"("origin":"compiled")");

    const normjit::Context warm(options + R"(, "no_compile": true})");
    rig.kernel = normjit::Kernel(kOp, {.target = "ascend", .context = &warm});
    check_mentions(std::string(rig.kernel.describe()), R"("origin":"cache")");
    rig.run();
  }
}

TEST_CASE("one bundle serves both chips, with compilation off") {
  const TempFolder cache;
  const TempFolder bundle;
  const Json job = Json::Object{{"inputs", Json::Array{Json::parse(kOp, "the op")}},
                                {"targets", Json::Array{"ascend:910b", "ascend:310p"}},
                                {"output", bundle.path()}};
  normjit::Context().precompile(job.dump());

  const Json options = Json::Object{
      {"cache_dir", cache.path()}, {"bundle_path", bundle.path()}, {"no_compile", true}};
  const normjit::Context context(options.dump());
  for (const std::string& chip : kChips) {
    Rig rig({.chip = chip, .op = kOp, .rows = 3});
    rig.kernel = normjit::Kernel(kOp, {.target = "ascend", .context = &context});
    check_mentions(std::string(rig.kernel.describe()), R"("origin":"bundle")");
    rig.run();
  }
}

TEST_CASE("a launch goes on the caller's stream, and does not wait for it") {
  Rig rig({.op = kOp});
  rig.kernel.launch(rig.launch.args());
  CHECK(rig.traffic(Operand::y).written == 0);
  rig.launch.read_outputs();  // Waits for that stream only.
  CHECK(rig.traffic(Operand::y).written == 256);
}

TEST_CASE("a launch keeps to the core limits of its stream and of its thread") {
  for (const std::string& chip : kChips) {
    Rig rig({.chip = chip, .op = kOp, .rows = 60});
    rig.allow_cores(5);
    rig.run();
    CHECK(cores_used() == 5);

    const Rig other({.chip = chip, .op = kOp});
    other.allow_cores(3);
    const auto on_other = [&](const char* function) {
      ascend::AclCall<void*>(ascend::acl().library, function)(other.session->stream());
    };
    on_other("aclrtUseStreamResInCurrentThread");
    rig.run();
    on_other("aclrtUnuseStreamResInCurrentThread");
    CHECK(cores_used() == 3);
  }
}

TEST_CASE("a kernel runs on each device that it was created on") {
  const std::string op = R"({"norm": "l2", "hidden": 64, "dtype": "f32"})";
  Rig first({.op = op});
  const auto launch_first = [&] { first.kernel.launch(first.launch.args()); };
  std::thread([&] {
    check_mentions(failure_of(launch_first), "call aclrtSetDevice");
    ascend::acl().set_device(1);
    check_mentions(failure_of(launch_first), "not loaded on this thread's Ascend device");
    CHECK(failure_of([&] { Rig({.op = op}).run(); }) == "");
  }).join();
  first.run();
}

TEST_CASE("bisheng is started with no shell between") {
  const TempFolder folder;
  const std::string root = folder.path() + "/a b; $(c) 'd'";
  std::filesystem::create_directory_symlink(std::getenv("ASCEND_HOME_PATH"), root);
  const std::string usual = std::getenv("ASCEND_HOME_PATH");
  setenv("ASCEND_HOME_PATH", root.c_str(), 1);
  CHECK(failure_of([] { cann::compile_for_310p(source_of(kOp, "310p")); }) == "");
  setenv("ASCEND_HOME_PATH", usual.c_str(), 1);
}

TEST_CASE("the toolchain describes itself") {
  check_mentions(describe_toolchain(Family::ascend, "cann"),
                 "aclrtc for 910B and bisheng for 310P");
}

// Runs by itself, with ASCEND_HOME_PATH at a folder that holds no CANN.
TEST_CASE("without CANN, source is emitted and the rest says what is missing" *
          doctest::test_suite("no-cann")) {
  const auto missing = [](const std::function<void()>& action) -> std::string {
    try {
      action();
    } catch (const Error& error) {
      CHECK(error.status() == NORMJIT_UNAVAILABLE);
      return error.what();
    }
    return "";
  };
  const auto compile_for = [](const char* target) {
    return [target] { compile({.op = parse_op_text(kOp), .target = parse_target(target)}); };
  };
  check_mentions(source_of(kOp, "910b"), "__global__ __vector__ void");
  check_mentions(missing(compile_for("ascend:910b")), "needs libacl_rtc.so");
  check_mentions(missing(compile_for("ascend:310p")), "needs bisheng");
  check_mentions(missing([] { device_for(Family::ascend).describe(); }), "needs libascendcl.so");
  check_mentions(missing([] { resolve({.family = Family::ascend}); }), "name a chip: ascend:910b");
  check_mentions(missing([] { describe_toolchain(Family::ascend, "cann"); }), "ASCEND_HOME_PATH");
}

}  // namespace
}  // namespace nj::testing
