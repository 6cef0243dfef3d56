// The C API's framework operators.
#include "normjit/operators.h"

#include "runtime/api/boundary.h"
#include "runtime/api/sized_struct.h"
#include "runtime/devices/device.h"
#include "runtime/operators/npu_rules.h"
#include "runtime/operators/rules.h"

namespace nj::operators {
namespace {

Tensor read_tensor(std::string_view name, const normjit_tensor& given) {
  const auto dtype = static_cast<int>(given.dtype);
  if (dtype < NORMJIT_F16 || dtype > NORMJIT_I8) {
    reject("{} has the dtype {}, which is no normjit_dtype", name, dtype);
  }
  if (given.ndim < 0) {
    reject("{} is missing: its ndim is {}", name, given.ndim);
  }
  const auto rank = static_cast<size_t>(given.ndim);
  const Tensor tensor{.data = given.data,
                      .dtype = static_cast<DType>(dtype),
                      .shape = read_shape(name, given.shape, rank),
                      .strides = Dims(std::span(given.strides, rank))};
  check_strides(name, tensor);
  return tensor;
}

normjit_tensor write_tensor(const Tensor& tensor) {
  normjit_tensor written = {};
  written.dtype = static_cast<normjit_dtype>(tensor.dtype);
  written.ndim = static_cast<int32_t>(tensor.rank());
  std::ranges::copy(tensor.shape, written.shape);
  std::ranges::copy(tensor.strides, written.strides);
  return written;
}

// The arguments of a call, under the names that its operator has for them.
class Arguments {
 public:
  Arguments(const normjit_call& call, std::initializer_list<std::string_view> names) : call_(call) {
    std::ranges::copy(names, names_.begin());
    for (size_t index = 0; index < tensors_.size(); ++index) {
      if (call.inputs[index] == nullptr) {
        continue;
      }
      if (index >= names.size()) {
        reject("inputs[{}] is set, but this operator has {} inputs", index, names.size());
      }
      tensors_[index] = read_tensor(names_[index], *call.inputs[index]);
    }
  }

  const Tensor* optional(size_t index) const {
    return call_.inputs[index] == nullptr ? nullptr : &tensors_[index];
  }

  const Tensor& operator[](size_t index) const {
    require_pointer(call_.inputs[index], names_[index]);
    return tensors_[index];
  }

  std::optional<double> eps() const {
    return call_.eps == nullptr ? std::nullopt : std::optional(*call_.eps);
  }

  // The bias follows the weight.
  TorchArguments torch(size_t input, size_t weight) const {
    if (call_.normalized_ndim > 0) {
      require_pointer(call_.normalized_shape, "normalized_shape");
    }
    return {.input = (*this)[input],
            .normalized_shape =
                read_shape("normalized_shape", call_.normalized_shape, call_.normalized_ndim),
            .weight = optional(weight),
            .bias = optional(weight + 1),
            .eps = eps()};
  }

  Gradients output_mask() const {
    const uint32_t mask = call_.output_mask;
    if (mask > 7) {
      reject("output_mask is {}, but has only three bits", mask);
    }
    return {.x = (mask & 1) != 0, .weight = (mask & 2) != 0, .bias = (mask & 4) != 0};
  }

 private:
  const normjit_call& call_;
  std::array<std::string_view, NORMJIT_MAX_INPUTS> names_;
  std::array<Tensor, NORMJIT_MAX_INPUTS> tensors_;
};

Plan plan_call(const normjit_call* given_call) {
  require_pointer(given_call, "call");
  const normjit_call call =
      read_struct(given_call, offsetof(normjit_call, normalized_shape), "normjit_call");
  switch (call.which) {
    case NORMJIT_FUSED_RMS_NORM_EXT: {
      const Arguments given(call, {"x", "scale"});
      return fused_rms_norm_ext(given[0], given[1], given.eps());
    }
    case NORMJIT_FAST_LN: {
      const Arguments given(call, {"x", "scale", "bias"});
      return fast_ln(given[0], given[1], given[2], given.eps());
    }
    case NORMJIT_NPU_ADD_RMS_NORM: {
      const Arguments given(call, {"x1", "x2", "gamma"});
      return npu_add_rms_norm(given[0], given[1], given[2], given.eps());
    }
    case NORMJIT_NPU_RMS_NORM: {
      const Arguments given(call, {"self", "gamma"});
      return npu_rms_norm(given[0], given[1], given.eps());
    }
    case NORMJIT_NPU_GEMMA_RMS_NORM: {
      const Arguments given(call, {"self", "gamma"});
      return npu_gemma_rms_norm(given[0], given[1], given.eps());
    }
    case NORMJIT_NPU_RMS_NORM_BACKWARD: {
      const Arguments given(call, {"dy", "self", "gamma", "rstd"});
      return npu_rms_norm_backward(given[0], given[1], given[2], given[3]);
    }
    case NORMJIT_LAYER_NORM:
      return layer_norm(Arguments(call, {"input", "weight", "bias"}).torch(0, 1));
    case NORMJIT_NATIVE_LAYER_NORM:
      return native_layer_norm(Arguments(call, {"input", "weight", "bias"}).torch(0, 1));
    case NORMJIT_NATIVE_LAYER_NORM_BACKWARD: {
      const Arguments given(call, {"grad_out", "input", "mean", "rstd", "weight", "bias"});
      return native_layer_norm_backward(given.torch(1, 4), given[0], given[2], given[3],
                                        given.output_mask());
    }
    case NORMJIT_RMS_NORM:
      return rms_norm(Arguments(call, {"input", "weight"}).torch(0, 1));
  }
  reject("which is {}, which is no normjit_operator", static_cast<int>(call.which));
}

Plan plan_call_into(const normjit_call* call, const normjit_tensor* outputs) {
  Plan plan = plan_call(call);
  require_pointer(outputs, "outputs");
  for (size_t index = 0; index < plan.outputs.size(); ++index) {
    if (std::optional<Argument>& output = plan.outputs[index]) {
      set_output(*output, read_tensor(output->name, outputs[index]));
    }
  }
  return plan;
}

normjit_run_options read_options(const normjit_run_options* given) {
  if (given == nullptr) {
    return {};
  }
  const normjit_run_options options =
      read_struct(given, offsetof(normjit_run_options, threads), "normjit_run_options");
  if (options.threads < 0 || options.threads > kMaxThreadLimit) {
    reject("threads is {}, but must be from 0 to {}", options.threads, kMaxThreadLimit);
  }
  return options;
}

Target target_of(const normjit_run_options& options) {
  return options.target == nullptr ? Target() : parse_target(options.target);
}

}  // namespace
}  // namespace nj::operators

normjit_status normjit_call_outputs(const normjit_call* call,
                                    normjit_tensor out_outputs[NORMJIT_MAX_OUTPUTS]) {
  return nj::guarded([&] {
    nj::require_pointer(out_outputs, "out_outputs");
    nj::operators::Plan plan = nj::operators::plan_call(call);
    plan.outputs.resize(NORMJIT_MAX_OUTPUTS);
    normjit_tensor absent = {};
    absent.ndim = NORMJIT_ABSENT;
    std::ranges::transform(plan.outputs, out_outputs, [&](const auto& output) {
      return output ? nj::operators::write_tensor(output->tensor) : absent;
    });
  });
}

normjit_status normjit_call_workspace_size(const normjit_call* call,
                                           const normjit_tensor outputs[NORMJIT_MAX_OUTPUTS],
                                           const normjit_run_options* options, size_t* out_size) {
  return nj::guarded([&] {
    nj::require_pointer(out_size, "out_size");
    const nj::Target target = nj::operators::target_of(nj::operators::read_options(options));
    const nj::operators::Plan plan = nj::operators::plan_call_into(call, outputs);
    *out_size = nj::operators::Execution(plan, target).workspace_size();
  });
}

normjit_status normjit_call_run(const normjit_call* call,
                                const normjit_tensor outputs[NORMJIT_MAX_OUTPUTS],
                                const normjit_run_options* options) {
  return nj::guarded([&] {
    const normjit_run_options resources = nj::operators::read_options(options);
    const nj::operators::Plan plan = nj::operators::plan_call_into(call, outputs);
    nj::operators::Execution(plan, nj::operators::target_of(resources)).run(resources);
  });
}
