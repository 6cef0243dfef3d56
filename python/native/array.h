// Python's arrays as tensors, without copying. Everything here needs the GIL.
#pragma once

#include <string>
#include <string_view>

#include "python/native/dlpack.h"
#include "python/native/object.h"
#include "runtime/core/target.h"
#include "runtime/operators/tensor.h"

namespace nj::python {

// Numbered as in _frameworks.py.
enum class Framework : uint8_t { other, numpy, torch };

struct Location {
  Family family = Family::cpu;
  int device = 0;

  // Such as "cuda:1".
  std::string name() const;

  bool operator==(const Location&) const = default;
};

struct Array {
  std::string_view name;  // Of the argument, for messages.
  Object object;
  Tensor tensor;
  Location location;
  bool is_read_only = false;
  Framework framework = Framework::other;
  const dlpack::ExchangeApi* api = nullptr;
  Object capsule;              // Keeps an exported tensor alive.
  bool is_transposed = false;  // `object` has the columns of `tensor` as its rows, with padding.
};

// Rejects anything but an array in the memory of the CPU, a GPU or an NPU, of a known dtype.
Array view_array(std::string_view name, PyObject* object);

// A dense array with the same elements, which its library copies if need be. normjit has no kernel
// for such copies on an NPU.
Object dense_copy(const Array& array);

// Rejects an array that is not where `first` is.
void require_same_location(const Array& array, const Array& first);

// A dense, uninitialized array where `like` is. Once it is filled, pass it to hand_over().
Array allocate_array(std::string_view name, const Array& like, DType dtype, const Dims& shape);

// The same, with the dtype, shape and strides of `layout`: dense, or a matrix of dense columns.
Array allocate_output(std::string_view name, const Array& like, const Tensor& layout);

// An array from either of those as an object of the caller's kind.
Object hand_over(const Array& allocated, const Array& like);

// A function of normjit._frameworks, which has what is easier said in Python.
Object framework_function(const char* name);

}  // namespace nj::python
