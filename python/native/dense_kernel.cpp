#include "python/native/dense_kernel.h"

#include "python/native/launch_scope.h"
#include "python/native/module.h"
#include "runtime/core/json.h"

namespace nj::python {
namespace {

// So few take less time than letting go of the GIL and asking PyTorch for its threads.
constexpr int64_t kFewElements = 8192;

bool is_plain(const OperandSpec& spec) {
  const bool is_weight = spec.layout == Layout::column && !spec.is_output;
  return is_real(spec.dtype) && (spec.layout == Layout::element || is_weight);
}

// Null for a tensor that is not as the operand usually is.
const void* dense_data(const OperandSpec& spec, const Array& array, const Array& first) {
  const Tensor& tensor = array.tensor;
  const bool fits = spec.is_shared() ? tensor.rank() == 1 : tensor.shape == first.tensor.shape;
  const bool is_usual = fits && tensor.dtype == spec.dtype && tensor.shape.back() == spec.width &&
                        array.location == first.location && tensor.is_dense_from(0) &&
                        reinterpret_cast<uintptr_t>(tensor.data) % size_of(spec.dtype) == 0;
  return is_usual ? tensor.data : nullptr;
}

}  // namespace

DenseKernel::DenseKernel(const std::string& op, const Array& like) : location_(like.location) {
  const Json options = Json::Object{{"target", name_of(like.location.family)}};
  const LaunchScope on_its_device(like, 0);
  normjit_kernel* kernel = nullptr;
  check(normjit_kernel_create(nullptr, op.c_str(), options.dump().c_str(), &kernel));
  kernel_.reset(kernel);
  has_plain_operands_ = std::ranges::all_of(operands(), is_plain);
}

bool DenseKernel::try_run(const Array& first, std::span<Object> objects) const {
  const int64_t elements = first.tensor.shape.product();
  if (!has_plain_operands_ || first.location != location_ || first.tensor.rank() == 0 ||
      elements == 0) {
    return false;
  }
  normjit_launch_args args = {};
  args.struct_size = sizeof args;
  args.outer = elements / first.tensor.shape.back();
  args.inner = 1;
  bool may_overlap = false;
  for (size_t index = 0; index < objects.size(); ++index) {
    const OperandSpec& spec = operands()[index];
    Object& object = objects[index];
    const void* data = nullptr;
    if (object == nullptr) {
      const Array output = allocate_array(spec.name, first, spec.dtype, first.tensor.shape);
      data = dense_data(spec, output, first);
      object = output.object;
    } else {
      may_overlap = may_overlap || spec.is_output;
      data = object == first.object ? dense_data(spec, first, first)
                                    : dense_data(spec, view_array(spec.name, object), first);
    }
    if (data == nullptr) {
      return false;
    }
    args.operands[index_of(spec.slot)] = {
        .data = data, .outer_stride = spec.is_shared() ? 0 : spec.width, .inner_stride = 0};
  }
  const Executable& executable = *kernel_->code.executable;
  if (executable.workspace_size(args.outer) > 0) {
    return false;
  }
  if (may_overlap) {
    kernel_->checker.check(args, executable);
  }
  execute(first, args);
  return true;
}

void DenseKernel::execute(const Array& first, normjit_launch_args& args) const {
  KernelParameters parameters = kernel_->parameters;
  if (location_.family == Family::cpu && first.tensor.shape.product() <= kFewElements) {
    parameters.threads = 1;
    kernel_->code.executable->launch(args, parameters);
    return;
  }
  LaunchScope scope(first, 0);
  const normjit_run_options& resources = scope.resources(0);
  args.stream = resources.stream;
  args.parallel_for = resources.parallel_for;
  args.parallel_for_data = resources.parallel_for_data;
  parameters.threads = resources.threads;
  kernel_->code.executable->launch(args, parameters);
  scope.finish();
}

}  // namespace nj::python
