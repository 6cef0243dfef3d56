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

// Returns JSON with the canonical description, the same as steps (none with parts), and the
// operands.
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
  const Json steps = op.parts.empty() ? to_json(in_steps(forward)).at("steps") : Json::Array();
  return to_python(
      Json(Json::Object{{"op", to_json(op)}, {"steps", steps}, {"operands", operands}}).dump());
}

// The operands of a call that has only their dtypes and shapes.
class PlannedCall {
 public:
  // `given` maps names to tuples of a dtype's name and a shape.
  PlannedCall(const Op& op, PyObject* given) : specs_(operands_of(op)), tensors_(specs_.size()) {
    for (size_t index = 0; index < specs_.size(); ++index) {
      const OperandSpec& spec = specs_[index];
      if (!spec.is_output || PyDict_GetItemString(given, spec.name.c_str()) != nullptr) {
        const Object pair = Object::take(PyMapping_GetItemString(given, spec.name.c_str()));
        const DType dtype = parse_dtype(read_text(item(pair, 0)), "the dtype of " + spec.name);
        tensors_[index] = dense_tensor(nullptr, dtype, read_sizes(spec.name, item(pair, 1)));
        given_.at(index) = &tensors_[index];
      }
    }
  }

  // Scales in columns are left to the launch: it is their strides that matter.
  void check() const {
    const OperandShapes shapes(specs_, given_);
    normjit_extent extent;
    for (size_t index = 0; index < specs_.size(); ++index) {
      if (given_.at(index) != nullptr && !specs_[index].is_arranged()) {
        shapes.bind(specs_[index], tensors_[index], extent);
      }
    }
  }

  Json allocated_outputs() const {
    const OperandShapes shapes(specs_, given_);
    Json::Object outputs;
    for (size_t index = 0; index < specs_.size(); ++index) {
      if (given_.at(index) == nullptr) {
        const Tensor tensor = shapes.output(specs_[index]);
        outputs.emplace_back(specs_[index].name,
                             Json::Array{library_name(tensor.dtype), to_array(tensor.shape),
                                         to_array(tensor.strides)});
      }
    }
    return outputs;
  }

 private:
  std::vector<OperandSpec> specs_;
  std::vector<Tensor> tensors_;
  std::array<const Tensor*, kMaxOperands> given_ = {};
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
