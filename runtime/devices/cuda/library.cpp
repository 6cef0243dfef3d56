#include "runtime/devices/cuda/library.h"

namespace nj::cuda {
namespace {

// By default, a capture on any thread forbids calls that might synchronize, and is spoiled by them.
// Loading and unloading code is no part of any graph, so this thread opts out while it does so.
class RelaxedCapture {
 public:
  explicit RelaxedCapture(const Driver& api) : driver_(api) { exchange(); }

  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { exchange(); }

 private:
  void exchange() { driver_.exchange_capture_mode.unchecked(&mode_); }

  const Driver& driver_;
  int mode_ = kRelaxedCapture;
};

}  // namespace

Library::Library(const std::string& image)
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver takes a size in place of a pointer.
    : values_{log_.data(), reinterpret_cast<void*>(log_.size() - 1)} {
  const RelaxedCapture relaxed(driver_);
  check("cuLibraryLoadData",
        driver_.load_library.unchecked(&handle_, image.c_str(), options_.data(), values_.data(),
                                       options_.size(), nullptr, nullptr, 0));
}

// This fails harmlessly at exit and after fork(), when the driver is gone.
Library::~Library() {
  const RelaxedCapture relaxed(driver_);
  driver_.unload_library.unchecked(handle_);
}

KernelHandle Library::kernel(const char* name) const {
  KernelHandle kernel = nullptr;
  check("cuLibraryGetKernel", driver_.get_kernel.unchecked(&kernel, handle_, name));
  return kernel;
}

void Library::load_now(KernelHandle kernel) const {
  const RelaxedCapture relaxed(driver_);
  void* function = nullptr;
  check("cuKernelGetFunction", driver_.get_kernel_function.unchecked(&function, kernel));
}

void Library::check(std::string_view call, Result result) const {
  if (result != kSuccess) {
    fail_in_driver(call, result, log_.data());
  }
}

}  // namespace nj::cuda
