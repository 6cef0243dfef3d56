// The C API's kernels and launches.
#include "runtime/api/kernel.h"

#include <algorithm>
#include <array>
#include <memory>

#include "runtime/api/boundary.h"
#include "runtime/api/sized_struct.h"
#include "runtime/core/short_form.h"
#include "runtime/core/steps.h"
#include "runtime/devices/device.h"

namespace nj {
namespace {

static_assert(static_cast<int>(DType::i64) == NORMJIT_I64);
static_assert(static_cast<int>(Layout::inner) == NORMJIT_PER_INNER);
static_assert(NORMJIT_PER_INNER + static_cast<int>(Addressing::packed) == NORMJIT_SCALE_PACKED);

struct KernelOptions {
  Target target;
  int threads = 0;
  Settings schedule;
};

KernelOptions parse_kernel_options(const Json& json) {
  constexpr auto kKeys = std::to_array<std::string_view>({"target", "threads", "schedule"});
  KernelOptions options;
  if (!json.is_null()) {
    json.check_keys("the kernel's options", kKeys);
  }
  if (const Json* target = json.find("target")) {
    options.target = parse_target(target->as_string("target"));
  }
  if (const Json* threads = json.find("threads")) {
    options.threads = static_cast<int>(threads->as_integer("threads", 1, kMaxThreadLimit));
  }
  if (const Json* schedule = json.find("schedule")) {
    options.schedule = parse_settings(*schedule, "schedule");
  }
  return options;
}

normjit_layout public_layout(const OperandSpec& spec) {
  return static_cast<normjit_layout>(spec.has_extent()
                                         ? NORMJIT_PER_INNER + static_cast<int>(spec.addressing)
                                         : static_cast<int>(spec.layout));
}

std::vector<normjit_operand_info> list_operands(const std::vector<OperandSpec>& specs) {
  std::vector<normjit_operand_info> infos;
  infos.reserve(specs.size());
  for (const OperandSpec& spec : specs) {
    infos.push_back({.name = spec.name.c_str(),
                     .operand = static_cast<normjit_operand>(spec.slot),
                     .dtype = static_cast<normjit_dtype>(spec.dtype),
                     .layout = public_layout(spec),
                     .is_output = spec.is_output ? 1 : 0,
                     .width = spec.width});
  }
  return infos;
}

normjit_kernel* create_kernel(Context& context, const Op& op, const KernelOptions& options) {
  LoadedKernel code = context.load(context.make_request(op, options.target, options.schedule));
  if (!op.parts.empty()) {
    code.operands = operands_of(op);  // The code knows no part's count of inner rows.
  }
  code.executable->prepare();
  Json description = Json::Object{{"op", to_json(op)},
                                  {"target", code.target.name()},
                                  {"toolchain", code.toolchain},
                                  {"origin", code.origin}};
  if (!code.schedule.empty()) {
    description.set("schedule", to_json(code.schedule));
  }
  auto kernel =
      std::make_unique<normjit_kernel>(normjit_kernel{.code = code,
                                                      .parameters = {.threads = options.threads},
                                                      .checker = LaunchChecker(code.operands),
                                                      .operands = {},
                                                      .description = description.dump()});
  std::ranges::copy(epsilons_of(steps_of(op)), kernel->parameters.eps.begin());
  std::ranges::transform(op.parts, kernel->parameters.inner.begin(), &Part::inner);
  // These point at the kernel's own names.
  kernel->operands = list_operands(kernel->code.operands);
  return kernel.release();
}

void launch(const normjit_kernel& kernel, const normjit_launch_args& args) {
  const Executable& executable = *kernel.code.executable;
  if (kernel.checker.check(args, executable)) {
    executable.launch(args, kernel.parameters);
  }
}

}  // namespace
}  // namespace nj

normjit_status normjit_kernel_create(normjit_context* context, const char* op_json,
                                     const char* options_json, normjit_kernel** out_kernel) {
  return nj::guarded([&] {
    nj::require_pointer(static_cast<void*>(out_kernel), "out_kernel");
    *out_kernel = nullptr;
    nj::require_pointer(op_json, "op_json");
    const nj::Op op = nj::parse_op(nj::parse_argument(op_json, "the op description"));
    const nj::KernelOptions options =
        nj::parse_kernel_options(nj::parse_argument(options_json, "the kernel's options"));
    *out_kernel = nj::create_kernel(nj::context_or_default(context), op, options);
  });
}

void normjit_kernel_destroy(normjit_kernel* kernel) {
  nj::guarded([&] { delete kernel; });
}

const char* normjit_kernel_describe(const normjit_kernel* kernel) {
  return kernel == nullptr ? "null" : kernel->description.c_str();
}

const normjit_operand_info* normjit_kernel_operands(const normjit_kernel* kernel,
                                                    size_t* out_count) {
  if (out_count != nullptr) {
    *out_count = kernel == nullptr ? 0 : kernel->operands.size();
  }
  return kernel == nullptr ? nullptr : kernel->operands.data();
}

size_t normjit_kernel_workspace_size(const normjit_kernel* kernel, int64_t rows) {
  return kernel == nullptr || rows < 0 ? 0 : kernel->code.executable->workspace_size(rows);
}

normjit_status normjit_launch(const normjit_kernel* kernel, const normjit_launch_args* args) {
  return nj::status_of([&] {
    nj::require_pointer(kernel, "kernel");
    nj::require_pointer(args, "args");
    // The copy would be a large part of a small launch, so only another release's struct gets one.
    if (args->struct_size == sizeof *args) {
      nj::launch(*kernel, *args);
    } else {
      nj::launch(*kernel, nj::read_struct(args, offsetof(normjit_launch_args, workspace),
                                          "normjit_launch_args"));
    }
  });
}
