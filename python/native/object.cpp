#include "python/native/object.h"

namespace nj::python {

int check_result(int result) {
  if (result < 0) {
    throw PythonError();
  }
  return result;
}

void raise(PyObject* type, std::string_view message) {
  PyErr_SetObject(type, to_python(message));
  throw PythonError();
}

Object take_exception() {
  if (PyErr_ExceptionMatches(PyExc_Exception) == 0) {
    throw PythonError();
  }
  PyObject* type = nullptr;
  PyObject* value = nullptr;
  PyObject* traceback = nullptr;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  Py_XDECREF(type);
  Py_XDECREF(traceback);
  return Object::take(value);
}

Object attribute(PyObject* object, const char* name) {
  return Object::take(PyObject_GetAttrString(object, name));
}

Object import_from(const char* module, const char* name) {
  return attribute(Object::take(PyImport_ImportModule(module)), name);
}

Object item(PyObject* tuple, Py_ssize_t index) {
  return Object::share(PyTuple_GetItem(tuple, index));
}

void set_item(PyObject* tuple, size_t index, Object value) {
  check_result(PyTuple_SetItem(tuple, static_cast<Py_ssize_t>(index), value.release()));
}

Object none() {
  return Object::share(Py_None);
}

Object to_python(int64_t value) {
  return Object::take(PyLong_FromLongLong(value));
}

// A message may quote a path, or text that was cut short, and so need not be UTF-8.
Object to_python(std::string_view text) {
  return Object::take(
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace"));
}

int64_t read_integer(PyObject* object) {
  const int64_t value = PyLong_AsLongLong(object);
  if (value == -1 && PyErr_Occurred() != nullptr) {
    throw PythonError();
  }
  return value;
}

std::string read_text(PyObject* object) {
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(object, &size);
  if (text == nullptr) {
    throw PythonError();
  }
  return {text, static_cast<size_t>(size)};
}

std::string repr(PyObject* object) {
  return read_text(Object::take(PyObject_Repr(object)));
}

}  // namespace nj::python
