// A compiled kernel: what the compiler returns, and what the cache and bundles hold as one file.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/core/request.h"
#include "runtime/core/sections.h"

namespace nj {

// Bundles outlive releases: a change to the layout, or to what a target's launch rules and kernel
// arguments mean, needs a new version here, and the old one must keep loading.
inline constexpr uint32_t kArtifactFormatVersion = 1;

struct Artifact {
  Request request;                    // Its toolchain is the one that was used.
  std::vector<OperandSpec> operands;  // Those that its code takes, in their order.
  Settings launch_rules;              // From the target's emitter to its launcher.
  std::string generator;              // The fingerprint of the sources that generated it.
  std::string toolchain_version;
  Sections sections;  // "source", "binary", and any more that the target needs.

  // A launch rule that must be there.
  int64_t rule(std::string_view name) const;
};

// A kernel makes a pass for each part, and for each set of rows that its gradients are sums over.
// The artifact is the last pass, and holds each earlier one, serialized, in a section of this name.
std::string pass_section(size_t index);

// The launch rule that says which of an op's parts a pass is for.
inline constexpr std::string_view kPartRule = "part";
// The one that says that the device's launcher takes all the passes together.
inline constexpr std::string_view kJoinsPassesRule = "joins_passes";

// All the passes, in order.
std::vector<Artifact> passes_of(const Artifact& artifact);

Json manifest_of(const Artifact& artifact);

std::string serialize(const Artifact& artifact);

// Fails with NORMJIT_IO_ERROR, saying what is wrong, on anything but a whole artifact.
Artifact parse_artifact(std::string_view bytes);

}  // namespace nj
