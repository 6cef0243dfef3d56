#include "runtime/devices/passes.h"

#include <algorithm>
#include <utility>

namespace nj {
namespace {

constexpr int64_t kManyRows = int64_t{1} << 40;

bool has_sums(std::span<const OperandSpec> operands, Layout layout) {
  return std::ranges::any_of(
      operands, [&](const OperandSpec& spec) { return spec.is_output && spec.layout == layout; });
}

// The passes follow each other on one stream, so they share the workspace.
class Passes final : public Executable {
 public:
  explicit Passes(const Artifact& artifact) {
    for (const Artifact& pass : passes_of(artifact)) {
      add(pass);
    }
  }

  void prepare() const override {
    for (const Pass& pass : passes_) {
      pass.executable->prepare();
    }
  }

  size_t workspace_size(int64_t rows) const override {
    size_t size = 0;
    for (const Pass& pass : passes_) {
      // A part's count of inner rows is not known here, but no workspace grows past a bound.
      const bool is_part = pass.part >= 0 && rows > 0;
      size = std::max(size, pass.executable->workspace_size(is_part ? kManyRows : rows));
    }
    return size;
  }

  void launch(const normjit_launch_args& args, const KernelParameters& parameters) const override {
    for (const Pass& pass : passes_) {
      normjit_launch_args arranged = args;
      if (pass.part >= 0) {
        arranged.inner = parameters.inner.at(static_cast<size_t>(pass.part));
      }
      if (pass.keeps_inner) {
        swap_axes(arranged);
      }
      if (arranged.outer > 0 || !pass.keeps_an_axis) {
        pass.executable->launch(arranged, parameters);
      }
    }
  }

 private:
  struct Pass {
    std::shared_ptr<const Executable> executable;
    bool keeps_an_axis;
    bool keeps_inner;
    int64_t part;  // Negative for an op without parts.
  };

  void add(const Artifact& artifact) {
    passes_.push_back({.executable = device_for(artifact.request.target.family).load(artifact),
                       .keeps_an_axis = sums_one_axis(artifact.operands),
                       .keeps_inner = has_sums(artifact.operands, Layout::inner),
                       .part = setting_or(artifact.launch_rules, kPartRule, -1)});
  }

  std::vector<Pass> passes_;
};

}  // namespace

std::shared_ptr<const Executable> load_passes(const Artifact& artifact) {
  const bool needs_arranging = sums_one_axis(artifact.operands) ||
                               artifact.sections.contains(pass_section(0)) ||
                               artifact.launch_rules.contains(kPartRule);
  if (needs_arranging && !artifact.launch_rules.contains(kJoinsPassesRule)) {
    return std::make_shared<Passes>(artifact);
  }
  return device_for(artifact.request.target.family).load(artifact);
}

bool sums_one_axis(std::span<const OperandSpec> operands) {
  return has_sums(operands, Layout::outer) || has_sums(operands, Layout::inner);
}

void swap_axes(normjit_launch_args& args) {
  std::swap(args.outer, args.inner);
  for (normjit_buffer& buffer : args.operands) {
    std::swap(buffer.outer_stride, buffer.inner_stride);
  }
}

}  // namespace nj
