#include "runtime/api/launch_checks.h"

#include <algorithm>

#include "runtime/api/memory_check.h"
#include "runtime/core/error.h"
#include "runtime/devices/extents.h"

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

// `axis` has its stride in units of `size` bytes.
void add_axis(View& view, const OperandSpec& spec, View::Axis axis, int64_t size) {
  if (axis.count == 1) {
    return;
  }
  int64_t bytes = 0;
  int64_t span = 0;
  if (axis.count > 0 && (__builtin_mul_overflow(axis.stride, size, &bytes) ||
                         __builtin_mul_overflow(bytes, axis.count - 1, &span) || span > kMaxBytes ||
                         span < -kMaxBytes)) {
    reject("{} has a stride of {} over {} rows, which no memory can hold", spec.name, axis.stride,
           axis.count);
  }
  axis.stride = bytes;
  view.add_axis(axis);
}

// An operand of the layout `shared` has one row for all of the axis.
void add_row_axis(View& view, const OperandSpec& spec, View::Axis axis, Layout shared) {
  if (spec.layout == shared && axis.count > 1 && axis.stride != 0) {
    reject("{} has a row for each {} index, so its other stride must be 0, not {}", spec.name,
           kLayoutNames.at(static_cast<size_t>(shared)), axis.stride);
  }
  const bool is_summed = spec.is_output && (spec.layout == shared || spec.layout == Layout::column);
  // Along such an axis, it is the index that tells a cache's rows apart.
  const bool is_indexed = spec.addressing == Addressing::indexed && axis.stride == 0;
  if (!is_summed && !is_indexed) {
    add_axis(view, spec, axis, size_of(spec.dtype));
  }
}

void add_extent(View& view, const OperandSpec& spec, const normjit_launch_args& args) {
  const normjit_extent* extent = find_extent(args, spec.slot);
  if (extent == nullptr) {
    reject("{} needs a normjit_extent, which says where its {} lie", spec.name,
           spec.addressing == Addressing::planes ? "planes" : "rows");
  }
  const int64_t count = extent->count;
  if (count < 0 || (spec.addressing == Addressing::planes && count != spec.width)) {
    reject("the extent of {} cannot have the count {}", spec.name, count);
  }
  const int64_t page = extent->page_size;
  if (page != 0 && !spec.is_output) {
    reject("the extent of {} has a page_size, but only an output has pages", spec.name);
  }
  if (page < 0 || (page > 0 && count % page != 0)) {
    reject("the page_size of {} is {}, which does not divide its count, {}", spec.name, page,
           count);
  }
  const int64_t size = size_of(spec.dtype);
  add_axis(view, spec, {.count = page > 0 ? page : count, .stride = extent->stride, .number = 2},
           size);
  if (page > 0) {
    add_axis(view, spec, {.count = count / page, .stride = extent->page_stride, .number = 3}, size);
  }
}

void describe_arranged(View& view, const OperandSpec& spec, const normjit_launch_args& args) {
  const normjit_buffer& buffer = args.operands[index_of(spec.slot)];
  if (buffer.outer_stride != 0 || buffer.inner_stride != 0) {
    reject("{} has a layout of its own, so both its strides must be 0", spec.name);
  }
  const normjit_extent extent = extent_of(spec, args);
  if (extent.count < args.outer * args.inner || extent.count > kMaxBytes || extent.page_size != 0) {
    reject("the extent of {} must have no pages, and a count of at least the {} rows", spec.name,
           args.outer * args.inner);
  }
  const int64_t stride = spec.addressing == Addressing::tiles ? extent.count : extent.stride;
  view.start(buffer.data, extent.count * spec.run_bytes());
  add_axis(view, spec, {.count = spec.runs(), .stride = stride, .number = 1}, spec.run_bytes());
}

// The count of inner rows that an operand has.
int64_t inner_rows_of(const OperandSpec& spec, const normjit_launch_args& args) {
  if (spec.inner == 0) {
    return args.inner;
  }
  if (args.inner != 1 || args.outer > kMaxBytes / spec.inner) {
    reject("a launch of parts has tokens as outer, and 1 as inner, not {} and {}", args.outer,
           args.inner);
  }
  if (spec.ignores_inner() && args.operands[index_of(spec.slot)].inner_stride != 0) {
    reject("{} is the same for all of a part's inner rows, so its inner stride must be 0",
           spec.name);
  }
  return spec.inner;
}

void describe(View& view, const OperandSpec& spec, const normjit_launch_args& args) {
  const normjit_buffer& buffer = args.operands[index_of(spec.slot)];
  const int64_t inner = inner_rows_of(spec, args);
  // Frameworks give empty tensors a null pointer, and any strides.
  if ((args.outer == 0 || inner == 0) && !spec.is_column_sum()) {
    view.start(buffer.data, 0);
    return;
  }
  if (spec.is_arranged()) {
    describe_arranged(view, spec, args);
    return;
  }
  view.start(buffer.data,
             spec.addressing == Addressing::planes ? size_of(spec.dtype) : spec.row_bytes());
  add_row_axis(view, spec, {.count = inner, .stride = buffer.inner_stride, .number = 1},
               Layout::outer);
  add_row_axis(view, spec, {.count = args.outer, .stride = buffer.outer_stride, .number = 0},
               Layout::inner);
  if (spec.has_extent()) {
    add_extent(view, spec, args);
  }
}

}  // namespace

LaunchChecker::LaunchChecker(std::vector<OperandSpec> operands) : operands_(std::move(operands)) {
  for (size_t slot = 0; slot < kFixedNames.size(); ++slot) {
    if (std::ranges::count(operands_, static_cast<Operand>(slot), &OperandSpec::slot) == 0) {
      unused_slots_.push_back(slot);
    }
  }
}

// Programs that were written before the later slots had a use may leave anything in them.
void LaunchChecker::check_no_extra_operands(const normjit_launch_args& args) const {
  for (const size_t slot : unused_slots_) {
    if (args.operands[slot].data != nullptr) {
      reject("{} was given, but this kernel's op has no such operand", kFixedNames[slot]);
    }
  }
}

void LaunchChecker::check_extents_are_wanted(const normjit_launch_args& args) const {
  if (args.extents == nullptr || args.extent_count > kMaxOperands) {
    reject("extent_count is {}, but extents {}", args.extent_count,
           args.extents == nullptr ? "is null" : "can have only one for each operand");
  }
  for (const normjit_extent& extent : std::span(args.extents, args.extent_count)) {
    const auto takes_it = [&](const OperandSpec& spec) {
      return find_extent(args, spec.slot) == &extent && spec.has_extent() &&
             spec.addressing != Addressing::tiles;
    };
    if (std::ranges::none_of(operands_, takes_it)) {
      reject("extents[{}] is for slot {}, whose operand takes none, or has one already",
             &extent - args.extents, static_cast<int>(extent.operand));
    }
  }
}

bool LaunchChecker::check(const normjit_launch_args& args, const Executable& executable) const {
  const int64_t rows = count_rows(args);
  check_no_extra_operands(args);
  if (args.extent_count > 0) {
    check_extents_are_wanted(args);
  }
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
