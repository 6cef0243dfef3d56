#include "runtime/api/launch_checks.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "runtime/api/view.h"
#include "runtime/core/error.h"

namespace nj {
namespace {

// More than any address space, and small enough that sums of a few offsets cannot overflow.
constexpr int64_t kMaxBytes = int64_t{1} << 58;

int64_t count_rows(const normjit_launch_args& args) {
  if ((args.flags & ~uint64_t{NORMJIT_LAUNCH_DEPENDENT}) != 0) {
    reject("flags has an unknown bit set: {:#x}", args.flags);
  }
  int64_t rows = 0;
  if (args.outer < 0 || args.inner < 0 || __builtin_mul_overflow(args.outer, args.inner, &rows) ||
      rows > kMaxBytes) {
    reject("outer ({}) times inner ({}) is not a valid row count", args.outer, args.inner);
  }
  return rows;
}

// Adds an axis to the range of `view`, and returns it.
View::Axis add_axis(View& view, const OperandSpec& spec, int64_t count, int64_t stride) {
  if (count <= 1 || spec.is_column_sum()) {
    return {.count = 1, .stride = 0};
  }
  int64_t stride_bytes = 0;
  int64_t span = 0;
  if (__builtin_mul_overflow(stride, size_of(spec.dtype), &stride_bytes) ||
      __builtin_mul_overflow(stride_bytes, count - 1, &span) || span > kMaxBytes ||
      span < -kMaxBytes) {
    reject("{} has a stride of {} over {} rows, which no memory can hold", name_of(spec.operand),
           stride, count);
  }
  (span < 0 ? view.begin : view.end) += span;
  return {.count = count, .stride = stride_bytes};
}

View dense_view(const void* data, int64_t bytes) {
  const int64_t address = address_of(data);
  return {.address = address,
          .row_bytes = bytes,
          .outer = {.count = 1, .stride = 0},
          .inner = {.count = 1, .stride = 0},
          .begin = address,
          .end = address + bytes};
}

View check_operand(const OperandSpec& spec, const normjit_launch_args& args) {
  const normjit_buffer& buffer = args.operands[index_of(spec.operand)];
  if (buffer.data == nullptr) {
    reject("the operand {} is missing: its data is null", name_of(spec.operand));
  }
  const int64_t alignment = size_of(real_type(spec.dtype));
  if ((address_of(buffer.data) & (alignment - 1)) != 0) {
    reject("{} is not aligned to the {} bytes of its type, {}", name_of(spec.operand), alignment,
           name_of(spec.dtype));
  }
  View view = dense_view(buffer.data, spec.row_bytes());
  view.outer = add_axis(view, spec, args.outer, buffer.outer_stride);
  view.inner = add_axis(view, spec, args.inner, buffer.inner_stride);
  if (spec.is_output && overlaps_itself(view)) {
    reject("the rows of the output {} overlap: they have {} elements, and the strides {} and {}",
           name_of(spec.operand), spec.width, buffer.outer_stride, buffer.inner_stride);
  }
  return view;
}

void check_pair(const OperandSpec& a, const View& a_view, const OperandSpec& b,
                const View& b_view) {
  const bool in_place = may_be_in_place(a, b) && a_view == b_view;
  if (!in_place && overlaps(a_view, b_view)) {
    reject("{} and {} overlap; an output may only be exactly the same view as a per-element input",
           name_of(a.operand), name_of(b.operand));
  }
}

}  // namespace

void check_workspace_memory(const void* workspace, size_t size, size_t needed,
                            std::string_view user) {
  constexpr uintptr_t kAlignment = 16;
  const size_t given = workspace == nullptr ? 0 : size;
  if (given < needed) {
    reject("the workspace has {} bytes, but this {} needs {}", given, user, needed);
  }
  if (reinterpret_cast<uintptr_t>(workspace) % kAlignment != 0) {
    reject("the workspace is not aligned to {} bytes", kAlignment);
  }
}

LaunchChecker::LaunchChecker(std::vector<OperandSpec> operands) : operands_(std::move(operands)) {
  for (size_t slot = 0; slot < kOperandCount; ++slot) {
    if (std::ranges::count(operands_, static_cast<Operand>(slot), &OperandSpec::operand) == 0) {
      unused_slots_.push_back(slot);
    }
  }
}

void LaunchChecker::check_no_extra_operands(const normjit_launch_args& args) const {
  for (const size_t slot : unused_slots_) {
    if (args.operands[slot].data != nullptr) {
      reject("{} was given, but this kernel's op has no such operand", kOperandNames[slot]);
    }
  }
}

bool LaunchChecker::check(const normjit_launch_args& args, const Executable& executable) const {
  const int64_t rows = count_rows(args);
  check_no_extra_operands(args);

  std::array<View, kOperandCount> views;
  std::array<const OperandSpec*, kOperandCount> specs;
  size_t count = 0;
  for (const OperandSpec& spec : operands_) {
    if (rows == 0 && !spec.is_column_sum()) {
      continue;  // Frameworks give empty tensors a null pointer.
    }
    views[count] = check_operand(spec, args);
    for (size_t other = 0; other < count; ++other) {
      if (ranges_meet(views[other], views[count]) && (spec.is_output || specs[other]->is_output)) {
        check_pair(*specs[other], views[other], spec, views[count]);
      }
    }
    specs[count++] = &spec;
  }

  if (const size_t needed = executable.workspace_size(rows); needed > 0) {
    check_workspace_memory(args.workspace, args.workspace_size, needed, "launch");
    const View workspace = dense_view(args.workspace, static_cast<int64_t>(needed));
    for (size_t index = 0; index < count; ++index) {
      if (ranges_meet(workspace, views[index])) {
        reject("the workspace overlaps {}", name_of(specs[index]->operand));
      }
    }
  }
  return count > 0;
}

}  // namespace nj
