#include "runtime/operators/plan.h"

#include <memory>
#include <unordered_map>

#include "runtime/api/memory_check.h"
#include "runtime/core/error.h"
#include "runtime/devices/ascend/context.h"
#include "runtime/devices/cuda/context.h"
#include "runtime/host/float_mode.h"
#include "runtime/host/per_thread.h"
#include "runtime/operators/copy.h"

namespace nj::operators {
namespace {

// All that decides which kernel a call gets.
struct KernelKey {
  Op op;  // With an eps of zero, since that is a kernel argument.
  Dtypes dtypes;
  Target target;
  int device;

  bool operator==(const KernelKey&) const = default;
};

// A process has only a few kernels of each width and type.
struct KernelKeyHash {
  size_t operator()(const KernelKey& key) const {
    return (static_cast<size_t>(key.op.hidden) << 8U) | static_cast<size_t>(key.op.dtype);
  }
};

int current_device(Family family) {
  if (family == Family::cpu) {
    return 0;
  }
  return family == Family::cuda ? cuda::current_device() : ascend::current_device();
}

KernelKey key_of(const Plan& plan, const Target& target) {
  KernelKey key{.op = plan.op,
                .dtypes = plan.dtypes,
                .target = target,
                .device = current_device(target.family)};
  key.op.eps = 0;
  return key;
}

bool needs_kernel(const Plan& plan) {
  return plan.op.hidden > 0 &&
         std::ranges::any_of(plan.outputs, [](const auto& output) { return output.has_value(); });
}

Op described(const Plan& plan) {
  Op op = plan.op;
  for (size_t slot = 0; slot < kFixedNames.size(); ++slot) {
    if (const std::optional<DType>& dtype = plan.dtypes.of_operands[slot]) {
      op.dtypes.emplace(kFixedNames[slot], *dtype);
    }
  }
  if (plan.dtypes.normalized) {
    op.dtypes.emplace("n", *plan.dtypes.normalized);
  }
  return op;
}

// The context remembers kernels too, but finds them by hashing JSON under a lock, which takes
// longer than a small launch.
const normjit_kernel& kernel_for(const Plan& plan, const Target& target) {
  using Handle = std::unique_ptr<normjit_kernel>;
  const DefaultFloatMode float_mode;  // The op's numbers are compared and printed.
  auto& kernels = PerThread<std::unordered_map<KernelKey, Handle, KernelKeyHash>>::get();
  Handle& kernel = kernels[key_of(plan, target)];
  if (kernel == nullptr) {
    const Json options = Json::Object{{"target", target.name()}};
    normjit_kernel* created = nullptr;
    const normjit_status status = normjit_kernel_create(
        nullptr, to_code_json(described(plan)).dump().c_str(), options.dump().c_str(), &created);
    if (status != NORMJIT_OK) {
      throw Error(status, normjit_last_error());
    }
    kernel.reset(created);
  }
  return *kernel;
}

const Argument& find_argument(const Plan& plan, const OperandSpec& spec) {
  const auto is_it = [&](const Argument& argument) {
    return plan.op.steps.empty() ? argument.operand == spec.slot : argument.in_chain == spec.name;
  };
  for (const Argument& input : plan.inputs) {
    if (is_it(input)) {
      return input;
    }
  }
  for (const std::optional<Argument>& output : plan.outputs) {
    if (output && is_it(*output)) {
      return *output;
    }
  }
  fail(NORMJIT_INTERNAL_ERROR, "the operator gave no tensor for {}", spec.name);
}

// Operators keep a statistic flat, or with the leading axes followed by ones.
Tensor shaped_like_rows(const Tensor& statistic, const Dims& rows) {
  Tensor view = dense_tensor(statistic.data, statistic.dtype, rows);
  const bool is_flat = statistic.rank() == 1;
  for (size_t axis = 0; axis < rows.size(); ++axis) {
    view.strides[axis] =
        is_flat ? view.strides[axis] * statistic.strides[0] : statistic.strides[axis];
  }
  return view;
}

// All of the exponent's bits, and the first of the mantissa's.
uint64_t nan_bits(DType dtype) {
  const Format& format = format_of(dtype);
  return (uint64_t{1} << (format.bits - 1)) - (uint64_t{1} << (format.mantissa_bits - 1));
}

}  // namespace

void set_output(Argument& planned, const Tensor& given) {
  if (given.dtype != planned.tensor.dtype) {
    reject("the output {} has dtype {}, but must have {}", planned.name, name_of(given.dtype),
           name_of(planned.tensor.dtype));
  }
  if (given.shape != planned.tensor.shape) {
    reject("the output {} has shape {}, but must have {}", planned.name, given.shape.text(),
           planned.tensor.shape.text());
  }
  planned.tensor = given;
}

Execution::Execution(const Plan& plan, const Target& target) : plan_(plan), family_(target.family) {
  if (!needs_kernel(plan)) {
    return;
  }
  const normjit_kernel& kernel = kernel_for(plan, target);
  bindings_.reserve(kernel.code.operands.size());
  for (const OperandSpec& spec : kernel.code.operands) {
    bindings_.push_back(bind(spec));
  }
  launch_.emplace(kernel, plan.rows, bindings_);
}

Binding Execution::bind(const OperandSpec& spec) {
  const Argument& argument = find_argument(plan_, spec);
  const Tensor* tensor = &argument.tensor;
  if (spec.layout == Layout::row) {
    Tensor& view = statistics_.at(statistic_count_++);
    view = shaped_like_rows(argument.tensor, plan_.rows);
    tensor = &view;
  }
  return {.name = argument.name,
          .tensor = tensor,
          .leading = spec.layout == Layout::column ? 0 : plan_.rows.size()};
}

void Execution::fill_statistics_of_empty_rows(void* stream) const {
  for (const std::optional<Argument>& output : plan_.outputs) {
    if (output && (output->operand == Operand::mean || output->operand == Operand::rstd)) {
      const OperandType type{.dtype = output->tensor.dtype, .is_output = true};
      MemoryCheck memory;
      memory.add(output->name, type, [&](View& view) { output->tensor.describe(view); });
      const uint64_t bits = output->operand == Operand::mean ? 0 : nan_bits(output->tensor.dtype);
      fill_tensor(family_, output->tensor, bits, stream);
    }
  }
}

void Execution::run(const normjit_run_options& resources) const {
  if (launch_) {
    launch_->run(resources, {.eps = {plan_.op.eps}, .threads = resources.threads});
  } else {
    fill_statistics_of_empty_rows(resources.stream);
  }
}

}  // namespace nj::operators
