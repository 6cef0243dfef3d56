// The dtypes and shapes that a Kernel's operands have, given those of its inputs.
#pragma once

#include <span>

#include "runtime/operators/tensor_launch.h"

namespace nj::python {

class OperandShapes {
 public:
  // `given` follows the order of `specs`, and has every input. Both must outlive this object.
  OperandShapes(std::span<const OperandSpec> specs, std::span<const Tensor* const> given);

  // The leading axes of the launch.
  const Dims& rows() const { return rows_; }

  // The dtype, shape and strides of an output that the caller left out. It is dense, unless its
  // scales lie in columns. Rejects a cache, whose size only the caller knows.
  Tensor output(const OperandSpec& spec) const;

  // Checks a tensor's dtype and shape. The result points at it, and at `room` if it has an extent.
  Binding bind(const OperandSpec& spec, const Tensor& tensor, normjit_extent& room) const;

 private:
  const Tensor* input_called(std::string_view name) const;
  const Tensor* differentiated(const OperandSpec& spec) const;
  void find_rows_of_parts();
  Dims usual_shape(const OperandSpec& spec) const;
  [[noreturn]] void reject_shape(const OperandSpec& spec, const Dims& shape) const;

  bool suits(const OperandSpec& spec, const Dims& leading) const;
  void bind_strided(const OperandSpec& spec, Binding& binding) const;
  void bind_in_part(const OperandSpec& spec, Binding& binding) const;
  void bind_index(const OperandSpec& spec, Binding& binding, normjit_extent& extent) const;
  void bind_cache(const OperandSpec& spec, Binding& binding, normjit_extent& extent) const;
  void bind_arranged(const OperandSpec& spec, Binding& binding, normjit_extent& extent) const;

  std::span<const OperandSpec> specs_;
  std::span<const Tensor* const> given_;
  Dims rows_;
  bool has_flat_parts_ = false;  // A part's inner rows lie end to end in the last axis.
};

}  // namespace nj::python
