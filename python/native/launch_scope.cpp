#include "python/native/launch_scope.h"

#include "python/native/torch_threads.h"

namespace nj::python {
namespace {

normjit_run_options resources_of(const Array& first, int threads) {
  normjit_run_options resources = {};
  resources.threads = threads;
  if (first.location.family == Family::cpu) {
    if (threads == 0 && first.framework == Framework::torch) {
      use_torch_threads(resources);
    }
  } else if (first.api != nullptr &&
             first.api->current_stream(dlpack::DeviceType::cuda, first.location.device,
                                       &resources.stream) != 0) {
    throw PythonError();
  }
  return resources;
}

}  // namespace

LaunchScope::LaunchScope(const Array& first, int threads)
    : first_(first), resources_(resources_of(first, threads)) {
  if (first.location.family == Family::cuda) {
    device_.emplace(cuda::primary_context(first.location.device));
  }
}

const normjit_run_options& LaunchScope::resources(size_t workspace_size) {
  if (workspace_size > 0 && first_.location.family != Family::cpu) {
    const WithGil gil;
    const Array bytes =
        allocate_array("the workspace", first_, DType::i8, {static_cast<int64_t>(workspace_size)});
    workspace_ = bytes.object;
    resources_.workspace = const_cast<void*>(bytes.tensor.data);
    resources_.workspace_size = workspace_size;
  }
  return resources_;
}

void LaunchScope::finish() const {
  if (device_ && first_.api == nullptr) {
    cuda::driver().synchronize_stream(resources_.stream);
  }
}

}  // namespace nj::python
