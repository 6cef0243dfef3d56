// What ptxas makes of the kernels. No device is involved.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include <array>
#include <cstdlib>
#include <fstream>

#include "compiler/ops/lower.h"
#include "compiler/targets/backend.h"
#include "compiler/toolchains/nvrtc/toolchain.h"
#include "runtime/core/cuda_abi.h"
#include "runtime/core/file.h"
#include "runtime/core/text.h"
#include "tests/cuda/support.h"
#include "tests/support/contains.h"
#include "tests/support/recipes.h"
#include "tests/support/temp_folder.h"

namespace nj::testing {
namespace {

// Those of the norms in 57 public models.
constexpr std::array kModelWidths = {32,   64,   128,  256,  512,  768,  896,  1024, 1152,
                                     1280, 1408, 1472, 1536, 2048, 2560, 2880, 3072, 3584,
                                     4096, 5120, 5376, 6144, 7168, 8192, 12288};
constexpr std::array kArchs = {"sm_80", "sm_90", "sm_120"};
constexpr std::array kOps = {
    R"("norm": "rms", "dtype": "bf16", "residual": true, "rounding": "before_weight")",
    R"("norm": "layer", "dtype": "f16", "bias": true)",
    R"("norm": "rms", "dtype": "f32", "weight_offset": 1)",
};

const Backend& backend() {
  return backend_for(Family::cuda);
}

Job job_for(const Op& op, std::string_view arch, std::string_view toolchain) {
  const std::vector<ops::Pass> passes = ops::lower(op);
  Job job{.program = passes.back().program,
          .arch = std::string(arch),
          .toolchain = std::string(toolchain),
          .schedule = {}};
  for (size_t part = 0; part + 1 < op.parts.size(); ++part) {
    job.earlier_parts.push_back(passes[part].program);
  }
  return job;
}

// That of a job's code, which may be for one compute capability alone.
std::string arch_in(const std::string& ptx) {
  const size_t begin = ptx.find("sm_", ptx.find("\n.target"));
  return ptx.substr(begin, ptx.find_first_of(",\n", begin) - begin);
}

// `report` is what `ptxas -v` prints.
void expect_no_local_memory(const std::string& report) {
  INFO(report);
  int kernels = 0;
  for (const std::string& line : split(report, '\n')) {
    if (contains(line, "stack frame")) {
      CHECK(line.ends_with(" 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads"));
      ++kernels;
    }
  }
  CHECK(kernels >= 2);
}

void expect_only_wide_accesses(const std::string& ptx) {
  const size_t begin = ptx.find(fmt::format(".entry {}(", cuda::kRowsEntry));
  const std::string kernel = ptx.substr(begin, ptx.find(".entry", begin + 1) - begin);
  for (const std::string_view access : {"ld.global", "st.global"}) {
    CHECK(contains(kernel, access));
    for (size_t at = kernel.find(access); at != std::string::npos;
         at = kernel.find(access, at + 1)) {
      CHECK(kernel.substr(at, access.size() + 7) == fmt::format("{}.v4.b32", access));
    }
  }
}

std::string assemble(const std::string& ptx, std::string_view arch) {
  const TempFolder folder;
  std::ofstream(folder.path() + "/kernel.ptx") << ptx;
  const std::string command = fmt::format("cd '{}' && '{}' -v -arch={} kernel.ptx 2>report",
                                          folder.path(), NORMJIT_PTXAS, arch);
  // NOLINTNEXTLINE(bugprone-command-processor): the command is the test's own.
  const int status = std::system(command.c_str());
  std::string report = read_file(folder.path() + "/report");
  CHECK_MESSAGE(status == 0, report);
  return report;
}

// Each width meets each op, and each architecture.
void for_model_widths(const std::function<void(const Op&, const char*)>& check) {
  for (size_t width = 0; width < kModelWidths.size(); ++width) {
    for (size_t arch = 0; arch < kArchs.size(); ++arch) {
      const Op op = make_op(kModelWidths[width], kOps[(width + arch) % kOps.size()]);
      INFO(std::string(kArchs[arch]), " ", to_json(op).dump());
      check(op, kArchs[arch]);
    }
  }
}

// The most that a model asks of the registers.
std::vector<Op> widest_backward_ops() {
  return {make_op(kModelWidths.back(), R"("norm": "layer", "dtype": "bf16", "bias": true,
                  "residual": true, "backward": ["x", "weight", "bias"])"),
          make_op(kModelWidths.back(), R"("norm": "layer", "dtype": "bf16", "bias": true,
                  "backward": ["x", "weight", "bias"])"),
          make_op(kModelWidths.back(), R"("norm": "rms", "dtype": "bf16", "residual": true,
                  "backward": ["x", "weight"])")};
}

std::vector<Op> chains_of_models() {
  std::vector<Op> ops;
  for (const char* members : {kSandwich, kModulation, kThreeLiveValues}) {
    for (const int64_t width : {2304, 3072, 5120}) {
      ops.push_back(make_op(width, members));
    }
  }
  return ops;
}

constexpr bool kCanAssemble = NORMJIT_HAS_MLIR != 0 && !std::string_view(NORMJIT_PTXAS).empty();

}  // namespace

TEST_SUITE_BEGIN("resources");

TEST_CASE("NVRTC's kernels for models have 16-byte accesses and no local memory") {
  const auto compile = [](const Op& op, const char* arch) {
    return nvrtc::compile(backend().source(job_for(op, arch, "nvrtc")), arch);
  };
  for_model_widths([&](const Op& op, const char* arch) {
    const nvrtc::Output output = compile(op, arch);
    expect_no_local_memory(output.log);
    expect_only_wide_accesses(output.ptx);
  });
  for (const char* arch : kArchs) {
    for (const Op& op : widest_backward_ops()) {
      expect_no_local_memory(compile(op, arch).log);
    }
  }
}

TEST_CASE("MLIR's kernels for models have 16-byte accesses and no local memory" *
          doctest::skip(!kCanAssemble)) {
  for_model_widths([](const Op& op, const char* arch) {
    const std::string ptx = backend().assembly(job_for(op, arch, "mlir"));
    expect_no_local_memory(assemble(ptx, arch));
    expect_only_wide_accesses(ptx);
  });
  for (const char* arch : kArchs) {
    for (const Op& op : widest_backward_ops()) {
      expect_no_local_memory(assemble(backend().assembly(job_for(op, arch, "mlir")), arch));
    }
  }
}

TEST_CASE("models' chains spill nothing, with either toolchain" * doctest::skip(!kCanAssemble)) {
  for (const Op& op : chains_of_models()) {
    INFO(to_json(op).dump());
    expect_no_local_memory(
        nvrtc::compile(backend().source(job_for(op, "sm_90", "nvrtc")), "sm_90").log);
    expect_no_local_memory(assemble(backend().assembly(job_for(op, "sm_90", "mlir")), "sm_90"));
  }
}

// Each architecture meets each op, and the two toolchains take turns.
TEST_CASE("no quant and no size of head spills" * doctest::skip(!kCanAssemble)) {
  std::vector<Op> ops = {parse_op_text(kLatentParts)};
  for (const char* quant : kQuants) {
    ops.push_back(make_op(
        7168, fmt::format(R"("norm": "rms", "dtype": "bf16", "residual": true, "quant": {{{}}})",
                          quant)));
  }
  for (const int64_t head : {32, 80, 96, 128, 256, 512}) {
    ops.push_back(parse_op_text(fmt::format(kAttentionParts, head)));
  }
  size_t turn = 0;
  for (const Op& op : ops) {
    for (const char* arch : kArchs) {
      INFO(std::string(arch), " ", to_json(op).dump());
      const std::string ptx = backend().assembly(job_for(op, arch, "mlir"));
      expect_no_local_memory(
          ++turn % 2 == 0
              ? assemble(ptx, arch_in(ptx))
              : nvrtc::compile(backend().source(job_for(op, arch, "nvrtc")), arch_in(ptx)).log);
    }
  }
}

TEST_CASE("fp4 has its instruction from sm_100 on, and only it ties a kernel to one GPU") {
  for (const std::string& toolchain : cuda_toolchains()) {
    const auto ptx_of = [&](const char* format, const char* arch) {
      const Op op = make_op(
          128,
          fmt::format(R"("norm": "rms", "dtype": "bf16", "quant": {{"format": "{}"}})", format));
      return backend().assembly(job_for(op, arch, toolchain));
    };
    const std::string fp4 = ptx_of("nvfp4", "sm_100");
    CHECK(contains(fp4, "cvt.rn.satfinite.e2m1x2.f32"));
    CHECK(arch_in(fp4) == "sm_100a");
    CHECK(arch_in(ptx_of("nvfp4", "sm_90")) == "sm_90");
    CHECK(arch_in(ptx_of("mxfp8", "sm_100")) == "sm_100");
  }
}

TEST_CASE("every architecture compiles, and MLIR asks for no newer PTX than it must" *
          doctest::skip(!kCanAssemble)) {
  const Op op = make_op(128, R"("norm": "rms", "dtype": "bf16", "dtypes": {"y": "f16"},
                                "gate": "after", "quant": {"dtype": "f8e4m3", "scale": "row"})");
  const std::map<std::string_view, std::string> first_versions = {
      {"sm_75", "6.5"},  {"sm_80", "7.0"},  {"sm_86", "7.1"},  {"sm_87", "7.4"},
      {"sm_88", "9.0"},  {"sm_89", "8.1"},  {"sm_90", "7.8"},  {"sm_100", "8.6"},
      {"sm_103", "8.8"}, {"sm_110", "9.0"}, {"sm_120", "8.7"}, {"sm_121", "8.8"}};
  for (const std::string_view arch : architectures_of(Family::cuda)) {
    INFO(arch);
    const std::string ptx = backend().assembly(job_for(op, arch, "mlir"));
    CHECK(contains(ptx, ".version " + first_versions.at(arch) + "\n"));
    CHECK_FALSE(contains(ptx, ".extern .func"));
    expect_no_local_memory(assemble(ptx, arch));
    CHECK(section(backend().compile(job_for(op, arch, "nvrtc")).sections, "binary")
              .starts_with("\177ELF"));
  }
}

TEST_CASE("on sm_89, MLIR has fp8's instruction beside PTX for the oldest driver" *
          doctest::skip(!kCanAssemble)) {
  const Op op = make_op(128, R"("dtype": "bf16", "steps": [{"quant": {"format": "mxfp8"}}])");
  const Sections sections = backend().compile(job_for(op, "sm_89", "mlir")).sections;
  CHECK(contains(section(sections, cuda::kNewerPtxSection), "e4m3x2"));
  CHECK(contains(section(sections, "binary"), ".version 7.8"));
  expect_no_local_memory(assemble(section(sections, "binary"), "sm_89"));
}

// ptxas may fuse an addition and a multiplication unless one of them names its rounding, and it
// fuses the paired forms of sm_100 and later even then.
TEST_CASE("no product and sum can be contracted behind the program's back") {
  for (const std::string& toolchain : cuda_toolchains()) {
    for (const char* members :
         {R"("norm": "layer", "dtype": "f32", "x_scale": 0.3, "residual": true)",
          R"("norm": "layer", "dtype": "f64", "backward": ["x", "weight"])"}) {
      const std::string ptx =
          backend().assembly(job_for(make_op(2560, members), "sm_100", toolchain));
      CHECK(contains(ptx, "add.rn.f"));
      for (const char* loose : {"add.f", "sub.f", "mul.f", "f32x2"}) {
        CHECK_FALSE(contains(ptx, loose));
      }
    }
  }
}

TEST_SUITE_END();

}  // namespace nj::testing
