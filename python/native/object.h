// References to Python's objects, and calls on them. Everything here needs the GIL.
//
// The extension keeps to the stable ABI of Python 3.10, so that one build serves every later one.
#pragma once

#include <Python.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace nj::python {

// Thrown while Python's own exception is pending.
struct PythonError {};

// An owning reference, or null. A bare PyObject* is borrowed.
class Object {
 public:
  Object() = default;
  Object(const Object& other) : pointer_(other.pointer_) { Py_XINCREF(pointer_); }
  Object(Object&& other) noexcept : pointer_(other.release()) {}
  ~Object() { Py_XDECREF(pointer_); }

  Object& operator=(Object other) noexcept {
    std::swap(pointer_, other.pointer_);
    return *this;
  }

  // Takes the new reference that a function of Python's returned, or throws if it failed.
  static Object take(PyObject* result) {
    if (result == nullptr) {
      throw PythonError();
    }
    return Object(result);
  }

  // Adds a reference to the borrowed one that such a function returned.
  static Object share(PyObject* borrowed) {
    Py_XINCREF(borrowed);
    return take(borrowed);
  }

  operator PyObject*() const { return pointer_; }  // NOLINT(google-explicit-constructor)

  PyObject* release() { return std::exchange(pointer_, nullptr); }

 private:
  explicit Object(PyObject* pointer) : pointer_(pointer) {}

  PyObject* pointer_ = nullptr;
};

template <typename... Arguments>
Object call(PyObject* function, const Arguments&... arguments) {
  return Object::take(
      PyObject_CallFunctionObjArgs(function, static_cast<PyObject*>(arguments)..., nullptr));
}

// Throws if a function of Python's returned a negative number, as it does when it fails.
int check_result(int result);

[[noreturn]] void raise(PyObject* type, std::string_view message);

// Clears the pending exception and returns it. One that is no failure, such as KeyboardInterrupt,
// is thrown on.
Object take_exception();

Object attribute(PyObject* object, const char* name);

// A member of a module, which is imported if need be.
Object import_from(const char* module, const char* name);

// An item of a tuple.
Object item(PyObject* tuple, Py_ssize_t index);

// Puts `value` into a new tuple.
void set_item(PyObject* tuple, size_t index, Object value);

Object none();
Object to_python(int64_t value);
Object to_python(std::string_view text);

int64_t read_integer(PyObject* object);
std::string read_text(PyObject* object);
std::string repr(PyObject* object);

}  // namespace nj::python
