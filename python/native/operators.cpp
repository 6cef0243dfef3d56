// PaddlePaddle's and PyTorch's operators in normjit.ops. The rules are the runtime's.
#include <optional>
#include <vector>

#include "python/native/module.h"
#include "python/native/operator_call.h"
#include "runtime/core/error.h"
#include "runtime/operators/rules.h"

namespace nj::python {
namespace {

using operators::TorchArguments;
using Eps = std::optional<double>;

// A sequence of sizes, or one size.
Dims read_sizes(std::string_view name, PyObject* object) {
  const Object items = Object::take(PySequence_Check(object) != 0 ? PySequence_Tuple(object)
                                                                  : PyTuple_Pack(1, object));
  std::vector<int64_t> sizes;
  for (Py_ssize_t index = 0; index < PyTuple_Size(items); ++index) {
    try {
      sizes.push_back(read_integer(item(items, index)));
    } catch (const PythonError&) {
      take_exception();
      raise(PyExc_TypeError,
            fmt::format("{} is {}, but must be a sequence of integers", name, repr(object)));
    }
  }
  return read_shape(name, sizes.data(), sizes.size());
}

Gradients read_gradients(PyObject* output_mask) {
  const std::vector<bool> mask = read_output_mask(output_mask, 3);
  return {.x = mask[0], .weight = mask[1], .bias = mask[2]};
}

Eps read_eps(PyObject* object) {
  if (object == Py_None) {
    return std::nullopt;
  }
  const double eps = PyFloat_AsDouble(object);
  if (PyErr_Occurred() != nullptr) {
    throw PythonError();
  }
  return eps;
}

// The arguments that PyTorch's operators share.
struct TorchObjects {
  PyObject* input = nullptr;
  PyObject* normalized_shape = nullptr;
  PyObject* weight = Py_None;
  PyObject* bias = Py_None;

  TorchArguments read(OperatorCall& call, Eps eps = {}) const {
    return {.input = call.input("input", input),
            .normalized_shape = read_sizes("normalized_shape", normalized_shape),
            .weight = call.optional("weight", weight),
            .bias = call.optional("bias", bias),
            .eps = eps};
  }
};

Object fused_rms_norm_ext(const Arguments& arguments) {
  PyObject* x = nullptr;
  PyObject* scale = nullptr;
  double epsilon = 1e-5;
  PyObject* unused_name = nullptr;
  arguments.parse("OO|dO:fused_rms_norm_ext", {"x", "scale", "epsilon", "name"}, x, scale, epsilon,
                  unused_name);
  OperatorCall call;
  const Tensor& first = call.input("x", x);
  return call.run(operators::fused_rms_norm_ext(first, call.input("scale", scale), epsilon));
}

Object fast_ln(const Arguments& arguments) {
  PyObject* x = nullptr;
  PyObject* scale = nullptr;
  PyObject* bias = nullptr;
  double epsilon = 1e-5;
  arguments.parse("OOO|d:fast_ln", {"x", "scale", "bias", "epsilon"}, x, scale, bias, epsilon);
  OperatorCall call;
  const Tensor& first = call.input("x", x);
  return call.run(
      operators::fast_ln(first, call.input("scale", scale), call.input("bias", bias), epsilon));
}

Object layer_norm(const Arguments& arguments) {
  TorchObjects given;
  double eps = 1e-5;
  arguments.parse("OO|OOd:layer_norm", {"input", "normalized_shape", "weight", "bias", "eps"},
                  given.input, given.normalized_shape, given.weight, given.bias, eps);
  OperatorCall call;
  return item(call.run(operators::layer_norm(given.read(call, eps))), 0);
}

Object native_layer_norm(const Arguments& arguments) {
  TorchObjects given;
  double eps = 0;
  arguments.parse("OOOOd:native_layer_norm", {"input", "normalized_shape", "weight", "bias", "eps"},
                  given.input, given.normalized_shape, given.weight, given.bias, eps);
  OperatorCall call;
  return call.run(operators::native_layer_norm(given.read(call, eps)));
}

Object native_layer_norm_backward(const Arguments& arguments) {
  TorchObjects given;
  PyObject* grad_out = nullptr;
  PyObject* mean = nullptr;
  PyObject* rstd = nullptr;
  PyObject* output_mask = nullptr;
  arguments.parse(
      "OOOOOOOO:native_layer_norm_backward",
      {"grad_out", "input", "normalized_shape", "mean", "rstd", "weight", "bias", "output_mask"},
      grad_out, given.input, given.normalized_shape, mean, rstd, given.weight, given.bias,
      output_mask);
  OperatorCall call;
  const TorchArguments forward = given.read(call);
  return call.run(operators::native_layer_norm_backward(
      forward, call.input("grad_out", grad_out), call.input("mean", mean), call.input("rstd", rstd),
      read_gradients(output_mask)));
}

Object rms_norm(const Arguments& arguments) {
  TorchObjects given;
  PyObject* eps = Py_None;
  arguments.parse("OO|OO:rms_norm", {"input", "normalized_shape", "weight", "eps"}, given.input,
                  given.normalized_shape, given.weight, eps);
  OperatorCall call;
  return item(call.run(operators::rms_norm(given.read(call, read_eps(eps)))), 0);
}

// Raises what an operator would for this array alone.
Object check_array(const Arguments& arguments) {
  const char* name = nullptr;
  PyObject* array = nullptr;
  arguments.parse("sO:check_array", {"name", "array"}, name, array);
  view_array(name, array);
  return none();
}

}  // namespace

// Python reads a function's signature from the head of its documentation.
void bind_operators(PyObject* module) {
  define<fused_rms_norm_ext>(module, "fused_rms_norm_ext",
                             "fused_rms_norm_ext(x, scale, epsilon=1e-5, name=None)\n--\n\n"
                             "PaddlePaddle's RMSNorm over the last axis. Returns (y, invvar).");
  define<fast_ln>(module, "fast_ln",
                  "fast_ln(x, scale, bias, epsilon=1e-5)\n--\n\n"
                  "PaddlePaddle's LayerNorm over the last axis. Returns (y, mean, invvar).");
  define<layer_norm>(module, "layer_norm",
                     "layer_norm(input, normalized_shape, weight=None, bias=None, eps=1e-5)\n--\n\n"
                     "PyTorch's LayerNorm. Returns y.");
  define<native_layer_norm>(module, "native_layer_norm",
                            "native_layer_norm(input, normalized_shape, weight, bias, eps)\n--\n\n"
                            "PyTorch's LayerNorm with its statistics. Returns (y, mean, rstd).");
  define<native_layer_norm_backward>(
      module, "native_layer_norm_backward",
      "native_layer_norm_backward(grad_out, input, normalized_shape, mean, rstd, weight, bias, "
      "output_mask)\n--\n\n"
      "Returns (dx, dweight, dbias), with None for those that the mask leaves out.");
  define<rms_norm>(module, "rms_norm",
                   "rms_norm(input, normalized_shape, weight=None, eps=None)\n--\n\n"
                   "PyTorch's RMSNorm. Returns y.");
  define<check_array>(module, "check_array");
}

}  // namespace nj::python
