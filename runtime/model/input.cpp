#include "runtime/model/input.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>
#include <memory>

#include "runtime/core/error.h"
#include "runtime/core/file.h"

namespace nj::model {
namespace {

namespace fs = std::filesystem;
using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

// What a model's folder may hold, in the order of preference.
constexpr auto kConfigNames = std::to_array<const char*>(
    {"config.json", "params.json", "transformer/config.json", "adapter_config.json"});
constexpr auto kOpKeys =
    std::to_array<std::string_view>({"op", "norm", "hidden", "steps", "parts"});
constexpr int64_t kMaxShards = 1024;

std::string file_in(const std::string& path) {
  std::error_code ignored;
  if (!fs::is_directory(path, ignored)) {
    return path;
  }
  const auto* found = std::ranges::find_if(
      kConfigNames, [&](const char* name) { return fs::exists(path + "/" + name, ignored); });
  return path + "/" + (found == kConfigNames.end() ? kConfigNames.front() : *found);
}

File open(const std::string& path) {
  File file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) {
    fail(NORMJIT_IO_ERROR, "cannot read {}: {}", path, error_text(errno));
  }
  return file;
}

std::string read_start(std::FILE* file) {
  std::string start(kGgufMagic.size(), '\0');
  start.resize(std::fread(start.data(), 1, start.size(), file));
  return start;
}

void add_header(const std::string& path, std::FILE* file, GgufHeader& header) {
  try {
    read_gguf_header(file, header);
  } catch (const Error& error) {
    fail(error.status(), "{}: {}", path, error.what());
  }
}

std::string shard_suffix(int64_t index, int64_t count) {
  return fmt::format("-{:05}-of-{:05}.gguf", index + 1, count);
}

// A split model has its metadata in the first file, and its tensors in all.
void add_other_shards(const std::string& path, GgufHeader& header) {
  const auto found = header.metadata.find("split.count");
  const int64_t count =
      found == header.metadata.end() ? 0 : found->second.as_integer("split.count", 0, kMaxShards);
  const std::string suffix = shard_suffix(0, count);
  if (count > 1 && !path.ends_with(suffix)) {
    reject("{} is one of {} files of a model. Use the first, whose name must end in {}", path,
           count, suffix);
  }
  for (int64_t index = 1; index < count; ++index) {
    const std::string shard =
        path.substr(0, path.size() - suffix.size()) + shard_suffix(index, count);
    const File file = open(shard);
    if (read_start(file.get()) != kGgufMagic) {
      reject("{} is not a GGUF file", shard);
    }
    add_header(shard, file.get(), header);
  }
}

// Older releases of NVIDIA's Model Optimizer leave the quantization out of the config.
void add_quantization_beside(const std::string& path, Json& config) {
  const fs::path other = fs::path(path).replace_filename("hf_quant_config.json");
  std::error_code ignored;
  if (fs::path(path).filename() != kConfigNames.front() || !config.is_object() ||
      config.find("quantization_config") != nullptr || !fs::exists(other, ignored)) {
    return;
  }
  const Json contents = Json::parse(read_file(other), other.string());
  if (const Json* quantization = contents.find("quantization")) {
    config.set("quantization_config", *quantization);
  }
}

}  // namespace

Input read_input(const std::string& path) {
  Input input{.file = file_in(path)};
  const File file = open(input.file);
  const std::string start = read_start(file.get());
  if (start == kGgufMagic) {
    GgufHeader& header = input.gguf.emplace();
    add_header(input.file, file.get(), header);
    add_other_shards(input.file, header);
  } else if (input.file.ends_with(".gguf")) {
    reject("{} is not a GGUF file: it does not begin with the letters GGUF", input.file);
  } else {
    input.json = Json::parse(read_rest(file.get(), input.file, start), input.file);
    add_quantization_beside(input.file, input.json);
  }
  return input;
}

bool is_model(const Input& input) {
  const auto has = [&](std::string_view key) { return input.json.find(key) != nullptr; };
  return input.gguf || has("model_type") || has("_class_name") ||
         (input.json.is_object() && std::ranges::none_of(kOpKeys, has));
}

}  // namespace nj::model
