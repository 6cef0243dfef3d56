#include "python/native/array_checks.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

#include "runtime/core/error.h"

namespace nj::python {
namespace {

// The bytes that hold a tensor's elements, from its data pointer. It must have elements.
struct Extent {
  int64_t begin = 0;
  int64_t end = 0;
};

Extent extent_of(const Tensor& tensor) {
  const int64_t size = size_of(tensor.dtype);
  Extent extent{.end = size};
  for (size_t axis = 0; axis < tensor.rank(); ++axis) {
    const int64_t reach = (tensor.shape[axis] - 1) * tensor.strides[axis] * size;
    (reach < 0 ? extent.begin : extent.end) += reach;
  }
  return extent;
}

// Those of PyTorch's own classes, which neither a subclass nor an instance can replace.
struct TorchMethods {
  PyObject* is_conj = nullptr;
  PyObject* is_neg = nullptr;
  PyObject* storage_offset = nullptr;
  PyObject* untyped_storage = nullptr;
};

const TorchMethods& torch_methods() {
  static TorchMethods methods;  // An import may release the GIL, so must not hold a static's lock.
  if (methods.untyped_storage == nullptr) {
    const Object tensor = import_from("torch", "Tensor");
    methods = {.is_conj = attribute(tensor, "is_conj").release(),
               .is_neg = attribute(tensor, "is_neg").release(),
               .storage_offset = attribute(tensor, "storage_offset").release(),
               .untyped_storage = attribute(tensor, "untyped_storage").release()};
  }
  return methods;
}

Object ask(PyObject* method, const Array& array, bool is_subclass) {
  return is_subclass ? call(framework_function("ask_tensor"), method, array.object)
                     : call(method, array.object);
}

void check_storage(const Array& array, bool is_subclass) {
  const TorchMethods& methods = torch_methods();
  const int64_t size = size_of(array.tensor.dtype);
  const int64_t offset = read_integer(ask(methods.storage_offset, array, is_subclass));
  const int64_t bytes = PyObject_Size(ask(methods.untyped_storage, array, is_subclass));
  if (bytes < 0) {
    throw PythonError();
  }
  const int64_t end = extent_of(array.tensor).end;
  if (end > bytes || offset > (bytes - end) / size) {
    raise(
        import_from("normjit._errors", "StorageError"),
        fmt::format("{} has no memory for its elements: its storage has {} bytes, and it needs {} "
                    "from element {} on",
                    array.name, bytes, end, offset));
  }
  if (advance(array.tensor.data, -offset, size) == nullptr) {
    reject("{} has no memory of its own, as with a fake, functional or wrapper tensor", array.name);
  }
}

bool is_mapped(const void* address) {
  static const auto kPage = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  void* page = reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(address) / kPage * kPage);
  unsigned char is_resident = 0;
  return mincore(page, 1, &is_resident) == 0 || errno != ENOMEM;
}

}  // namespace

void check_torch_tensor(const Array& array, bool is_subclass) {
  if (array.tensor.shape.product() > 0) {
    check_storage(array, is_subclass);
  }
  const TorchMethods& methods = torch_methods();
  if (is_complex(array.tensor.dtype) && ask(methods.is_conj, array, is_subclass) == Py_True) {
    reject("{} is a lazily conjugated view; call .resolve_conj() on it", array.name);
  }
  if (ask(methods.is_neg, array, is_subclass) == Py_True) {
    reject("{} is a lazily negated view; call .resolve_neg() on it", array.name);
  }
}

void check_mapped(const Array& array) {
  const Tensor& tensor = array.tensor;
  if (array.location.family != Family::cpu || tensor.shape.product() == 0) {
    return;
  }
  const Extent extent = extent_of(tensor);
  if (!is_mapped(advance(tensor.data, extent.begin, 1)) ||
      !is_mapped(advance(tensor.data, extent.end - 1, 1))) {
    reject("{} has no memory for its elements: they lie outside this process's", array.name);
  }
}

}  // namespace nj::python
