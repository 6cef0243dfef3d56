#include "runtime/core/artifact.h"

#include <algorithm>
#include <cstring>

#include "runtime/core/cuda_abi.h"
#include "runtime/core/error.h"
#include "runtime/core/hash.h"

namespace nj {
namespace {

// The file is the magic, the format version, a checksum of the rest, and the packed sections.
constexpr std::string_view kMagic{"NORMJIT\0", 8};
constexpr size_t kChecksumOffset = kMagic.size() + sizeof kArtifactFormatVersion;
constexpr size_t kChecksumSize = 32;
constexpr size_t kHeaderSize = kChecksumOffset + kChecksumSize;
constexpr std::string_view kManifest = "manifest";

// Only this version may have a kernel of clusters, which a reader of the first would launch
// wrongly.
constexpr uint32_t kClusterVersion = 2;

uint32_t version_in(std::string_view bytes) {
  uint32_t version = 0;
  std::memcpy(&version, &bytes[kMagic.size()], sizeof version);
  return version;
}

uint32_t least_version_for(const Artifact& artifact) {
  uint32_t version =
      artifact.launch_rules.contains(cuda::kCluster) ? kClusterVersion : kArtifactFormatVersion;
  for (size_t pass = 0; artifact.sections.contains(pass_section(pass)); ++pass) {
    const std::string& bytes = section(artifact.sections, pass_section(pass));
    version = bytes.size() < kHeaderSize ? version : std::max(version, version_in(bytes));
  }
  return version;
}

Json write_operand(const OperandSpec& spec) {
  Json json = Json::Object{{"name", spec.name},
                           {"dtype", name_of(spec.dtype)},
                           {"layout", kLayoutNames.at(static_cast<size_t>(spec.layout))},
                           {"output", spec.is_output},
                           {"width", spec.width}};
  if (!fixed_slot(spec.name)) {
    json.set("slot", index_of(spec.slot));
  }
  if (spec.has_extent()) {
    json.set("addressing", kAddressingNames.at(static_cast<size_t>(spec.addressing)));
  }
  if (spec.block.columns > 0) {
    json.set("block", Json::Object{{"columns", spec.block.columns}, {"bytes", spec.block.bytes}});
  }
  return json;
}

OperandSpec read_operand(const Json& json) {
  OperandSpec spec{
      {.dtype = parse_dtype(json.at("dtype").as_string("dtype"), "dtype"),
       .layout = static_cast<Layout>(json.at("layout").as_choice("layout", kLayoutNames)),
       .is_output = json.at("output").as_bool("output"),
       .width = json.at("width").as_integer("width", 1, 2 * kMaxHidden)},
      json.at("name").as_string("name")};
  const std::optional<Operand> slot = fixed_slot(spec.name);
  spec.slot =
      slot ? *slot : static_cast<Operand>(json.at("slot").as_integer("slot", 0, kMaxOperands - 1));
  if (const Json* addressing = json.find("addressing")) {
    spec.addressing =
        static_cast<Addressing>(addressing->as_choice("addressing", kAddressingNames));
  }
  if (const Json* block = json.find("block")) {
    spec.block = {.columns = block->at("columns").as_integer("columns", 1, kMaxHidden),
                  .bytes = block->at("bytes").as_integer("bytes", 1, kMaxHidden)};
  }
  return spec;
}

Artifact read_manifest(std::string_view text) {
  const Json manifest = Json::parse(text, "the manifest");
  Artifact artifact;
  artifact.request = parse_request(manifest);
  for (const Json& operand : manifest.at("operands").as_array("operands")) {
    artifact.operands.push_back(read_operand(operand));
  }
  if (artifact.operands.size() > kMaxOperands) {
    reject("it lists {} operands", artifact.operands.size());
  }
  artifact.launch_rules = parse_settings(manifest.at("launch_rules"), "launch_rules");
  artifact.generator = manifest.at("generator").as_string("generator");
  artifact.toolchain_version = manifest.at("toolchain_version").as_string("toolchain_version");
  return artifact;
}

void check_header(std::string_view bytes) {
  if (bytes.size() < kHeaderSize || !bytes.starts_with(kMagic)) {
    fail(NORMJIT_IO_ERROR, "it does not start as a normjit artifact does");
  }
  const uint32_t version = version_in(bytes);
  if (version < kArtifactFormatVersion || version > kClusterVersion) {
    fail(NORMJIT_IO_ERROR, "its format version is {}, and this release reads versions {} and {}",
         version, kArtifactFormatVersion, kClusterVersion);
  }
  if (bytes.substr(kChecksumOffset, kChecksumSize) != hash_hex(bytes.substr(kHeaderSize))) {
    fail(NORMJIT_IO_ERROR, "its checksum does not match: the file is damaged or cut short");
  }
}

}  // namespace

int64_t Artifact::rule(std::string_view name) const {
  const auto found = launch_rules.find(name);
  if (found == launch_rules.end()) {
    fail(NORMJIT_IO_ERROR, "the artifact has no launch rule \"{}\"", name);
  }
  return found->second;
}

std::string pass_section(size_t index) {
  return fmt::format("pass{}", index);
}

std::vector<Artifact> passes_of(const Artifact& artifact) {
  std::vector<Artifact> passes;
  while (artifact.sections.contains(pass_section(passes.size()))) {
    passes.push_back(parse_artifact(section(artifact.sections, pass_section(passes.size()))));
  }
  passes.push_back(artifact);
  return passes;
}

Json manifest_of(const Artifact& artifact) {
  Json::Array operands;
  for (const OperandSpec& spec : artifact.operands) {
    operands.push_back(write_operand(spec));
  }
  Json manifest = to_json(artifact.request);
  manifest.set("operands", std::move(operands));
  manifest.set("launch_rules", to_json(artifact.launch_rules));
  manifest.set("generator", artifact.generator);
  manifest.set("toolchain_version", artifact.toolchain_version);
  return manifest;
}

std::string serialize(const Artifact& artifact) {
  Sections sections = artifact.sections;
  sections[std::string(kManifest)] = manifest_of(artifact).dump();
  const std::string body = pack(sections);

  std::string bytes(kMagic);
  const uint32_t version = least_version_for(artifact);
  bytes.append(reinterpret_cast<const char*>(&version), sizeof version);
  return bytes + hash_hex(body) + body;
}

Artifact parse_artifact(std::string_view bytes) {
  check_header(bytes);
  Sections sections = unpack(bytes.substr(kHeaderSize));
  Artifact artifact;
  try {
    artifact = read_manifest(section(sections, kManifest));
  } catch (const Error& error) {
    fail(NORMJIT_IO_ERROR, "its manifest is not valid: {}", error.what());
  }
  sections.erase(sections.find(kManifest));
  artifact.sections = std::move(sections);
  // The checksum does not cover the version.
  if (version_in(bytes) != least_version_for(artifact)) {
    fail(NORMJIT_IO_ERROR, "its format version is not that of its content: the file is damaged");
  }
  return artifact;
}

}  // namespace nj
