#include "python/native/module.h"

#include "runtime/core/error.h"

namespace nj::python {
namespace {

// Like the extension's other static references, these are never released: that would happen after
// the interpreter has gone.
PyObject* error_type = nullptr;
PyObject* argument_error_type = nullptr;

PyObject* type_for(normjit_status status) {
  if (status == NORMJIT_OUT_OF_MEMORY) {
    return PyExc_MemoryError;
  }
  return status == NORMJIT_INVALID_ARGUMENT ? argument_error_type : error_type;
}

Object create_module() {
  static PyModuleDef definition = {
      PyModuleDef_HEAD_INIT, "_native", nullptr, -1, nullptr, nullptr, nullptr, nullptr, nullptr};
  Object module = Object::take(PyModule_Create(&definition));
  error_type = import_from("normjit._errors", "Error").release();
  argument_error_type = import_from("normjit._errors", "ArgumentError").release();
  check_result(PyModule_AddStringConstant(module, "version", normjit_version()));
  bind_cache(module);
  bind_kernel(module);
  bind_kernel_plan(module);
  bind_operators(module);
  bind_npu_operators(module);
  bind_model(module);
  bind_norm_shortcut(module);
  bind_operator_shortcut(module);
  bind_plain_array(module);
  bind_shortcut(module);
  stop_callers_at_exit();
  return module;
}

}  // namespace

void check(normjit_status status) {
  if (status != NORMJIT_OK) {
    throw Error(status, normjit_last_error());
  }
}

void set_python_error() noexcept {
  try {
    try {
      throw;
    } catch (const std::exception&) {
      std::string message;
      const normjit_status status = describe_current_exception(message);
      raise(type_for(status), message);
    }
  } catch (const PythonError&) {  // NOLINT(bugprone-empty-catch): it is pending.
  }
}

void add_function(PyObject* module, const char* name, PyCFunctionWithKeywords function,
                  const char* doc) {
  // Python keeps a pointer to the definition. The last one, of zeros, ends the table.
  auto* table = new std::array<PyMethodDef, 2>{};
  table->front() = {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function)),
                    METH_VARARGS | METH_KEYWORDS, doc};
  check_result(PyModule_AddFunctions(module, table->data()));
}

}  // namespace nj::python

PyMODINIT_FUNC PyInit__native() {  // NOLINT(readability-identifier-naming): Python names it.
  return nj::python::enter(nj::python::create_module);
}
