#include "python/native/launch_scope.h"

#include "python/native/torch_threads.h"

namespace nj::python {
namespace {

// torch_npu's own launches wait in a queue on the host, which asking for its stream empties.
bool has_host_queue(const Array& first) {
  return first.location.family == Family::ascend && first.framework == Framework::torch;
}

normjit_run_options resources_of(const Array& first, int threads) {
  normjit_run_options resources = {};
  resources.threads = threads;
  if (first.location.family == Family::cpu) {
    if (threads == 0 && first.framework == Framework::torch) {
      use_torch_threads(resources);
    }
  } else if (first.api != nullptr && !has_host_queue(first)) {
    const dlpack::DeviceType type = first.location.family == Family::cuda
                                        ? dlpack::DeviceType::cuda
                                        : dlpack::DeviceType::extension;
    if (first.api->current_stream(type, first.location.device, &resources.stream) != 0) {
      throw PythonError();
    }
  }
  return resources;
}

}  // namespace

LaunchScope::LaunchScope(const Array& first, int threads)
    : first_(first), resources_(resources_of(first, threads)) {
  if (first.location.family == Family::cuda) {
    gpu_.emplace(cuda::primary_context(first.location.device));
  } else if (first.location.family == Family::ascend) {
    npu_.emplace(first.location.device);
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
  // This comes last, since even an allocation may have queued a fill.
  if (has_host_queue(first_)) {
    const WithGil gil;
    const Object stream = call(framework_function("npu_stream"), to_python(first_.location.device));
    resources_.stream = PyLong_AsVoidPtr(stream);
  }
  return resources_;
}

void LaunchScope::finish() const {
  if (first_.api != nullptr) {
    return;
  }
  if (gpu_) {
    cuda::driver().synchronize_stream(resources_.stream);
  } else if (npu_) {
    ascend::wait_for(resources_.stream);
  }
}

}  // namespace nj::python
