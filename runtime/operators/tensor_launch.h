// Launches a kernel on tensors of any rank and strides.
//
// A kernel sees two axes of dense rows. Leading axes are merged where every tensor allows it, and
// any that remain are looped over. A tensor whose rows are not dense goes through a dense copy in
// the workspace.
//
// A gradient that is a sum over one row axis is given with the shape of its input. That shape says
// which leading axes are the outer one, and which the inner. With parts, all leading axes are outer
// ones, and each operand has its inner rows after them.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "runtime/api/kernel.h"
#include "runtime/operators/tensor.h"

namespace nj {

// A tensor as one of the kernel's operands. Its axes are those of any extent, then leading ones,
// which broadcast to the launch's, then any of a part's inner rows, and then those of a row.
struct Binding {
  std::string_view name;  // For messages.
  const Tensor* tensor = nullptr;
  size_t leading = 0;
  size_t extent_axes = 0;
  size_t inner_axes = 0;
  size_t lacking = 0;        // How many of the launch's last leading axes it has no axis for.
  int64_t inner_stride = 0;  // In a part.
  const normjit_extent* extent = nullptr;

  size_t first_row_axis() const { return extent_axes + leading + inner_axes; }
};

class TensorLaunch {
 public:
  // `bindings` follow the order of the kernel's operands, and have their dtypes and widths. They,
  // their tensors and the kernel must outlive this object.
  TensorLaunch(const normjit_kernel& kernel, const Dims& rows, std::span<const Binding> bindings);

  size_t workspace_size() const { return kernel_workspace_ + copies_size_; }
  bool needs_copies() const { return copies_size_ > 0; }

  // Takes the workspace, the stream and the threads from `resources`.
  void run(const normjit_run_options& resources, const KernelParameters& parameters) const;

 private:
  struct Slot {
    const OperandSpec* spec;
    const Binding* binding;
    Dims strides;              // Of the memory that the kernel sees, for each axis of rows_.
    int64_t copy_offset = -1;  // Where the dense copy is, among the copies; negative for none.
    // The leading axes from `first_axis` up to `end_axis` hold all in which its rows differ.
    size_t first_axis = 0;
    size_t end_axis = 0;

    bool is_copied() const { return copy_offset >= 0; }
  };

  // Neighboring leading axes that count as one, with the strides of the innermost.
  struct Axis {
    int64_t count = 1;
    size_t innermost = 0;
  };

  bool has_column_sums() const;
  bool has_parts() const { return kernel_.parameters.inner[0] > 0; }
  void make_it_one_launch();
  void find_first_inner_axis(std::span<const Binding> bindings);
  void add_slot(const OperandSpec& spec, const Binding& binding);
  void route_through_copy(Slot& slot);
  std::span<Axis> merged(size_t first, size_t end, std::span<Axis> room) const;
  void merge_axes();
  void merge_each_side(size_t first_inner);
  void copy_all_but_dense_slots();
  Tensor whole_view(const Slot& slot) const;
  void copy(bool outputs, void* copies, void* stream) const;
  void launch(normjit_launch_args& args, void* copies, const KernelParameters& parameters) const;

  const normjit_kernel& kernel_;
  Dims rows_;
  std::optional<size_t> first_inner_axis_;  // Only if a gradient depends on it.
  std::vector<Slot> slots_;
  Axis outer_;
  Axis inner_;
  std::vector<Axis> looped_;
  std::vector<normjit_extent> extents_;
  size_t kernel_workspace_ = 0;
  size_t copies_size_ = 0;
};

}  // namespace nj
