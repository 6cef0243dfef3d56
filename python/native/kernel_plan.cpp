// What a Kernel would take and return, told without compiling it and without arrays.
#include <vector>

#include "python/native/module.h"
#include "python/native/operand_shapes.h"
#include "runtime/core/error.h"
#include "runtime/core/op_operands.h"
#include "runtime/core/short_form.h"
#include "runtime/host/float_mode.h"

namespace nj::python {
namespace {

// The name that array libraries share, such as "bfloat16".
std::string_view library_name(DType dtype) {
  return format_of(dtype).spellings[0];
}

Json to_array(const Dims& sizes) {
  return Json::Array(sizes.begin(), sizes.end());
}

Dims read_sizes(std::string_view name, PyObject* tuple) {
  std::vector<int64_t> sizes;
  for (Py_ssize_t axis = 0; axis < PyTuple_Size(tuple); ++axis) {
    sizes.push_back(read_integer(item(tuple, axis)));
  }
  return read_shape(name, sizes.data(), sizes.size());
}

// Returns JSON with the canonical description, the same as steps, and the operands.
Object describe_op(const Arguments& arguments) {
  const char* text = nullptr;
  arguments.parse("s:describe_op", {"op"}, text);
  const DefaultFloatMode float_mode;
  const Op op = parse_op_text(text);
  Json::Array operands;
  for (const OperandSpec& spec : operands_of(op)) {
    operands.emplace_back(Json::Object{{"name", spec.name},
                                       {"dtype", library_name(spec.dtype)},
                                       {"per", kLayoutNames.at(static_cast<size_t>(spec.layout))},
                                       {"is_output", spec.is_output}});
  }
  Op forward = op;
  forward.backward = {};
  const Json steps = to_json(in_steps(forward)).at("steps");
  return to_python(
      Json(Json::Object{{"op", to_json(op)}, {"steps", steps}, {"operands", operands}}).dump());
}

// The operands of a call that has only their dtypes and shapes.
class PlannedCall {
 public:
  // `given` maps names to tuples of a dtype's name and a shape.
  PlannedCall(const Op& op, PyObject* given) : specs_(operands_of(op)), given_(given) {
    const OperandSpec& first = specs_.front();
    const Dims shape = given_shape(first);
    if (shape.empty() || shape.back() != first.width) {
      reject("{} has shape {}, but its last axis must be this kernel's hidden, {}", first.name,
             shape.text(), first.width);
    }
    rows_ = shape.first(shape.size() - 1);
  }

  void check() const {
    for (const OperandSpec& spec : specs_) {
      if (is_given(spec)) {
        count_leading_axes(spec, given_shape(spec), rows_);
      }
    }
  }

  Json allocated_outputs() const {
    Json::Object outputs;
    for (const OperandSpec& spec : specs_) {
      if (!is_given(spec)) {
        const Tensor tensor = dense_tensor(nullptr, spec.dtype, allocated_shape(spec));
        outputs.emplace_back(spec.name, Json::Array{library_name(tensor.dtype),
                                                    to_array(tensor.shape),
                                                    to_array(tensor.strides)});
      }
    }
    return outputs;
  }

 private:
  bool is_given(const OperandSpec& spec) const {
    return PyDict_GetItemString(given_, spec.name.c_str()) != nullptr;
  }

  Dims given_shape(const OperandSpec& spec) const {
    const Object pair = Object::take(PyMapping_GetItemString(given_, spec.name.c_str()));
    const DType dtype = parse_dtype(read_text(item(pair, 0)), "the dtype of " + spec.name);
    if (dtype != spec.dtype) {
      reject("{} has dtype {}, but this kernel takes {}", spec.name, name_of(dtype),
             name_of(spec.dtype));
    }
    return read_sizes(spec.name, item(pair, 1));
  }

  Dims allocated_shape(const OperandSpec& spec) const {
    const OperandSpec* input =
        spec.name.starts_with('d') ? find_operand(specs_, spec.name.substr(1)) : nullptr;
    const bool is_gradient = input != nullptr && !input->is_output && input->layout == spec.layout;
    return is_gradient ? gradient_shape(spec, given_shape(*input), rows_)
                       : usual_shape(spec, rows_);
  }

  std::vector<OperandSpec> specs_;
  PyObject* given_;
  Dims rows_;
};

// Returns JSON with the dtype, shape and strides of each output that a call would allocate. With
// `checks` it rejects what a call would; without, the operands need not fit one another.
Object plan_call(const Arguments& arguments) {
  const char* text = nullptr;
  PyObject* given = nullptr;
  int checks = 0;
  arguments.parse("sOp:plan_call", {"op", "given", "checks"}, text, given, checks);
  const DefaultFloatMode float_mode;
  const PlannedCall call(parse_op_text(text), given);
  if (checks != 0) {
    call.check();
  }
  return to_python(call.allocated_outputs().dump());
}

}  // namespace

void bind_kernel_plan(PyObject* module) {
  define<describe_op>(module, "describe_op");
  define<plan_call>(module, "plan_call");
}

}  // namespace nj::python
