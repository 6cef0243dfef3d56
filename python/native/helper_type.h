// Python types that hold one C++ object each, for the package's own use.
#pragma once

#include <utility>

#include "python/native/module.h"
#include "runtime/core/error.h"

namespace nj::python {

// `Content` has a default constructor, and methods that take objects and return one. Python calls
// those with positional arguments, and builds no tuple of them.
template <typename Content>
class HelperType {
 public:
  template <auto kMethod>
  static PyMethodDef method(const char* name) {
    const auto entry = +[](PyObject* self, PyObject* const* values, Py_ssize_t count) {
      return enter([&] { return invoke(*content_of(self), kMethod, values, count); });
    };
    return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(entry)), METH_FASTCALL,
            nullptr};
  }

  // `name` is a literal with the module's name in front. `methods` ends in an empty one, and lives
  // for good.
  static void add_to(PyObject* module, const char* name, PyMethodDef* methods) {
    auto slots = std::to_array<PyType_Slot>({{Py_tp_new, reinterpret_cast<void*>(create)},
                                             {Py_tp_dealloc, reinterpret_cast<void*>(destroy)},
                                             {Py_tp_methods, methods},
                                             {0, nullptr}});
    PyType_Spec spec = {name, sizeof(Instance), 0, Py_TPFLAGS_DEFAULT, slots.data()};
    const Object type = Object::take(PyType_FromSpec(&spec));
    check_result(PyModule_AddType(module, reinterpret_cast<PyTypeObject*>(+type)));
  }

 private:
  struct Instance {
    PyObject base;
    Content* content;
  };

  static Content*& content_of(PyObject* self) { return reinterpret_cast<Instance*>(self)->content; }

  template <typename... Parameters>
  static Object invoke(Content& content, Object (Content::*method)(Parameters...),
                       PyObject* const* values, Py_ssize_t count) {
    if (count != sizeof...(Parameters)) {
      raise(PyExc_TypeError, "wrong number of arguments");
    }
    return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      return (content.*method)(values[kIndex]...);
    }(std::index_sequence_for<Parameters...>());
  }

  static PyObject* create(PyTypeObject* type, PyObject* /*positional*/, PyObject* /*keywords*/) {
    return enter([&] {
      Object self = Object::take(PyType_GenericAlloc(type, 0));
      content_of(self) = new Content();
      return self;
    });
  }

  static void destroy(PyObject* self) {
    PyTypeObject* type = Py_TYPE(self);
    delete content_of(self);
    reinterpret_cast<freefunc>(PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF(type);
  }
};

// Whether `holds(key, value)` is true of each item. `dict` must be one.
template <typename Predicate>
bool all_items(PyObject* dict, const Predicate& holds) {
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t position = 0; PyDict_Next(dict, &position, &key, &value) != 0;) {
    if (!holds(key, value)) {
      return false;
    }
  }
  return true;
}

// Returns what `body` does, or None if it finds fault with an argument.
template <typename Body>
Object none_if_refused(const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    if (error.status() != NORMJIT_INVALID_ARGUMENT) {
      throw;
    }
  } catch (const PythonError&) {
    if (PyErr_ExceptionMatches(PyExc_ValueError) == 0) {
      throw;
    }
    PyErr_Clear();
  }
  return none();
}

inline Object intern(const char* text) {
  return Object::take(PyUnicode_InternFromString(text));
}

inline bool are_equal(PyObject* left, PyObject* right) {
  return left == right || check_result(PyObject_RichCompareBool(left, right, Py_EQ)) != 0;
}

}  // namespace nj::python
