// The usual call of one description's torch.library operator, which is what a traced graph makes.
//
// The dispatcher has already dealt with autograd and with tracers, so only the launch is left.
#include <memory>
#include <vector>

#include "python/native/dense_kernel.h"
#include "python/native/helper_type.h"
#include "python/native/torch_state.h"
#include "runtime/core/operand.h"

namespace nj::python {
namespace {

class OperatorShortcut {
 public:
  // `op` is the same text in each call, and has no parts. `tensors` is a list of its inputs, or of
  // all its operands. Returns a list of the outputs, or None if the call needs more.
  Object run(PyObject* op, PyObject* tensors) {
    const auto count = static_cast<size_t>(check_result(static_cast<int>(PyList_Size(tensors))));
    if (count == 0 || count > kMaxOperands) {
      return none();
    }
    Operands operands;
    for (size_t index = 0; index < count; ++index) {
      operands[index] = Object::share(PyList_GetItem(tensors, static_cast<Py_ssize_t>(index)));
      if (!is_plain_tensor(operands[index])) {
        return none();
      }
    }
    return none_if_refused([&] { return launch(op, operands, count); });
  }

 private:
  using Operands = std::array<Object, kMaxOperands>;

  Object launch(PyObject* op, Operands& operands, size_t count) {
    const Array first = view_array("x", operands[0]);
    const DenseKernel& kernel = kernel_for(op, first);
    const size_t all = kernel.operands().size();
    const size_t inputs = all - std::ranges::count_if(kernel.operands(), &OperandSpec::is_output);
    if ((count != inputs && count != all) ||
        !kernel.try_run(first, std::span(operands).first(all))) {
      return none();
    }
    Object outputs = Object::take(PyList_New(0));
    for (size_t index = inputs; index < all; ++index) {
      check_result(PyList_Append(outputs, operands[index]));
    }
    return outputs;
  }

  const DenseKernel& kernel_for(PyObject* op, const Array& first) {
    for (const auto& kernel : kernels_) {
      if (kernel->location() == first.location) {
        return *kernel;
      }
    }
    // Another thread may add one meanwhile, which does no harm.
    auto kernel = std::make_unique<DenseKernel>(read_text(op), first);
    return *kernels_.emplace_back(std::move(kernel));
  }

  std::vector<std::unique_ptr<DenseKernel>> kernels_;  // One for each device.
};

}  // namespace

void bind_operator_shortcut(PyObject* module) {
  using Type = HelperType<OperatorShortcut>;
  static std::array methods = {Type::method<&OperatorShortcut::run>("run"), PyMethodDef()};
  Type::add_to(module, "normjit.lib._native.OperatorShortcut", methods.data());
}

}  // namespace nj::python
