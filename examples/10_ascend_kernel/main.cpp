// Compiles kernel.asc with the header that normjit printed, runs it on a 910B, and checks it. This
// program uses CANN alone: nothing of normjit's is linked.
//
//     example_10_ascend_kernel kernel.asc norm.h
#include <acl/acl.h>
#include <acl/acl_rt_compile.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <iterator>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

constexpr int64_t kRows = 100;
constexpr int64_t kWidth = 128;
constexpr uint32_t kCores = 4;

void check(aclError status, const char* call) {
  if (status != ACL_SUCCESS) {
    const char* message = aclGetRecentErrMsg();
    throw std::runtime_error(std::string(call) + " failed with error " + std::to_string(status) +
                             ": " + (message != nullptr ? message : ""));
  }
}

std::string read_file(const std::string& path) {
  std::ifstream file(path);
  if (!file) {
    throw std::runtime_error("cannot read " + path);
  }
  return {std::istreambuf_iterator<char>(file), {}};
}

std::string compile(const std::string& source, const std::string& header) {
  const char* header_text = header.c_str();
  const char* header_name = "norm.h";
  aclrtcProg program = nullptr;
  check(aclrtcCreateProg(&program, source.c_str(), "kernel.asc", 1, &header_text, &header_name),
        "aclrtcCreateProg");
  std::vector<const char*> options = {"--npu-arch=dav-2201", "-O3"};
  size_t size = 0;
  if (aclrtcCompileProg(program, static_cast<int>(options.size()), options.data()) != ACL_SUCCESS) {
    check(aclrtcGetCompileLogSize(program, &size), "aclrtcGetCompileLogSize");
    std::string log(size, '\0');
    check(aclrtcGetCompileLog(program, log.data()), "aclrtcGetCompileLog");
    throw std::runtime_error(log);
  }
  check(aclrtcGetBinDataSize(program, &size), "aclrtcGetBinDataSize");
  std::string binary(size, '\0');
  check(aclrtcGetBinData(program, binary.data()), "aclrtcGetBinData");
  check(aclrtcDestroyProg(&program), "aclrtcDestroyProg");
  return binary;
}

aclrtFuncHandle load(const std::string& binary) {
  aclrtBinaryLoadOption option = {ACL_RT_BINARY_LOAD_OPT_MAGIC, {}};
  option.value.magic = ACL_RT_BINARY_MAGIC_ELF_VECTOR_CORE;
  const aclrtBinaryLoadOptions options = {&option, 1};
  aclrtBinHandle module = nullptr;
  check(aclrtBinaryLoadFromData(binary.data(), binary.size(), &options, &module),
        "aclrtBinaryLoadFromData");
  aclrtFuncHandle function = nullptr;
  check(aclrtBinaryGetFunction(module, "relu_norm", &function), "aclrtBinaryGetFunction");
  return function;
}

void* upload(const std::vector<float>& values) {
  const size_t bytes = values.size() * sizeof(float);
  void* memory = nullptr;
  check(aclrtMalloc(&memory, bytes, ACL_MEM_MALLOC_HUGE_FIRST), "aclrtMalloc");
  check(aclrtMemcpy(memory, bytes, values.data(), bytes, ACL_MEMCPY_HOST_TO_DEVICE), "aclrtMemcpy");
  return memory;
}

std::vector<float> run(aclrtFuncHandle kernel, const std::vector<float>& x,
                       const std::vector<float>& weight) {
  std::vector<float> y(x.size());
  struct {
    void* x;
    void* weight;
    void* y;
    int64_t rows;
  } arguments = {upload(x), upload(weight), upload(y), kRows};
  check(aclrtLaunchKernelWithHostArgs(kernel, kCores, nullptr, nullptr, &arguments,
                                      sizeof arguments, nullptr, 0),
        "aclrtLaunchKernelWithHostArgs");
  check(aclrtSynchronizeStream(nullptr), "aclrtSynchronizeStream");
  const size_t bytes = y.size() * sizeof(float);
  check(aclrtMemcpy(y.data(), bytes, arguments.y, bytes, ACL_MEMCPY_DEVICE_TO_HOST), "aclrtMemcpy");
  return y;
}

bool is_right(const std::vector<float>& x, const std::vector<float>& weight,
              const std::vector<float>& y) {
  for (size_t first = 0; first < x.size(); first += kWidth) {
    const auto relu = [&](size_t column) { return std::max<double>(x[first + column], 0); };
    double squares = 0;
    for (size_t column = 0; column < kWidth; ++column) {
      squares += relu(column) * relu(column);
    }
    const double rstd = 1 / std::sqrt((squares / kWidth) + 1e-6);
    for (size_t column = 0; column < kWidth; ++column) {
      const double error = y[first + column] - (relu(column) * rstd * weight[column]);
      if (std::isnan(error) || std::abs(error) > 1e-5) {
        return false;
      }
    }
  }
  return true;
}

std::vector<float> waves(size_t count) {
  std::vector<float> values(count);
  for (size_t index = 0; index < count; ++index) {
    values[index] = std::sin(static_cast<float>(index));
  }
  return values;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) {
    throw std::runtime_error("give the paths of kernel.asc and norm.h");
  }
  const std::string binary = compile(read_file(argv[1]), read_file(argv[2]));
  check(aclInit(nullptr), "aclInit");
  check(aclrtSetDevice(0), "aclrtSetDevice");
  const std::vector<float> x = waves(kRows * kWidth);
  const std::vector<float> weight = waves(kWidth);
  const bool right = is_right(x, weight, run(load(binary), x, weight));
  std::puts(right ? "relu_norm agrees with float64" : "relu_norm is wrong");
  return right ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
