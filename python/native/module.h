// The parts of the extension module, and how Python calls into them.
#pragma once

#include <cxxabi.h>

#include <array>

#include "normjit/normjit.h"
#include "python/native/object.h"
#include "python/native/threads.h"

namespace nj::python {

void bind_cache(PyObject* module);
void bind_kernel(PyObject* module);
void bind_kernel_plan(PyObject* module);
void bind_operators(PyObject* module);
void bind_npu_operators(PyObject* module);
void bind_model(PyObject* module);
void bind_norm_shortcut(PyObject* module);
void bind_operator_shortcut(PyObject* module);
void bind_plain_array(PyObject* module);
void bind_shortcut(PyObject* module);

// Throws the error of a C call that failed.
void check(normjit_status status);

// Turns the exception being handled into Python's pending one. Call it from a catch block.
void set_python_error() noexcept;

// Runs the body of a call from Python. Returns its result, or null with an exception pending.
template <typename Body>
PyObject* enter(const Body& body) noexcept {
  const CallScope scope;
  try {
    return body().release();
  } catch (const abi::__forced_unwind&) {  // The call outlasted the interpreter.
    rest();
  } catch (...) {
    set_python_error();
    return nullptr;
  }
}

struct Arguments {
  PyObject* positional;
  PyObject* keywords;  // May be null.

  // `format` is that of PyArg_ParseTupleAndKeywords(), and `names` has one name for each value.
  template <typename... Values>
  void parse(const char* format, const std::array<const char*, sizeof...(Values) + 1>& names,
             Values&... values) const {
    if (PyArg_ParseTupleAndKeywords(positional, keywords, format, const_cast<char**>(names.data()),
                                    &values...) == 0) {
      throw PythonError();
    }
  }
};

// Adds a function to the module. `name` and `doc` must be literals.
void add_function(PyObject* module, const char* name, PyCFunctionWithKeywords function,
                  const char* doc);

template <Object (*Function)(const Arguments&)>
void define(PyObject* module, const char* name, const char* doc = nullptr) {
  const auto entry = [](PyObject* /*module*/, PyObject* positional, PyObject* keywords) {
    return enter([&] { return Function({positional, keywords}); });
  };
  add_function(module, name, entry, doc);
}

}  // namespace nj::python
