// Kernel launches.
#include <algorithm>
#include <cstring>
#include <span>
#include <utility>

#include "tests/support/cuda/driver/api.h"

namespace nj::cuda_double {
namespace {

/// `handle` is a CUfunction, or a CUkernel, which is loaded into the stream's context on demand.
const Function& resolve_function(void* handle, const Stream& stream) {
  if (Kernel* kernel = driver().kernels.find(handle)) {
    return load_function(*kernel, *stream.context);
  }
  const Function& function = driver().functions.at(handle);
  require(function.context == stream.context, CUDA_ERROR_INVALID_HANDLE,
          "the function and the stream belong to different contexts");
  return function;
}

void check_shape(const LaunchConfig& config, const Function& function) {
  const auto within = [](const Dim3& size, const Dim3& limit) {
    return volume(size) != 0 && std::ranges::equal(size, limit, std::less_equal<>());
  };
  const Program& program = *function.kernel->program;
  require(within(config.grid, {0x7FFFFFFF, 65535, 65535}), CUDA_ERROR_INVALID_VALUE,
          "the grid is empty or too large");
  require(within(config.block, {1024, 1024, 64}) && volume(config.block) <= program.max_threads &&
              config.block == program.required_block.value_or(config.block),
          CUDA_ERROR_INVALID_VALUE, "the block is empty or of a size that the kernel forbids");
  require(config.shared_bytes <= static_cast<unsigned>(max_dynamic_shared(function)),
          CUDA_ERROR_INVALID_VALUE, "more dynamic shared memory than the kernel has opted in to");
}

struct Attributes {
  bool dependent = false;
  uint32_t cluster_blocks = 1;
};

uint32_t checked_cluster(const LaunchAttribute& attribute, const Dim3& grid) {
  constexpr int kPortableBlocks = 8;
  const int blocks = attribute.value[0];
  require(attribute.value[1] == 1 && attribute.value[2] == 1, CUDA_ERROR_NOT_SUPPORTED,
          "the double knows only clusters of one dimension");
  require(blocks > 0 && blocks <= kPortableBlocks && grid[0] % static_cast<uint32_t>(blocks) == 0,
          CUDA_ERROR_INVALID_CLUSTER_SIZE,
          "a cluster must have 1 to 8 blocks, and divide the grid");
  return static_cast<uint32_t>(blocks);
}

Attributes read_attributes(const LaunchConfig& config, const Stream& stream) {
  constexpr int kIgnore = 0;
  constexpr int kClusterDimension = 4;
  constexpr int kProgrammaticStreamSerialization = 6;
  Attributes all;
  for (const LaunchAttribute& attribute : std::span(config.attributes, config.attribute_count)) {
    if (attribute.id == kClusterDimension) {
      all.cluster_blocks = checked_cluster(attribute, config.grid);
    } else if (attribute.id != kIgnore) {
      require(attribute.id == kProgrammaticStreamSerialization, CUDA_ERROR_NOT_SUPPORTED,
              "the double does not know this launch attribute");
      all.dependent = attribute.value[0] != 0;
    }
  }
  require((!all.dependent && all.cluster_blocks == 1) ||
              compute_capability(stream.context->device) >= 90,
          CUDA_ERROR_NOT_SUPPORTED, "clusters and programmatic dependent launch need sm_90");
  require(!all.dependent || !stream.capture || driver().machine.driver_version >= 12030,
          CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
          "graphs have programmatic edges from CUDA 12.3 on");
  return all;
}

/// The buffer that CU_LAUNCH_PARAM_BUFFER_POINTER and _SIZE describe.
std::span<const std::byte> packed_parameters(void** extra) {
  const void* buffer = nullptr;
  size_t size = 0;
  for (; *extra != nullptr; extra += 2) {
    if (reinterpret_cast<uintptr_t>(extra[0]) == 1) {
      buffer = extra[1];
    } else {
      size = *static_cast<const size_t*>(extra[1]);
    }
  }
  return {static_cast<const std::byte*>(buffer), buffer != nullptr ? size : 0};
}

std::vector<std::byte> copy_parameters(const Program& program, void** parameters, void** extra) {
  if (extra != nullptr) {
    const std::span<const std::byte> packed = packed_parameters(extra);
    require(packed.size() == program.parameter_bytes, CUDA_ERROR_INVALID_VALUE,
            "the parameter buffer has the wrong size");
    return {packed.begin(), packed.end()};
  }
  std::vector<std::byte> bytes(program.parameter_bytes);
  for (const Parameter& parameter : program.parameters) {
    std::memcpy(&bytes[parameter.offset], *parameters++, parameter.size);
  }
  return bytes;
}

void run(Launch launch, Stream& stream) {
  launch.serial = driver().next_launch++;
  launch.predecessor = std::exchange(stream.last_launch, launch.serial);
  launch.memory = &driver().memory;
  launch.counters = &driver().counters;
  ++launch.counters->launches;
  launch.counters->dependent_launches += static_cast<int>(launch.dependent);
  interpret(launch);
}

}  // namespace

void launch_kernel(void* function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                   Stream* stream, void** parameters, void** extra) {
  const LaunchConfig config{
      {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, stream, nullptr, 0};
  launch_kernel_ex(&config, function, parameters, extra);
}

void launch_kernel_ex(const LaunchConfig* config, void* function, void** parameters, void** extra) {
  Stream& stream = resolve_stream(config->stream);
  const Function& loaded = resolve_function(function, stream);
  const std::shared_ptr<const Program>& program = loaded.kernel->program;
  const int device = stream.context->device;
  check_shape(*config, loaded);
  const auto [dependent, cluster_blocks] = read_attributes(*config, stream);
  require(program->parameters.empty() || (parameters == nullptr) != (extra == nullptr),
          CUDA_ERROR_INVALID_VALUE, "parameters must be passed in exactly one of the two ways");
  if (driver().machine.skip_kernels) {
    ++driver().counters.launches;
    driver().counters.dependent_launches += static_cast<int>(dependent);
    return;
  }
  const Launch launch{.program = program,
                      .grid = config->grid,
                      .block = config->block,
                      .cluster_blocks = cluster_blocks,
                      .dynamic_shared_bytes = config->shared_bytes,
                      .parameters = copy_parameters(*program, parameters, extra),
                      .device = device,
                      .dependent = dependent};
  enqueue(stream, [launch, handle = &loaded](Stream& running) {
    const Function* const still = driver().functions.find(handle);
    require(still != nullptr && still->kernel->program == launch.program, CUDA_ERROR_LAUNCH_FAILED,
            "the kernel was unloaded while a stream or a graph still needed it");
    run(launch, running);
  });
}

}  // namespace nj::cuda_double
