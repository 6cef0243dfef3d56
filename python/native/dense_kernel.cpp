#include "python/native/dense_kernel.h"

#include "python/native/launch_scope.h"
#include "python/native/module.h"
#include "runtime/core/json.h"

namespace nj::python {
namespace {

// So few take less time than letting go of the GIL and asking PyTorch for its threads.
constexpr int64_t kFewElements = 8192;

bool is_plain(const OperandSpec& spec) {
  if (spec.role == Role::table || spec.role == Role::index) {
    return spec.role == Role::table || !spec.has_extent();
  }
  const bool is_weight = spec.layout == Layout::column && !spec.is_output;
  return is_real(spec.dtype) && (spec.is_matrix() || is_weight);
}

bool has_usual_shape(const OperandSpec& spec, const Dims& shape, const Dims& first) {
  if (spec.role == Role::index) {
    return shape.size() + 1 == first.size() && shape.product() == 1;
  }
  if (spec.role == Role::table) {
    return shape.size() == 2 && shape.back() == spec.width;
  }
  return (spec.is_shared() ? shape.size() == 1 : shape == first) && shape.back() == spec.width;
}

// Adds an operand to the arguments, unless its tensor is not as usual.
bool bind(const OperandSpec& spec, const Array& array, const Array& first,
          normjit_launch_args& args, normjit_extent& table) {
  const Tensor& tensor = array.tensor;
  if (!has_usual_shape(spec, tensor.shape, first.tensor.shape) || tensor.dtype != spec.dtype ||
      array.location != first.location || !tensor.is_dense_from(0) || tensor.data == nullptr ||
      reinterpret_cast<uintptr_t>(tensor.data) % size_of(spec.dtype) != 0) {
    return false;
  }
  args.operands[index_of(spec.slot)] = {
      .data = tensor.data, .outer_stride = spec.is_matrix() ? spec.width : 0, .inner_stride = 0};
  if (spec.role == Role::table) {
    table.operand = static_cast<normjit_operand>(spec.slot);
    table.count = tensor.shape[0];
    table.stride = spec.width;
    args.extents = &table;
    args.extent_count = 1;
  }
  return true;
}

// The input that an output is written over, if what is usual for one is so for the other.
const OperandSpec* replaced_input(std::span<const OperandSpec> specs,
                                  std::span<const Object> objects, size_t output) {
  const OperandSpec& spec = specs[output];
  if (!spec.is_output || !spec.is_matrix()) {
    return nullptr;
  }
  for (size_t index = 0; !specs[index].is_output; ++index) {
    const OperandSpec& input = specs[index];
    if (objects[index] == objects[output] && input.is_matrix() && input.dtype == spec.dtype &&
        input.width == spec.width) {
      return &input;
    }
  }
  return nullptr;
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
  normjit_extent table = {};
  bool may_overlap = false;
  for (size_t index = 0; index < objects.size(); ++index) {
    const OperandSpec& spec = operands()[index];
    Object& object = objects[index];
    bool is_bound = false;
    if (object == nullptr) {
      const Array output = allocate_array(spec.name, first, spec.dtype, first.tensor.shape);
      is_bound = bind(spec, output, first, args, table);
      object = output.object;
    } else if (const OperandSpec* input = replaced_input(operands(), objects, index)) {
      args.operands[index_of(spec.slot)] = args.operands[index_of(input->slot)];
      may_overlap = true;
      is_bound = true;
    } else {
      may_overlap = may_overlap || spec.is_output;
      is_bound = object == first.object
                     ? bind(spec, first, first, args, table)
                     : bind(spec, view_array(spec.name, object), first, args, table);
    }
    if (!is_bound) {
      return false;
    }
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
