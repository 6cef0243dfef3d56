#include "runtime/operators/tensor_launch.h"

#include <memory>

#include "runtime/api/launch_checks.h"
#include "runtime/core/error.h"
#include "runtime/core/numeric.h"
#include "runtime/operators/copy.h"
#include "runtime/operators/overlap.h"

namespace nj {
namespace {

// Gives dense copies the alignment that the fastest kernels want.
constexpr int64_t kAlignment = 256;

std::string_view verb_for(Overlap overlap) {
  return overlap == Overlap::found ? "overlap" : "interleave too intricately to check for overlap";
}

struct AlignedDelete {
  void operator()(void* memory) const { operator delete(memory, std::align_val_t{kAlignment}); }
};

}  // namespace

void check_memory(std::string_view name, const Tensor& tensor, bool is_output) {
  if (tensor.shape.product() == 0) {
    return;
  }
  if (tensor.data == nullptr) {
    reject("{} has no memory: its data is null", name);
  }
  const auto alignment = static_cast<uintptr_t>(size_of(real_type(tensor.dtype)));
  if ((reinterpret_cast<uintptr_t>(tensor.data) & (alignment - 1)) != 0) {
    reject("{} is not aligned to the {} bytes of its type, {}", name, alignment,
           name_of(tensor.dtype));
  }
  for (size_t axis = 0; is_output && axis < tensor.rank(); ++axis) {
    if (tensor.shape[axis] > 1 && tensor.strides[axis] == 0) {
      reject("{} is broadcast along axis {}, but an output's elements cannot overlap", name, axis);
    }
  }
  const Overlap overlap = is_output ? find_self_overlap(tensor) : Overlap::none;
  if (overlap != Overlap::none) {
    reject("the elements of the output {} {}: it has shape {} and strides {}", name,
           verb_for(overlap), tensor.shape.text(), tensor.strides.text());
  }
}

TensorLaunch::TensorLaunch(const normjit_kernel& kernel, const Dims& rows,
                           std::span<const Binding> bindings)
    : kernel_(kernel), rows_(rows) {
  slots_.reserve(bindings.size());
  for (size_t index = 0; index < bindings.size(); ++index) {
    add_slot(kernel.code.operands[index], bindings[index]);
  }
  merge_axes();
  // Column sums cannot be carried from one launch to the next.
  if (!looped_.empty() && has_column_sums()) {
    copy_all_but_dense_slots();
    merge_axes();
  }
  kernel_workspace_ = kernel.code.executable->workspace_size(outer_.count * inner_.count);
  if (copies_size_ > 0) {
    kernel_workspace_ = round_up(static_cast<int64_t>(kernel_workspace_), kAlignment);
  }
}

bool TensorLaunch::has_column_sums() const {
  return std::ranges::any_of(kernel_.code.operands, &OperandSpec::is_column_sum);
}

void TensorLaunch::add_slot(const OperandSpec& spec, const Binding& binding) {
  const Tensor& tensor = *binding.tensor;
  Slot& slot = slots_.emplace_back(Slot{.spec = &spec, .binding = &binding, .strides = rows_});
  const size_t missing = rows_.size() - binding.leading;
  slot.shares_one_row = true;
  for (size_t axis = 0; axis < rows_.size(); ++axis) {
    const bool broadcasts = axis < missing || tensor.shape[axis - missing] <= 1;
    slot.strides[axis] = broadcasts ? 0 : tensor.strides[axis - missing];
    slot.shares_one_row = slot.shares_one_row && slot.strides[axis] == 0;
  }
  if (!tensor.is_dense_from(binding.leading) && tensor.shape.product() > 0) {
    route_through_copy(slot);
  }
}

void TensorLaunch::route_through_copy(Slot& slot) {
  int64_t elements = slot.spec->width;
  for (size_t axis = rows_.size(); !slot.shares_one_row && axis-- > 0;) {
    slot.strides[axis] = elements;
    elements *= rows_[axis];
  }
  slot.copy_offset = static_cast<int64_t>(copies_size_);
  copies_size_ += round_up(elements * size_of(slot.spec->dtype), kAlignment);
}

void TensorLaunch::copy_all_but_dense_slots() {
  for (Slot& slot : slots_) {
    if (!slot.is_copied() && !slot.shares_one_row && !whole_view(slot).is_dense_from(0)) {
      route_through_copy(slot);
    }
  }
}

void TensorLaunch::merge_axes() {
  outer_ = inner_ = {};
  looped_.clear();
  if (rows_.product() == 0) {
    outer_.count = 0;
    return;
  }
  std::array<Axis, Dims::kCapacity> axes;  // The innermost first.
  size_t count = 0;
  for (size_t axis = rows_.size(); axis-- > 0;) {
    const auto continues_last = [&](const Slot& slot) {
      const Axis& last = axes[count - 1];
      return slot.strides[axis] == slot.strides[last.innermost] * last.count;
    };
    if (rows_[axis] == 1) {
      continue;
    }
    if (count > 0 && std::ranges::all_of(slots_, continues_last)) {
      axes[count - 1].count *= rows_[axis];
    } else {
      axes[count++] = {.count = rows_[axis], .innermost = axis};
    }
  }
  // The kernel gets the two longest, which makes for the fewest launches.
  for (; count > 2; --count) {
    Axis* shortest = std::ranges::min_element(axes.data(), axes.data() + count, {}, &Axis::count);
    looped_.push_back(*shortest);
    std::copy(shortest + 1, axes.data() + count, shortest);
  }
  outer_ = count > 0 ? axes[count - 1] : Axis();
  inner_ = count > 1 ? axes[0] : Axis();
}

// The caller's tensor with every leading axis of the launch, or with none if its rows are all one.
Tensor TensorLaunch::whole_view(const Slot& slot) const {
  const Tensor& tensor = *slot.binding->tensor;
  const size_t leading = slot.binding->leading;
  const size_t missing = rows_.size() - leading;
  Tensor view{.data = tensor.data, .dtype = tensor.dtype};
  for (size_t axis = 0; !slot.shares_one_row && axis < rows_.size(); ++axis) {
    const bool broadcasts = axis < missing || tensor.shape[axis - missing] == 1;
    view.shape.push_back(rows_[axis]);
    view.strides.push_back(broadcasts ? 0 : tensor.strides[axis - missing]);
  }
  view.shape.append(tensor.shape.last(tensor.rank() - leading));
  view.strides.append(tensor.strides.last(tensor.rank() - leading));
  return view;
}

// This looks at the caller's whole tensors. A launch's own checks would see only some of their
// rows, or a copy, and could fail after an earlier launch has written.
void TensorLaunch::check_overlaps() const {
  for (size_t second = 1; second < slots_.size(); ++second) {
    for (size_t first = 0; first < second; ++first) {
      const OperandSpec& a_spec = *slots_[first].spec;
      const OperandSpec& b_spec = *slots_[second].spec;
      const Binding& a = *slots_[first].binding;
      const Binding& b = *slots_[second].binding;
      if ((!a_spec.is_output && !b_spec.is_output) ||
          (may_be_in_place(a_spec, b_spec) && is_same_view(*a.tensor, *b.tensor))) {
        continue;
      }
      if (const Overlap overlap = find_overlap(*a.tensor, *b.tensor); overlap != Overlap::none) {
        reject("{} and {} {}; an output may only be exactly the same view as a per-element input",
               a.name, b.name, verb_for(overlap));
      }
    }
  }
}

void TensorLaunch::check_workspace(const normjit_run_options& resources) const {
  const size_t needed = workspace_size();
  check_workspace_memory(resources.workspace, resources.workspace_size, needed, "call");
  const Tensor bytes = dense_tensor(resources.workspace, DType::i8, {static_cast<int64_t>(needed)});
  for (const Slot& slot : slots_) {
    if (const Overlap found = find_overlap(bytes, *slot.binding->tensor); found != Overlap::none) {
      reject("the workspace and {} {}", slot.binding->name, verb_for(found));
    }
  }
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
      args.operands[index_of(slot.spec->operand)] = {
          .data = advance(data, offset, size_of(slot.spec->dtype)),
          .outer_stride = outer_.count > 1 ? slot.strides[outer_.innermost] : 0,
          .inner_stride = inner_.count > 1 ? slot.strides[inner_.innermost] : 0};
    }
    kernel_.code.executable->launch(args, parameters);
  }
}

void TensorLaunch::run(const normjit_run_options& resources,
                       const KernelParameters& parameters) const {
  for (const Slot& slot : slots_) {
    check_memory(slot.binding->name, *slot.binding->tensor, slot.spec->is_output);
  }
  check_overlaps();
  if (rows_.product() == 0 && !has_column_sums()) {
    return;
  }

  void* workspace = resources.workspace;
  std::unique_ptr<void, AlignedDelete> own_workspace;
  if (const size_t needed = workspace_size(); needed > 0) {
    if (workspace == nullptr && kernel_.code.target.family == Family::cpu) {
      own_workspace.reset(operator new(needed, std::align_val_t{kAlignment}));
      workspace = own_workspace.get();
    } else {
      check_workspace(resources);
    }
  }

  normjit_launch_args args = {};
  args.struct_size = sizeof args;
  args.outer = outer_.count;
  args.inner = inner_.count;
  args.workspace = workspace;
  args.workspace_size = kernel_workspace_;
  args.stream = resources.stream;
  args.parallel_for = resources.parallel_for;
  args.parallel_for_data = resources.parallel_for_data;
  void* const copies = advance(workspace, static_cast<int64_t>(kernel_workspace_), 1);
  copy(false, copies, resources.stream);
  launch(args, copies, parameters);
  copy(true, copies, resources.stream);
}

}  // namespace nj
