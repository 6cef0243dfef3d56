#include "python/native/array.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "python/native/array_checks.h"
#include "python/native/plain_array.h"
#include "runtime/core/error.h"

namespace nj::python {
namespace {

using dlpack::DataType;

DataType data_type_of(const Format& format) {
  return {format.dlpack_code, static_cast<uint8_t>(format.bits)};
}

struct ArrayType {
  PyObject* type = nullptr;
  Framework framework = Framework::other;
  bool is_subclass = false;
  const dlpack::ExchangeApi* api = nullptr;
  PyObject* empty = nullptr;  // The function of _frameworks.py that allocates.
};

// Null if `capsule` is something else.
template <typename Contents>
const Contents* open_capsule(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, Contents::kCapsuleName) == 0) {
    return nullptr;
  }
  return static_cast<Contents*>(PyCapsule_GetPointer(capsule, Contents::kCapsuleName));
}

// Looking at a type takes longer than a small launch, so the latest few are remembered.
ArrayType type_of(PyObject* object) {
  static std::array<ArrayType, 8> recent;
  static size_t next = 0;
  auto* type = reinterpret_cast<PyObject*>(Py_TYPE(object));
  for (const ArrayType& known : recent) {
    if (known.type == type) {
      return known;
    }
  }
  const Object found = call(framework_function("classify"), type);
  const auto* api = open_capsule<dlpack::ExchangeApi>(item(found, 2));
  const ArrayType fresh{
      .type = Object::share(type).release(),
      .framework = static_cast<Framework>(read_integer(item(found, 0))),
      .is_subclass = item(found, 1) == Py_True,
      .api = api != nullptr && api->version.major == dlpack::kMajorVersion ? api : nullptr,
      .empty = item(found, 3)};
  PyObject* forgotten = std::exchange(recent[next++ % recent.size()], fresh).type;
  Py_XDECREF(forgotten);
  return fresh;
}

DType read_dtype(std::string_view name, DataType type) {
  DataType fp4_pair = data_type_of(format_of(DType::f4e2m1));
  fp4_pair.lanes = 2;
  if (type == fp4_pair) {
    return DType::u8;
  }
  const auto* found = std::ranges::find(kFormats, type, data_type_of);
  if (found == kFormats.end()) {
    constexpr std::array kKinds = {"int", "uint", "float", "opaque", "bfloat", "complex", "bool"};
    const auto code = static_cast<size_t>(type.code);
    reject("{} has dtype {}{}, which normjit does not take", name,
           code < kKinds.size() ? kKinds.at(code) : "another kind of float", type.bits);
  }
  return static_cast<DType>(found - kFormats.begin());
}

Location read_location(std::string_view name, dlpack::Device device) {
  switch (device.type) {
    case dlpack::DeviceType::cpu:
    case dlpack::DeviceType::cuda_host:
      return {};
    case dlpack::DeviceType::cuda:
    case dlpack::DeviceType::cuda_managed:
      return {.family = Family::cuda, .device = device.id};
    case dlpack::DeviceType::extension:
      return {.family = Family::ascend, .device = device.id};
  }
  reject("{} is on a device of DLPack type {}, but must be on the CPU, a CUDA device or an NPU",
         name, static_cast<int>(device.type));
}

void read_tensor(const dlpack::Tensor& given, DType dtype, Array& array) {
  const auto rank = static_cast<size_t>(given.rank);
  if (rank > 0 && given.shape == nullptr) {
    reject("{} has axes, but no shape", array.name);
  }
  Tensor& tensor = array.tensor;
  array.location = read_location(array.name, given.device);
  tensor.data = advance(given.data, static_cast<int64_t>(given.byte_offset), 1);
  tensor.dtype = dtype;
  tensor.shape = read_shape(array.name, given.shape, rank);
  if (given.data == nullptr && tensor.shape.product() > 0) {
    tensor.data = nullptr;  // An offset must not pass for an address.
  }
  if (given.strides != nullptr) {
    tensor.strides.append({given.strides, rank});
    check_strides(array.name, tensor);
  } else {
    tensor = dense_tensor(tensor.data, dtype, tensor.shape);
  }
}

void view_through_api(Array& array) {
  dlpack::Tensor given;
  if (array.api->view(array.object, &given) != 0) {
    const Object error = take_exception();
    const Object reason = call(framework_function("explain_refusal"), array.object, error);
    reject("{} {}", array.name, read_text(reason));
  }
  read_tensor(given, read_dtype(array.name, given.dtype), array);
}

// Null, with no exception pending, if the plain request fails.
Object try_export(PyObject* object) {
  static PyObject* request = nullptr;
  if (request == nullptr) {
    request = framework_function("request_capsule").release();
  }
  PyObject* capsule = PyObject_CallFunctionObjArgs(request, object, nullptr);
  if (capsule == nullptr) {
    take_exception();
    return {};
  }
  return Object::take(capsule);
}

// The capsule is never marked as used, so it releases the tensor when it goes.
void view_through_capsule(Array& array) {
  std::optional<DType> true_dtype;
  array.capsule = try_export(array.object);
  if (array.capsule == nullptr) {
    const Object exported = call(framework_function("export"), to_python(array.name), array.object);
    array.capsule = item(exported, 0);
    if (const Object dtype = item(exported, 1); dtype != Py_None) {
      true_dtype = parse_dtype(read_text(dtype), fmt::format("the dtype of {}", array.name));
    }
  }
  const dlpack::Tensor* given = nullptr;
  if (const auto* versioned = open_capsule<dlpack::VersionedTensor>(array.capsule)) {
    if (versioned->version.major == dlpack::kMajorVersion) {
      array.is_read_only = (versioned->flags & dlpack::kReadOnly) != 0;
      given = &versioned->tensor;
    }
  } else if (const auto* unversioned = open_capsule<dlpack::UnversionedTensor>(array.capsule)) {
    given = &unversioned->tensor;
  }
  if (given == nullptr) {
    reject("{}.__dlpack__() did not return a capsule of DLPack 1 or older", array.name);
  }
  read_tensor(*given, true_dtype ? *true_dtype : read_dtype(array.name, given->dtype), array);
}

Array view_memory(std::string_view name, PyObject* object, const ArrayType& type) {
  Array array;
  array.name = name;
  array.object = Object::share(object);
  array.framework = type.framework;
  array.api = type.api;
  if (type.api != nullptr && type.api->view != nullptr) {
    view_through_api(array);
  } else {
    view_through_capsule(array);
  }
  return array;
}

// Other libraries' arrays may be immutable, so on the CPU they adopt memory that is already filled.
bool adopts_own_memory(const Array& like) {
  return like.framework == Framework::other && like.location.family == Family::cpu;
}

// The usual output is just like the input, and PyTorch allocates that in half the time.
bool suits_empty_like(const Array& like, DType dtype, const Dims& shape) {
  return like.framework == Framework::torch && like.tensor.dtype == dtype &&
         like.tensor.shape == shape && like.tensor.is_dense_from(0);
}

Object torch_empty_like(const Array& like) {
  static PyObject* function = nullptr;
  if (function == nullptr) {
    function = import_from("torch", "empty_like").release();
  }
  return call(function, like.object);
}

Object to_tuple(const Dims& shape) {
  Object tuple = Object::take(PyTuple_New(static_cast<Py_ssize_t>(shape.size())));
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    set_item(tuple, axis, to_python(shape[axis]));
  }
  return tuple;
}

Object allocate(const Array& like, DType dtype, const Dims& shape) {
  if (adopts_own_memory(like)) {
    return allocate_plain_array(dtype, data_type_of(format_of(dtype)), shape);
  }
  if (suits_empty_like(like, dtype, shape)) {
    return torch_empty_like(like);
  }
  return call(type_of(like.object).empty, like.object, to_tuple(shape),
              to_python(format_of(dtype).spellings[0]));
}

}  // namespace

std::string Location::name() const {
  return family == Family::cpu ? "cpu" : fmt::format("{}:{}", name_of(family), device);
}

Object framework_function(const char* name) {
  return import_from("normjit._frameworks", name);
}

Array view_array(std::string_view name, PyObject* object) {
  const ArrayType type = type_of(object);
  Array array = view_memory(name, object, type);
  if (type.framework == Framework::torch) {
    if (array.location.family == Family::ascend) {
      call(framework_function("check_npu_tensor"), to_python(name), object);
    }
    check_torch_tensor(array, type.is_subclass);
  } else if (type.framework == Framework::other) {
    check_mapped(array);
  }
  return array;
}

Object dense_copy(const Array& array) {
  return array.tensor.is_dense_from(0) ? array.object
                                       : call(framework_function("contiguous"), array.object);
}

void require_same_location(const Array& array, const Array& first) {
  if (array.location != first.location) {
    reject("{} is on {}, but {} is on {}", array.name, array.location.name(), first.name,
           first.location.name());
  }
}

Array allocate_array(std::string_view name, const Array& like, DType dtype, const Dims& shape) {
  const Object object = allocate(like, dtype, shape);
  const ArrayType type = type_of(object);
  Array array = view_memory(name, object, type);
  // A subclass may allocate as it likes.
  if (type.framework == Framework::torch && type.is_subclass) {
    check_torch_tensor(array, true);
  }
  require_same_location(array, like);
  if (array.tensor.dtype != dtype || array.tensor.shape != shape) {
    reject("the library of {} did not allocate {} as {} {}", like.name, name, name_of(dtype),
           shape.text());
  }
  return array;
}

Array allocate_output(std::string_view name, const Array& like, const Tensor& layout) {
  if (layout.rank() != 2 || layout.strides[1] == 1) {
    return allocate_array(name, like, layout.dtype, layout.shape);
  }
  Array array = allocate_array(name, like, layout.dtype, {layout.shape[1], layout.strides[1]});
  array.tensor.shape = layout.shape;
  array.tensor.strides = layout.strides;
  array.is_transposed = true;
  return array;
}

Object hand_over(const Array& allocated, const Array& like) {
  Object object = adopts_own_memory(like)
                      ? call(framework_function("adopt"), like.object, allocated.object)
                      : allocated.object;
  if (!allocated.is_transposed) {
    return object;
  }
  return call(framework_function("transposed"), object, to_python(allocated.tensor.shape[0]));
}

}  // namespace nj::python
