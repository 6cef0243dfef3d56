#include "tests/support/ascend/doubles/host_compiler.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <string_view>
#include <vector>

#include "compiler/toolchains/cann/process.h"

namespace npu {
namespace {

constexpr std::string_view kKernelPrefix = R"(extern "C" __global__ )";
constexpr std::string_view kVectorQualifier = "__vector__ ";
constexpr std::string_view kResultType = " void ";

/// What stands in for the metadata of a device binary: the chip, and a way into each kernel.
std::string exports_of(const std::string& source, Chip chip) {
  std::string text = fmt::format(R"(
#pragma GCC visibility push(default)
extern "C" const int npu_chip = {};
)",
                                 static_cast<int>(chip));
  for (size_t at = source.find(kKernelPrefix); at != std::string::npos;
       at = source.find(kKernelPrefix, at)) {
    at += kKernelPrefix.size();
    const bool is_vector_only = std::string_view(source).substr(at).starts_with(kVectorQualifier);
    at = source.find(kResultType, at) + kResultType.size();
    text += fmt::format(R"(
extern "C" void npu_entry_{0}(npu::Machine* core, const unsigned char* data, npu::Int size) {{
  {1}
  npu::enter({0}, core, data, size);
}}
)",
                        source.substr(at, source.find('(', at) - at),
                        is_vector_only ? "core->declare(npu::KernelType::vector_only);" : "");
  }
  return text;
}

/// The device compiler refuses double, and scalar casts between unsigned integers and floats. C++
/// cannot forbid them, so this looks for their instructions, and refuses signed casts as well.
bool has_scalar_conversion(std::string_view assembly) {
  constexpr std::array kMnemonics{"\tcvt",  "\tvcvt",  "\tfild", "\tfist",
                                  "\tfcvt", "\tucvtf", "\tscvtf"};
  return std::ranges::any_of(kMnemonics, [&](const char* mnemonic) {
    return assembly.find(mnemonic) != std::string_view::npos;
  });
}

BuildResult run_compiler(const char* file_name, const std::string& input,
                         std::vector<std::string> options, const Headers& headers = {}) {
  const nj::cann::WorkFolder folder;
  for (const auto& [name, text] : headers) {
    folder.write(name, text);
  }
  options.insert(options.begin(),
                 {NPU_HOST_COMPILER, folder.write(file_name, input), "-o", folder.path("output")});
  const nj::cann::ProcessResult result = folder.run(options);
  return {result.succeeded, result.succeeded ? folder.read("output") : result.log};
}

}  // namespace

BuildResult compile_for_model(const std::string& source, Chip chip, const Headers& headers) {
  BuildResult result = run_compiler(
      "kernel.cpp", source + exports_of(source, chip),
      {"-S", "-std=c++17", "-O0", "-fPIC", "-fvisibility=hidden", "-fno-exceptions", "-fno-rtti",
       "-funwind-tables", "-ffp-contract=off", "-nostdinc", "-Wall", "-Wextra", "-Wshadow",
       "-Wno-unused", "-Wno-unused-parameter", "-Werror", "-I", NPU_INCLUDE_FOLDER},
      headers);
  if (result.succeeded && has_scalar_conversion(result.output)) {
    return {false, "error: a scalar cast to or from a floating type is not allowed on the device"};
  }
  return result;
}

BuildResult link_for_model(const std::string& object) {
  return run_compiler("kernel.s", object, {"-shared", "-nostdlib", "-s"});
}

}  // namespace npu
