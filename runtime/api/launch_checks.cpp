#include "runtime/api/launch_checks.h"

#include <algorithm>

#include "runtime/api/memory_check.h"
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

// `axis` has its stride in elements. An operand of the layout `shared` has one row for all of it.
void add_axis(View& view, const OperandSpec& spec, View::Axis axis, Layout shared) {
  if (spec.layout == shared && axis.count > 1 && axis.stride != 0) {
    reject("{} has a row for each {} index, so its other stride must be 0, not {}", spec.name,
           kLayoutNames.at(static_cast<size_t>(shared)), axis.stride);
  }
  const bool is_summed = spec.is_output && (spec.layout == shared || spec.layout == Layout::column);
  if (axis.count == 1 || is_summed) {
    return;
  }
  int64_t bytes = 0;
  int64_t span = 0;
  if (axis.count > 0 && (__builtin_mul_overflow(axis.stride, size_of(spec.dtype), &bytes) ||
                         __builtin_mul_overflow(bytes, axis.count - 1, &span) || span > kMaxBytes ||
                         span < -kMaxBytes)) {
    reject("{} has a stride of {} over {} rows, which no memory can hold", spec.name, axis.stride,
           axis.count);
  }
  axis.stride = bytes;
  view.add_axis(axis);
}

void describe(View& view, const OperandSpec& spec, const normjit_launch_args& args) {
  const normjit_buffer& buffer = args.operands[index_of(spec.slot)];
  // Frameworks give empty tensors a null pointer, and any strides.
  if ((args.outer == 0 || args.inner == 0) && !spec.is_column_sum()) {
    view.start(buffer.data, 0);
    return;
  }
  view.start(buffer.data, spec.row_bytes());
  add_axis(view, spec, {.count = args.inner, .stride = buffer.inner_stride, .number = 1},
           Layout::outer);
  add_axis(view, spec, {.count = args.outer, .stride = buffer.outer_stride, .number = 0},
           Layout::inner);
}

}  // namespace

LaunchChecker::LaunchChecker(std::vector<OperandSpec> operands) : operands_(std::move(operands)) {
  for (size_t slot = 0; slot < kFixedNames.size(); ++slot) {
    if (std::ranges::count(operands_, static_cast<Operand>(slot), &OperandSpec::slot) == 0) {
      unused_slots_.push_back(slot);
    }
  }
}

void LaunchChecker::check_no_extra_operands(const normjit_launch_args& args) const {
  for (const size_t slot : unused_slots_) {
    if (args.operands[slot].data != nullptr) {
      reject("{} was given, but this kernel's op has no such operand", kFixedNames[slot]);
    }
  }
}

bool LaunchChecker::check(const normjit_launch_args& args, const Executable& executable) const {
  const int64_t rows = count_rows(args);
  check_no_extra_operands(args);
  MemoryCheck memory;
  for (const OperandSpec& spec : operands_) {
    memory.add(spec.name, spec, [&](View& view) { describe(view, spec, args); });
  }
  if (const size_t needed = executable.workspace_size(rows); needed > 0) {
    memory.check_workspace(args.workspace, args.workspace_size, needed);
  }
  return memory.has_elements();
}

}  // namespace nj
