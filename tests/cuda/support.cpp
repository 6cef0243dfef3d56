#include "tests/cuda/support.h"

#include <fmt/core.h>

namespace nj::testing {

std::vector<std::string> cuda_toolchains() {
  if (NORMJIT_HAS_MLIR != 0) {
    return {"nvrtc", "mlir"};
  }
  return {"nvrtc"};
}

normjit::Kernel cuda_kernel(const Op& op, const std::string& toolchain,
                            const ScheduleKeys& schedule, const std::string& target) {
  session();  // It makes the device current.
  const normjit::Context context(fmt::format(R"({{"toolchain": "{}"}})", toolchain));
  return normjit::Kernel(to_json(op).dump(),
                         {.target = target, .schedule = schedule, .context = &context});
}

Data check_kernel(const normjit::Kernel& kernel, const Op& op, int64_t rows,
                  const DataOptions& data, const Placement& placement) {
  const Data inputs = random_inputs(op, rows, data);
  Data outputs = launch(kernel, rows, inputs, placement);
  expect_contract(op, rows, inputs, outputs);
  return outputs;
}

}  // namespace nj::testing
