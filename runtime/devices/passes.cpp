#include "runtime/devices/passes.h"

#include <algorithm>
#include <utility>

namespace nj {
namespace {

bool has_sums(std::span<const OperandSpec> operands, Layout layout) {
  return std::ranges::any_of(
      operands, [&](const OperandSpec& spec) { return spec.is_output && spec.layout == layout; });
}

// The passes follow each other on one stream, so they share the workspace.
class Passes final : public Executable {
 public:
  explicit Passes(const Artifact& artifact) {
    for (size_t index = 0; artifact.sections.contains(pass_section(index)); ++index) {
      add(parse_artifact(section(artifact.sections, pass_section(index))));
    }
    add(artifact);
  }

  void prepare() const override {
    for (const Pass& pass : passes_) {
      pass.executable->prepare();
    }
  }

  size_t workspace_size(int64_t rows) const override {
    size_t size = 0;
    for (const Pass& pass : passes_) {
      size = std::max(size, pass.executable->workspace_size(rows));
    }
    return size;
  }

  void launch(const normjit_launch_args& args, const KernelParameters& parameters) const override {
    for (const Pass& pass : passes_) {
      normjit_launch_args arranged = args;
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
  };

  void add(const Artifact& artifact) {
    passes_.push_back({.executable = device_for(artifact.request.target.family).load(artifact),
                       .keeps_an_axis = sums_one_axis(artifact.operands),
                       .keeps_inner = has_sums(artifact.operands, Layout::inner)});
  }

  std::vector<Pass> passes_;
};

}  // namespace

std::shared_ptr<const Executable> load_passes(const Artifact& artifact) {
  if (sums_one_axis(artifact.operands) || artifact.sections.contains(pass_section(0))) {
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
