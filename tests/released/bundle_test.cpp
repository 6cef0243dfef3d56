// Launches the kernels of a bundle that commit f6472b5 made, on the target under test. If this
// fails, mend the runtime: that bundle stands for those that users have shipped, and is never made
// again.
#include <doctest/doctest.h>

#include <algorithm>
#include <filesystem>

#include "compiler/toolchains/cann/toolchain.h"
#include "runtime/cache/artifact_files.h"
#include "runtime/core/file.h"
#include "runtime/core/numeric.h"
#include "runtime/devices/device.h"
#include "tests/support/target.h"
#include "tests/support/temp_folder.h"

namespace nj::testing {
namespace {

constexpr int64_t kFewRows = 150;
// The CPU's launcher takes no cache to be larger than 32 MiB, and streams from two thirds of that.
constexpr int64_t kStreamedBytes = int64_t{22} << 20;

std::vector<Artifact> released_artifacts() {
  std::vector<Artifact> artifacts;
  for (const auto& file : std::filesystem::directory_iterator(NORMJIT_FIXTURES "/f6472b5")) {
    artifacts.push_back(parse_artifact(read_file(file.path())));
    CHECK(bundle_file_name(artifacts.back().request) == file.path().filename());
  }
  return artifacts;
}

std::vector<Artifact> runnable_artifacts() {
  const std::vector<std::string> archs =
      device_for(target().family).compatible_archs(target().arch);
  std::vector<Artifact> artifacts = released_artifacts();
  std::erase_if(artifacts, [&](const Artifact& artifact) {
    return std::ranges::count(archs, artifact.request.target.arch) == 0;
  });
  REQUIRE(artifacts.size() >= 2);
  return artifacts;
}

// Through a bundle of its own, with compilation off.
normjit::Kernel load(Artifact artifact, const Op& op) {
  const Request& request = artifact.request;
  if (request.target.family == Family::ascend) {
    // The model runs only what today's double has compiled. The source fixes the arguments.
    const auto compile =
        request.target.arch == "310p" ? cann::compile_for_310p : cann::compile_for_910b;
    artifact.sections["binary"] = compile(artifact.sections.at("source"));
  }
  const TempFolder folder;
  Folder::create(folder.path(), Folder::Kind::bundle)
      .publish(bundle_file_name(request), serialize(artifact));
  const Json options =
      Json::Object{{"cache_dir", ""}, {"bundle_path", folder.path()}, {"no_compile", true}};
  const normjit::Context context(options.dump());
  return normjit::Kernel(to_json(op).dump(),
                         {.target = request.target.name(), .context = &context});
}

// With every operand that has a row of elements at least `bytes` past a cache line.
Placement shifted_by(int64_t bytes, const Artifact& artifact) {
  Placement placement;
  for (const OperandSpec& spec : artifact.operands) {
    if (spec.layout == Layout::element) {
      placement.offsets[spec.slot] = ceil_div(bytes, size_of(spec.dtype));
    }
  }
  return placement;
}

int64_t rows_that_stream(const Artifact& artifact) {
  int64_t row_bytes = 0;
  for (const OperandSpec& spec : artifact.operands) {
    row_bytes += spec.layout == Layout::element ? spec.row_bytes() : 0;
  }
  return ceil_div(kStreamedBytes, row_bytes);
}

// Whether the rows of `many` are those of `few`, over and over.
bool repeats(const Matrix& many, const Matrix& few) {
  for (int64_t row = 0; row < many.rows(); ++row) {
    if (!same_bits(many.row(row), few.row(row))) {
      return false;
    }
  }
  return true;
}

TEST_CASE("every file of the released bundle opens, under the name that it is looked up by") {
  CHECK(released_artifacts().size() == 22);
}

TEST_CASE("the released kernels meet the contract at any alignment, and when they stream") {
  for (const Artifact& artifact : runnable_artifacts()) {
    INFO(to_json(artifact.request).dump());
    Op op = artifact.request.op;
    op.eps = 0.01;
    const normjit::Kernel kernel = load(artifact, op);
    const Data inputs = random_inputs(op, kFewRows);
    const Data few = launch(kernel, kFewRows, inputs);
    expect_contract(op, kFewRows, inputs, few);
    CHECK(same_bits(launch(kernel, kFewRows, inputs, {.inner = 6, .row_gap = 1, .outer_gap = 5}),
                    few));

    const int64_t rows = target().family == Family::cpu ? rows_that_stream(artifact) : kFewRows;
    for (const int64_t shift : {0, 16, 1}) {
      const Data many = launch(kernel, rows, inputs, shifted_by(shift, artifact));
      for (const OperandSpec& spec : artifact.operands) {
        if (spec.is_output && !spec.is_column_sum()) {
          CHECK(repeats(many.at(spec.slot), few.at(spec.slot)));
        }
      }
    }
  }
}

}  // namespace
}  // namespace nj::testing
