// torch_npu's operators in normjit.ops. The rules are the runtime's.
#include "python/native/module.h"
#include "python/native/operator_call.h"
#include "runtime/core/error.h"
#include "runtime/operators/npu_rules.h"

namespace nj::python {
namespace {

using operators::ByBranch;

constexpr double kDefaultEps = 1e-6;

Object norm_of_self(const Arguments& arguments, const char* format,
                    decltype(operators::npu_rms_norm)* rules) {
  PyObject* self = nullptr;
  PyObject* gamma = nullptr;
  double epsilon = kDefaultEps;
  arguments.parse(format, {"self", "gamma", "epsilon"}, self, gamma, epsilon);
  OperatorCall call;
  const Tensor& first = call.input("self", self);
  return call.run(rules(first, call.input("gamma", gamma), epsilon));
}

Object npu_rms_norm(const Arguments& arguments) {
  return norm_of_self(arguments, "OO|d:npu_rms_norm", operators::npu_rms_norm);
}

Object npu_gemma_rms_norm(const Arguments& arguments) {
  return norm_of_self(arguments, "OO|d:npu_gemma_rms_norm", operators::npu_gemma_rms_norm);
}

Object npu_rms_norm_backward(const Arguments& arguments) {
  PyObject* dy = nullptr;
  PyObject* self = nullptr;
  PyObject* gamma = nullptr;
  PyObject* rstd = nullptr;
  arguments.parse("OOOO:npu_rms_norm_backward", {"dy", "self", "gamma", "rstd"}, dy, self, gamma,
                  rstd);
  OperatorCall call;
  const Tensor& first = call.input("dy", dy);
  return call.run(operators::npu_rms_norm_backward(
      first, call.input("self", self), call.input("gamma", gamma), call.input("rstd", rstd)));
}

// The arguments that the operators with an addition share.
struct SumObjects {
  PyObject* x1 = nullptr;
  PyObject* x2 = nullptr;
  PyObject* gamma = nullptr;
  PyObject* beta = Py_None;
  double epsilon = kDefaultEps;

  operators::NormOfSum read(OperatorCall& call) const {
    return {.x1 = call.input("x1", x1),
            .x2 = call.input("x2", x2),
            .gamma = call.input("gamma", gamma),
            .beta = call.optional("beta", beta),
            .epsilon = epsilon};
  }
};

Object npu_add_rms_norm(const Arguments& arguments) {
  SumObjects given;
  arguments.parse("OOO|d:npu_add_rms_norm", {"x1", "x2", "gamma", "epsilon"}, given.x1, given.x2,
                  given.gamma, given.epsilon);
  OperatorCall call;
  const operators::NormOfSum norm = given.read(call);
  return call.run(operators::npu_add_rms_norm(norm.x1, norm.x2, norm.gamma, norm.epsilon));
}

// A library's dtype, or 1, which is PyTorch's number for it.
void require_int8(std::string_view name, PyObject* dtype) {
  const std::string text = repr(dtype);
  const bool is_int8 =
      text.find("int8") != std::string::npos && text.find("uint8") == std::string::npos;
  if (dtype != Py_None && text != "1" && !is_int8) {
    reject("{} is {}, but must be int8 or None", name, text);
  }
}

// Kernels only divide by a scale, so its library inverts one that is to be multiplied by.
const Tensor* read_scales(OperatorCall& operands, std::string_view name, PyObject* object,
                          bool divides) {
  if (object == Py_None || divides || !is_real(view_array(name, object).tensor.dtype)) {
    return operands.optional(name, object);
  }
  return &operands.input(name, call(framework_function("reciprocal"), object));
}

// Kernels read no integers as data, so its library converts them.
const Tensor* read_zero_points(OperatorCall& operands, std::string_view name, PyObject* object) {
  if (object == Py_None || view_array(name, object).tensor.dtype != DType::i32) {
    return operands.optional(name, object);
  }
  return &operands.input(name, call(framework_function("as_float32"), object));
}

Object npu_add_rms_norm_quant(const Arguments& arguments) {
  SumObjects given;
  ByBranch<PyObject*> scales = {nullptr, Py_None};
  ByBranch<PyObject*> zero_points = {nullptr, Py_None};
  int axis = -1;
  int divides = 1;
  PyObject* dtype = Py_None;
  arguments.parse("OOOOO|OOO$idpO:npu_add_rms_norm_quant",
                  {"x1", "x2", "gamma", "scales1", "zero_points1", "beta", "scales2",
                   "zero_points2", "axis", "epsilon", "div_mode", "dst_type"},
                  given.x1, given.x2, given.gamma, scales[0], zero_points[0], given.beta, scales[1],
                  zero_points[1], axis, given.epsilon, divides, dtype);
  if (axis != -1) {
    reject("axis is {}, but must be -1", axis);
  }
  require_int8("dst_type", dtype);
  if (scales[0] == Py_None) {
    raise(PyExc_TypeError, "scales1 must be an array, not None");
  }
  OperatorCall call;
  const operators::NormOfSum norm = given.read(call);
  return call.run(
      operators::npu_add_rms_norm_quant(norm,
                                        {read_scales(call, "scales1", scales[0], divides != 0),
                                         read_scales(call, "scales2", scales[1], divides != 0)},
                                        {read_zero_points(call, "zero_points1", zero_points[0]),
                                         read_zero_points(call, "zero_points2", zero_points[1])}));
}

// An empty one is the default, as None is.
std::optional<ByBranch<bool>> read_branches(PyObject* output_mask) {
  if (output_mask == Py_None ||
      (PySequence_Check(output_mask) != 0 && PySequence_Size(output_mask) == 0)) {
    return std::nullopt;
  }
  const std::vector<bool> mask = read_output_mask(output_mask, 2);
  return ByBranch<bool>{mask[0], mask[1]};
}

Object npu_add_rms_norm_dynamic_quant(const Arguments& arguments) {
  SumObjects given;
  ByBranch<PyObject*> smooth = {Py_None, Py_None};
  PyObject* output_mask = Py_None;
  PyObject* dtype = Py_None;
  arguments.parse("OOO|$OOOdOO:npu_add_rms_norm_dynamic_quant",
                  {"x1", "x2", "gamma", "smooth_scale1", "smooth_scale2", "beta", "epsilon",
                   "output_mask", "y_dtype"},
                  given.x1, given.x2, given.gamma, smooth[0], smooth[1], given.beta, given.epsilon,
                  output_mask, dtype);
  require_int8("y_dtype", dtype);
  OperatorCall call;
  const operators::NormOfSum norm = given.read(call);
  return call.run(operators::npu_add_rms_norm_dynamic_quant(
      norm, {call.optional("smooth_scale1", smooth[0]), call.optional("smooth_scale2", smooth[1])},
      read_branches(output_mask)));
}

}  // namespace

void bind_npu_operators(PyObject* module) {
  define<npu_rms_norm>(module, "npu_rms_norm",
                       "npu_rms_norm(self, gamma, epsilon=1e-6)\n--\n\n"
                       "torch_npu's RMSNorm. Returns (y, rstd).");
  define<npu_gemma_rms_norm>(module, "npu_gemma_rms_norm",
                             "npu_gemma_rms_norm(self, gamma, epsilon=1e-6)\n--\n\n"
                             "torch_npu's RMSNorm times 1 + gamma. Returns (y, rstd).");
  define<npu_rms_norm_backward>(module, "npu_rms_norm_backward",
                                "npu_rms_norm_backward(dy, self, gamma, rstd)\n--\n\n"
                                "The gradients of npu_rms_norm. Returns (dx, dgamma).");
  define<npu_add_rms_norm>(module, "npu_add_rms_norm",
                           "npu_add_rms_norm(x1, x2, gamma, epsilon=1e-6)\n--\n\n"
                           "torch_npu's RMSNorm of x1 + x2. Returns (y, rstd, x).");
  define<npu_add_rms_norm_quant>(
      module, "npu_add_rms_norm_quant",
      "npu_add_rms_norm_quant(x1, x2, gamma, scales1, zero_points1, beta=None, scales2=None, "
      "zero_points2=None, *, axis=-1, epsilon=1e-6, div_mode=True, dst_type=None)\n--\n\n"
      "RMSNorm of x1 + x2 as int8, by a scale for each column. Returns (y1, y2, x).");
  define<npu_add_rms_norm_dynamic_quant>(
      module, "npu_add_rms_norm_dynamic_quant",
      "npu_add_rms_norm_dynamic_quant(x1, x2, gamma, *, smooth_scale1=None, smooth_scale2=None, "
      "beta=None, epsilon=1e-6, output_mask=None, y_dtype=None)\n--\n\n"
      "RMSNorm of x1 + x2 as int8, with a scale for each row. Returns (y1, y2, x, scale1, "
      "scale2).");
}

}  // namespace nj::python
