#include "runtime/operators/tensor_launch.h"

#include <memory>

#include "runtime/api/memory_check.h"
#include "runtime/core/error.h"
#include "runtime/core/numeric.h"
#include "runtime/devices/passes.h"
#include "runtime/operators/copy.h"

namespace nj {
namespace {

// Gives dense copies the alignment that the fastest kernels want.
constexpr int64_t kAlignment = 256;

// The size of a tensor along one of a launch's `rank` leading axes.
int64_t size_along(const Binding& binding, size_t axis, size_t rank) {
  const size_t end = rank - binding.lacking;
  if (axis >= end || axis + binding.leading < end) {
    return 1;
  }
  return binding.tensor->shape[binding.extent_axes + axis + binding.leading - end];
}

// Zero where it broadcasts.
int64_t stride_along(const Binding& binding, size_t axis, size_t rank) {
  if (size_along(binding, axis, rank) <= 1) {
    return 0;
  }
  return binding.tensor
      ->strides[binding.extent_axes + axis + binding.leading + binding.lacking - rank];
}

struct AlignedDelete {
  void operator()(void* memory) const { operator delete(memory, std::align_val_t{kAlignment}); }
};

}  // namespace

TensorLaunch::TensorLaunch(const normjit_kernel& kernel, const Dims& rows,
                           std::span<const Binding> bindings)
    : kernel_(kernel), rows_(rows) {
  if (!has_parts() && sums_one_axis(kernel.code.operands)) {
    find_first_inner_axis(bindings);
  }
  slots_.reserve(bindings.size());
  for (size_t index = 0; index < bindings.size(); ++index) {
    add_slot(kernel.code.operands[index], bindings[index]);
  }
  merge_axes();
  // Neither column sums nor the numbers of rows can be carried from one launch to the next.
  if (!looped_.empty() &&
      (has_column_sums() || std::ranges::any_of(kernel.code.operands, &OperandSpec::is_arranged))) {
    make_it_one_launch();
  }
  kernel_workspace_ = kernel.code.executable->workspace_size(outer_.count * inner_.count);
  if (copies_size_ > 0) {
    kernel_workspace_ = round_up(static_cast<int64_t>(kernel_workspace_), kAlignment);
  }
}

bool TensorLaunch::has_column_sums() const {
  return std::ranges::any_of(kernel_.code.operands, &OperandSpec::is_column_sum);
}

void TensorLaunch::make_it_one_launch() {
  copy_all_but_dense_slots();
  merge_axes();
  if (!looped_.empty()) {
    reject(
        "the leading axes {} of the positions or the cache cannot be merged; make them contiguous",
        rows_.text());
  }
}

void TensorLaunch::find_first_inner_axis(std::span<const Binding> bindings) {
  const std::vector<OperandSpec>& specs = kernel_.code.operands;
  // A sum has every index of the side that it keeps, and one of the other.
  const auto suits = [&](size_t index, size_t first_inner) {
    const Layout layout = specs[index].layout;
    for (size_t axis = 0; axis < rows_.size(); ++axis) {
      const bool is_kept = layout == (axis < first_inner ? Layout::outer : Layout::inner);
      if (size_along(bindings[index], axis, rows_.size()) != (is_kept ? rows_[axis] : 1)) {
        return false;
      }
    }
    return true;
  };
  for (size_t first_inner = 0; first_inner <= rows_.size(); ++first_inner) {
    bool suits_all = true;
    for (size_t index = 0; index < specs.size(); ++index) {
      suits_all = suits_all && (!specs[index].is_column_sum() || suits(index, first_inner));
    }
    if (suits_all) {
      first_inner_axis_ = first_inner;
      return;
    }
  }
  std::string shapes;
  for (size_t index = 0; index < specs.size(); ++index) {
    if (specs[index].is_column_sum() && specs[index].layout != Layout::column) {
      shapes += fmt::format(", {} {}", bindings[index].name, bindings[index].tensor->shape.text());
    }
  }
  reject(
      "the leading axes {} must split into outer and inner ones, so that each of these gradients "
      "has all of its own and none of the others{}",
      rows_.text(), shapes);
}

void TensorLaunch::add_slot(const OperandSpec& spec, const Binding& binding) {
  const Tensor& tensor = *binding.tensor;
  Slot& slot = slots_.emplace_back(Slot{.spec = &spec, .binding = &binding, .strides = rows_});
  const size_t rank = rows_.size();
  const size_t first_inner = first_inner_axis_.value_or(rank);
  bool differs_by_outer = false;
  bool differs_by_inner = false;
  for (size_t axis = 0; axis < rank; ++axis) {
    slot.strides[axis] = stride_along(binding, axis, rank);
    (axis < first_inner ? differs_by_outer : differs_by_inner) |= slot.strides[axis] != 0;
  }
  slot.first_axis = differs_by_outer ? 0 : first_inner;
  slot.end_axis = differs_by_inner ? rank : first_inner;
  if (binding.extent != nullptr) {
    extents_.push_back(*binding.extent);
  }
  if (!tensor.is_dense_from(binding.first_row_axis()) && tensor.shape.product() > 0) {
    if (spec.has_extent()) {
      reject("{} is indexed, so its last axis must be contiguous", binding.name);
    }
    route_through_copy(slot);
  }
}

void TensorLaunch::route_through_copy(Slot& slot) {
  // It has no memory to copy, though the slot's range of axes may leave out the empty one.
  if (slot.binding->tensor->shape.product() == 0) {
    return;
  }
  const Binding& binding = *slot.binding;
  int64_t elements = binding.tensor->shape.last(binding.tensor->rank() - binding.leading).product();
  for (size_t axis = slot.end_axis; axis-- > slot.first_axis;) {
    slot.strides[axis] = elements;
    elements *= rows_[axis];
  }
  slot.copy_offset = static_cast<int64_t>(copies_size_);
  copies_size_ += round_up(bytes_of(slot.spec->dtype, elements), kAlignment);
}

void TensorLaunch::copy_all_but_dense_slots() {
  for (Slot& slot : slots_) {
    if (!slot.is_copied() && !slot.spec->has_extent() && !whole_view(slot).is_dense_from(0)) {
      route_through_copy(slot);
    }
  }
}

// The leading axes from `first` up to `end`, as few as they can be and the innermost first.
std::span<TensorLaunch::Axis> TensorLaunch::merged(size_t first, size_t end,
                                                   std::span<Axis> room) const {
  const bool has_rows = rows_.product() > 0;
  size_t count = 0;
  for (size_t axis = end; axis-- > first;) {
    const auto continues_last = [&](const Slot& slot) {
      const Axis& last = room[count - 1];
      return slot.strides[axis] == slot.strides[last.innermost] * last.count ||
             (!has_rows && !slot.spec->is_column_sum());
    };
    if (rows_[axis] == 0) {
      room[0] = {.count = 0};
      return room.first(1);
    }
    if (rows_[axis] == 1) {
      continue;
    }
    if (count > 0 && std::ranges::all_of(slots_, continues_last)) {
      room[count - 1].count *= rows_[axis];
    } else {
      room[count++] = {.count = rows_[axis], .innermost = axis};
    }
  }
  return room.first(count);
}

void TensorLaunch::merge_axes() {
  looped_.clear();
  if (first_inner_axis_) {
    merge_each_side(*first_inner_axis_);
    return;
  }
  std::array<Axis, Dims::kCapacity> room;
  std::span<Axis> axes = merged(0, rows_.size(), room);
  // The kernel gets the longest, which makes for the fewest launches.
  for (; axes.size() > (has_parts() ? 1U : 2U); axes = axes.first(axes.size() - 1)) {
    const auto shortest = std::ranges::min_element(axes, {}, &Axis::count);
    looped_.push_back(*shortest);
    std::copy(shortest + 1, axes.end(), shortest);
  }
  outer_ = axes.empty() ? Axis() : axes.back();
  inner_ = axes.size() > 1 ? axes.front() : Axis();
}

void TensorLaunch::merge_each_side(size_t first_inner) {
  const auto merge_side = [&](size_t first, size_t end) {
    std::array<Axis, Dims::kCapacity> room;
    const std::span<Axis> axes = merged(first, end, room);
    if (axes.empty()) {
      return Axis();
    }
    looped_.insert(looped_.end(), axes.begin() + 1, axes.end());
    return axes.front();
  };
  outer_ = merge_side(0, first_inner);
  inner_ = merge_side(first_inner, rows_.size());
}

// The caller's tensor, with the slot's range of the launch's leading axes in place of its own.
Tensor TensorLaunch::whole_view(const Slot& slot) const {
  const Binding& binding = *slot.binding;
  const Tensor& tensor = *binding.tensor;
  const size_t rank = rows_.size();
  Tensor view{.data = tensor.data, .dtype = tensor.dtype};
  for (size_t axis = slot.first_axis; axis < slot.end_axis; ++axis) {
    view.shape.push_back(rows_[axis]);
    view.strides.push_back(stride_along(binding, axis, rank));
  }
  view.shape.append(tensor.shape.last(tensor.rank() - binding.leading));
  view.strides.append(tensor.strides.last(tensor.rank() - binding.leading));
  return view;
}

void TensorLaunch::copy(bool outputs, void* copies, void* stream) const {
  for (const Slot& slot : slots_) {
    if (slot.is_copied() && slot.spec->is_output == outputs) {
      const Tensor given = whole_view(slot);
      const Tensor dense =
          dense_tensor(advance(copies, slot.copy_offset, 1), given.dtype, given.shape);
      copy_tensor(kernel_.code.target.family, outputs ? given : dense, outputs ? dense : given,
                  stream);
    }
  }
}

void TensorLaunch::launch(normjit_launch_args& args, void* copies,
                          const KernelParameters& parameters) const {
  int64_t launches = 1;
  for (const Axis& axis : looped_) {
    launches *= axis.count;
  }
  for (int64_t index = 0; index < launches; ++index) {
    for (const Slot& slot : slots_) {
      int64_t offset = 0;
      int64_t rest = index;
      for (const Axis& axis : looped_) {
        offset += (rest % axis.count) * slot.strides[axis.innermost];
        rest /= axis.count;
      }
      const void* data =
          slot.is_copied() ? advance(copies, slot.copy_offset, 1) : slot.binding->tensor->data;
      args.operands[index_of(slot.spec->slot)] = {
          .data = advance(data, offset, size_of(slot.spec->dtype)),
          .outer_stride = outer_.count > 1 ? slot.strides[outer_.innermost] : 0,
          .inner_stride = inner_.count > 1 ? slot.strides[inner_.innermost] : 0};
      if (const int64_t in_part = slot.binding->inner_stride; in_part != 0) {
        args.operands[index_of(slot.spec->slot)].inner_stride =
            slot.is_copied() ? slot.spec->width : in_part;
      }
    }
    kernel_.code.executable->launch(args, parameters);
  }
}

void TensorLaunch::run(const normjit_run_options& resources,
                       const KernelParameters& parameters) const {
  // This looks at the caller's whole tensors. A single launch sees only some of their rows, or a
  // copy, and its check could fail after an earlier launch has written.
  MemoryCheck memory;
  for (const Slot& slot : slots_) {
    memory.add(slot.binding->name, *slot.spec,
               [&](View& view) { slot.binding->tensor->describe(view); });
  }
  if (rows_.product() == 0 && !has_column_sums()) {
    return;
  }

  void* workspace = resources.workspace;
  std::unique_ptr<void, AlignedDelete> own_workspace;
  if (const size_t needed = workspace_size(); needed > 0) {
    if (workspace == nullptr && traits_of(kernel_.code.target.family).uses_host_memory) {
      own_workspace.reset(operator new(needed, std::align_val_t{kAlignment}));
      workspace = own_workspace.get();
    } else {
      memory.check_workspace(resources.workspace, resources.workspace_size, needed);
    }
  }

  normjit_launch_args args = {};
  args.struct_size = sizeof args;
  args.outer = outer_.count;
  args.inner = inner_.count;
  args.workspace = workspace;
  args.workspace_size = kernel_workspace_;
  args.extents = extents_.data();
  args.extent_count = extents_.size();
  args.stream = resources.stream;
  args.parallel_for = resources.parallel_for;
  args.parallel_for_data = resources.parallel_for_data;
  void* const copies = advance(workspace, static_cast<int64_t>(kernel_workspace_), 1);
  copy(false, copies, resources.stream);
  launch(args, copies, parameters);
  copy(true, copies, resources.stream);
}

}  // namespace nj
