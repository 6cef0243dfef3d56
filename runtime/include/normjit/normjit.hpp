// The C++20 API of normjit: typed, header-only wrappers over normjit.h. Failures throw Error.
#ifndef NORMJIT_NORMJIT_HPP
#define NORMJIT_NORMJIT_HPP

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

#include "normjit/normjit.h"
#include "normjit/op.hpp"

namespace normjit {

/// A failed call: its status, and its message as what().
class Error : public std::runtime_error {
 public:
  Error(normjit_status status, const char* message)
      : std::runtime_error(message), status_(status) {}

  normjit_status status() const { return status_; }

 private:
  normjit_status status_;
};

/// Throws the error of a C call that failed.
inline void check(normjit_status status) {
  if (status != NORMJIT_OK) {
    throw Error(status, normjit_last_error());
  }
}

/// Finds and compiles kernels. See normjit_context_create() for the options.
class Context {
 public:
  explicit Context(const std::string& options_json = "{}") {
    normjit_context* context = nullptr;
    check(normjit_context_create(options_json.c_str(), &context));
    handle_.reset(context);
  }

  /// Warms this context up, or builds a bundle. See normjit_precompile().
  void precompile(const std::string& job_json) const {
    check(normjit_precompile(get(), job_json.c_str()));
  }

  /// See normjit_context_counters().
  normjit_counters counters() const {
    normjit_counters values = {};
    values.struct_size = sizeof values;
    check(normjit_context_counters(get(), &values));
    return values;
  }

  /// The C handle, which this object still owns.
  normjit_context* get() const { return handle_.get(); }

 private:
  std::unique_ptr<normjit_context, void (*)(normjit_context*)> handle_{nullptr,
                                                                       normjit_context_destroy};
};

/// How a kernel is created. See normjit_kernel_create().
struct KernelOptions {
  /// "cpu", "cuda", "ascend", or a named architecture such as "cuda:sm_90".
  std::string target = "cpu";
  /// The most threads that a CPU launch uses; zero for all that the process may.
  int threads = 0;
  /// Overrides of the target's own schedule.
  std::map<std::string, int64_t> schedule = {};
  /// Null for the process-wide context.
  const Context* context = nullptr;

  /// The options as normjit_kernel_create() takes them.
  std::string to_json() const {
    detail::JsonObject overrides;
    for (const auto& [name, value] : schedule) {
      overrides.add(name, std::to_string(value));
    }
    detail::JsonObject json;
    json.add("target", detail::json_string(target));
    json.add("threads", threads == 0 ? "null" : std::to_string(threads));
    json.add("schedule", overrides.text());
    return json.text();
  }
};

/// The arguments of a launch. The fields of normjit_launch_args, such as `stream`, are set
/// directly.
struct Launch : normjit_launch_args {
  /// There are `outer_rows * inner_rows` rows.
  explicit Launch(int64_t outer_rows, int64_t inner_rows = 1) : normjit_launch_args{} {
    struct_size = sizeof(normjit_launch_args);
    outer = outer_rows;
    inner = inner_rows;
  }

  /// Strides count elements. Leave them zero for an operand that all rows share, such as a weight.
  Launch& set(Operand operand, const void* data, int64_t outer_stride = 0,
              int64_t inner_stride = 0) {
    operands[static_cast<size_t>(operand)] = {
        .data = data, .outer_stride = outer_stride, .inner_stride = inner_stride};
    return *this;
  }

  /// The extents are not copied, so they must outlive the launch call.
  Launch& set_extents(std::span<const normjit_extent> all) {
    extents = all.data();
    extent_count = all.size();
    return *this;
  }
};

/// A compiled and loaded kernel. Many threads may launch it at once.
class Kernel {
 public:
  /// Finds or compiles the kernel and loads it. All slow work happens here.
  explicit Kernel(const Op& op, const KernelOptions& options = {})
      : Kernel(op.to_json(), options) {}

  /// The same, for a description in JSON.
  explicit Kernel(const std::string& op_json, const KernelOptions& options = {}) {
    normjit_context* context = options.context == nullptr ? nullptr : options.context->get();
    normjit_kernel* kernel = nullptr;
    check(normjit_kernel_create(context, op_json.c_str(), options.to_json().c_str(), &kernel));
    handle_.reset(kernel);
  }

  /// See normjit_launch().
  void launch(const normjit_launch_args& args) const { check(normjit_launch(get(), &args)); }

  /// The operands that a launch needs.
  std::span<const normjit_operand_info> operands() const {
    size_t count = 0;
    const normjit_operand_info* first = normjit_kernel_operands(get(), &count);
    return {first, count};
  }

  /// The slot of the operand with this name, for Launch::set(). Throws if there is none.
  Operand operand(std::string_view name) const {
    for (const normjit_operand_info& info : operands()) {
      if (info.name == name) {
        return static_cast<Operand>(info.operand);
      }
    }
    throw Error(NORMJIT_INVALID_ARGUMENT,
                ("this kernel has no operand " + detail::json_string(name)).c_str());
  }

  /// The bytes of workspace that a launch over `rows` rows needs.
  size_t workspace_size(int64_t rows) const { return normjit_kernel_workspace_size(get(), rows); }

  /// See normjit_kernel_describe().
  std::string_view describe() const { return normjit_kernel_describe(get()); }

  /// The C handle, which this object still owns.
  normjit_kernel* get() const { return handle_.get(); }

 private:
  std::unique_ptr<normjit_kernel, void (*)(normjit_kernel*)> handle_{nullptr,
                                                                     normjit_kernel_destroy};
};

}  // namespace normjit

#endif  // NORMJIT_NORMJIT_HPP
