// Modules, libraries, and the kernels in them.
#include <elf.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <string_view>

#include "tests/support/cuda/driver/api.h"

namespace nj::cuda_double {
namespace {

constexpr int kDefaultSharedLimit = 48 * 1024;

// NOLINTNEXTLINE(performance-enum-size)
enum FunctionAttribute : int {
  max_threads_per_block = 0,
  shared_size_bytes = 1,
  local_size_bytes = 3,
  max_dynamic_shared_size_bytes = 8,
  preferred_shared_memory_carveout = 9,
};

template <class T>
T read_at(const char* image, uint64_t offset) {
  T value;
  std::memcpy(&value, image + offset, sizeof(T));
  return value;
}

/// The double runs the PTX that -lineinfo leaves in a cubin, where each line ends in a zero byte.
Image read_cubin(const char* cubin) {
  const auto header = read_at<Elf64_Ehdr>(cubin, 0);
  require(header.e_machine == EM_CUDA, CUDA_ERROR_INVALID_IMAGE, "the ELF file is not a cubin");
  const auto section = [&](uint64_t index) {
    return read_at<Elf64_Shdr>(cubin, header.e_shoff + (index * header.e_shentsize));
  };
  const char* const names = cubin + section(header.e_shstrndx).sh_offset;
  for (uint64_t index = 0; index < header.e_shnum; ++index) {
    if (std::string_view(names + section(index).sh_name).starts_with(".nv_debug_ptx_txt")) {
      std::string text(cubin + section(index).sh_offset, section(index).sh_size);
      std::ranges::replace(text, '\0', '\n');
      const int arch_shift = header.e_ident[EI_ABIVERSION] >= 8 ? 8 : 0;
      return {parse_ptx(text), static_cast<int>((header.e_flags >> arch_shift) & 0xFF)};
    }
  }
  throw Error(CUDA_ERROR_INVALID_IMAGE, "the double needs a cubin compiled with -lineinfo");
}

void write_error_log(const char* message, unsigned count, const int* options, void** values) {
  constexpr int kBuffer = 5;
  constexpr int kBufferSize = 6;
  char* buffer = nullptr;
  size_t size = 0;
  for (unsigned index = 0; index < count; ++index) {
    if (options[index] == kBuffer) {
      buffer = static_cast<char*>(values[index]);
    } else if (options[index] == kBufferSize) {
      size = reinterpret_cast<uintptr_t>(values[index]);
    }
  }
  std::snprintf(buffer, buffer != nullptr ? size : 0, "%s", message);
}

Image read_image(const void* bytes, unsigned count, const int* options, void** values) {
  const auto* const text = static_cast<const char*>(bytes);
  require(text != nullptr, CUDA_ERROR_INVALID_VALUE, "the image is null");
  try {
    if (std::strncmp(text, ELFMAG, SELFMAG) == 0) {
      return read_cubin(text);
    }
    require(std::strstr(text, ".version") != nullptr, CUDA_ERROR_INVALID_IMAGE,
            "the image is neither a cubin nor PTX");
    return {parse_ptx(text)};
  } catch (const Error& error) {
    std::fprintf(stderr, "CUDA double: %s\n", error.what());
    write_error_log(error.what(), count, options, values);
    throw;
  }
}

/// CUDA 12.4 has PTX 8.4 and CUDA 13.0 has 9.0. CUDA 12.6 brought no new version.
int newest_ptx_version(int driver_version) {
  const int major = driver_version / 1000;
  const int minor = driver_version % 1000 / 10;
  return ((major - 4) * 10) + minor - (major == 12 && minor >= 6 ? 1 : 0);
}

void check_runs_on(const Image& image, int device) {
  const int arch = compute_capability(device);
  const int newest = newest_ptx_version(driver().machine.driver_version);
  require(!image.ptx.exact_target || image.ptx.target == arch, CUDA_ERROR_NO_BINARY_FOR_GPU,
          "the code is for exactly one other architecture");
  if (image.cubin_arch == 0) {
    require(image.ptx.version <= newest, CUDA_ERROR_UNSUPPORTED_PTX_VERSION,
            "the PTX version is newer than the driver");
    require(image.ptx.target <= arch, CUDA_ERROR_INVALID_PTX, "the PTX is for a newer device");
    return;
  }
  require(image.ptx.version / 10 <= newest / 10, CUDA_ERROR_INVALID_IMAGE,
          "the cubin is from a newer major version of CUDA than the driver");
  require(image.cubin_arch / 10 == arch / 10 && image.cubin_arch <= arch,
          CUDA_ERROR_NO_BINARY_FOR_GPU,
          "a cubin needs its own major architecture, with an equal or higher minor one");
  require(image.cubin_arch == arch || !is_tegra(device), CUDA_ERROR_NO_BINARY_FOR_GPU,
          "Tegra runs only the cubins of its own architecture");
}

Image* add_image(Image contents) {
  Image* const image = driver().images.add(std::move(contents));
  for (const auto& program : image->ptx.kernels) {
    require(program->static_shared_bytes <= kDefaultSharedLimit, CUDA_ERROR_INVALID_PTX,
            "static shared memory is limited to 48 KB");
    driver().kernels.add({image, program});
  }
  ++driver().counters.images_loaded;
  return image;
}

void remove_image(Image* image) {
  check_no_capture("code is unloaded during a capture");
  driver().contexts.for_each([](Context& context) { finish(context); });
  driver().functions.remove_if([&](const Function& each) { return each.kernel->image == image; });
  driver().kernels.remove_if([&](const Kernel& each) { return each.image == image; });
  driver().images.remove(image);
}

Image& known_image(Image* handle, bool is_module) {
  Image& image = driver().images.at(handle);
  require((image.context != nullptr) == is_module, CUDA_ERROR_INVALID_HANDLE,
          "a module and a library are different things");
  return image;
}

Kernel& find_kernel(const Image& image, const char* name) {
  Kernel* found = nullptr;
  driver().kernels.for_each([&](Kernel& kernel) {
    if (kernel.image == &image && kernel.program->name == name) {
      found = &kernel;
    }
  });
  require(found != nullptr, CUDA_ERROR_NOT_FOUND, "the image has no kernel of that name");
  return *found;
}

int max_dynamic_shared(const Kernel& kernel, int device) {
  const auto set = kernel.max_dynamic_shared.find(device);
  return set != kernel.max_dynamic_shared.end()
             ? set->second
             : kDefaultSharedLimit - static_cast<int>(kernel.program->static_shared_bytes);
}

int read_attribute(int attribute, const Program& program, int dynamic_shared) {
  switch (attribute) {
    case max_threads_per_block:
      return static_cast<int>(program.max_threads);
    case shared_size_bytes:
      return static_cast<int>(program.static_shared_bytes);
    case local_size_bytes:
      return static_cast<int>(program.local_bytes);
    case max_dynamic_shared_size_bytes:
      return dynamic_shared;
    default:
      throw Error(CUDA_ERROR_INVALID_VALUE, "the double does not know this function attribute");
  }
}

/// Checks a new attribute value, and says whether it is an opt-in to more shared memory.
bool is_opt_in(int attribute, int value, const Program& program, int device) {
  if (attribute == preferred_shared_memory_carveout) {
    return false;
  }
  require(attribute == max_dynamic_shared_size_bytes, CUDA_ERROR_INVALID_VALUE,
          "this function attribute cannot be set");
  require(value >= 0 && value + int64_t{program.static_shared_bytes} <= shared_memory_limit(device),
          CUDA_ERROR_INVALID_VALUE, "static plus dynamic shared memory exceeds the device's limit");
  return true;
}

}  // namespace

Function& load_function(Kernel& kernel, Context& context) {
  if (!kernel.loaded.contains(&context)) {
    check_runs_on(*kernel.image, context.device);
    check_no_capture("a kernel is loaded during a capture");
    kernel.loaded[&context] = driver().functions.add({&kernel, &context});
  }
  return *kernel.loaded[&context];
}

int max_dynamic_shared(const Function& function) {
  return function.max_dynamic_shared.value_or(
      max_dynamic_shared(*function.kernel, function.context->device));
}

void unload_from(Context& context) {
  Driver& state = driver();
  state.functions.remove_if([&](const Function& each) { return each.context == &context; });
  state.kernels.remove_if([&](const Kernel& each) { return each.image->context == &context; });
  state.kernels.for_each([&](Kernel& each) { each.loaded.erase(&context); });
  state.images.remove_if([&](const Image& each) { return each.context == &context; });
}

void module_load(Image** module, const void* image) {
  module_load_ex(module, image, 0, nullptr, nullptr);
}

void module_load_ex(Image** module, const void* image, unsigned count, const int* options,
                    void** values) {
  Context& context = current_context();
  check_no_capture("a module is loaded during a capture");
  Image contents = read_image(image, count, options, values);
  contents.context = &context;
  check_runs_on(contents, context.device);
  *module = add_image(std::move(contents));
}

void module_unload(Image* module) {
  remove_image(&known_image(module, true));
}

void module_get_function(Function** function, Image* module, const char* name) {
  const Image& image = known_image(module, true);
  *function = &load_function(find_kernel(image, name), *image.context);
}

void library_load(Image** library, const void* image, const int* options, void** values,
                  unsigned count, const int* /*library_options*/, void** /*library_values*/,
                  unsigned /*library_count*/) {
  *library = add_image(read_image(image, count, options, values));
}

void library_unload(Image* library) {
  remove_image(&known_image(library, false));
}

void library_get_kernel(Kernel** kernel, Image* library, const char* name) {
  *kernel = &find_kernel(known_image(library, false), name);
}

void kernel_get_function(Function** function, Kernel* kernel) {
  *function = &load_function(driver().kernels.at(kernel), current_context());
}

void kernel_get_attribute(int* value, int attribute, Kernel* kernel, int device) {
  check_runs_on(*driver().kernels.at(kernel).image, device);
  *value = read_attribute(attribute, *kernel->program, max_dynamic_shared(*kernel, device));
}

void kernel_set_attribute(int attribute, int value, Kernel* kernel, int device) {
  check_runs_on(*driver().kernels.at(kernel).image, device);
  if (is_opt_in(attribute, value, *kernel->program, device)) {
    kernel->max_dynamic_shared[device] = value;
  }
}

void function_load(Function* function) {
  driver().functions.at(function);
}

void function_get_attribute(int* value, int attribute, Function* function) {
  const Function& known = driver().functions.at(function);
  *value = read_attribute(attribute, *known.kernel->program, max_dynamic_shared(known));
}

void function_set_attribute(Function* function, int attribute, int value) {
  Function& known = driver().functions.at(function);
  if (is_opt_in(attribute, value, *known.kernel->program, known.context->device)) {
    known.max_dynamic_shared = value;
  }
}

}  // namespace nj::cuda_double
