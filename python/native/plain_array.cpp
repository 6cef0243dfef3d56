#include "python/native/plain_array.h"

#include <memory>
#include <new>

#include "python/native/module.h"

namespace nj::python {
namespace {

constexpr std::align_val_t kAlignment{64};
constexpr const char* kMemoryName = "normjit.memory";

// Each copy keeps the memory alive, and may be destroyed without the GIL.
struct Memory {
  std::shared_ptr<void> data;
  dlpack::DataType type;
  Tensor tensor;
};

void delete_memory(PyObject* capsule) {
  delete static_cast<Memory*>(PyCapsule_GetPointer(capsule, kMemoryName));
}

template <typename Managed>
struct Export {
  Managed managed;
  Memory memory;
};

template <typename Managed>
void delete_export(Managed* managed) {
  delete static_cast<Export<Managed>*>(managed->manager);
}

// A consumer that takes the tensor over renames the capsule.
template <typename Managed>
void delete_unused_export(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, Managed::kCapsuleName) != 0) {
    delete_export(static_cast<Managed*>(PyCapsule_GetPointer(capsule, Managed::kCapsuleName)));
  }
}

template <typename Managed>
Object export_as(const Memory& memory) {
  auto owner = std::make_unique<Export<Managed>>(Managed(), memory);
  const Tensor& tensor = owner->memory.tensor;
  owner->managed.deleter = delete_export<Managed>;
  owner->managed.tensor = {.data = memory.data.get(),
                           .device = {.type = dlpack::DeviceType::cpu, .id = 0},
                           .rank = static_cast<int32_t>(tensor.rank()),
                           .dtype = memory.type,
                           .shape = tensor.shape.begin(),
                           .strides = tensor.strides.begin(),
                           .byte_offset = 0};
  Managed& managed = owner->managed;
  Object capsule =
      Object::take(PyCapsule_New(&managed, Managed::kCapsuleName, delete_unused_export<Managed>));
  managed.manager = owner.release();
  return capsule;
}

Object export_memory(const Arguments& arguments) {
  PyObject* capsule = nullptr;
  int is_versioned = 0;
  arguments.parse("Op:export_memory", {"memory", "versioned"}, capsule, is_versioned);
  const auto* memory = static_cast<Memory*>(PyCapsule_GetPointer(capsule, kMemoryName));
  if (memory == nullptr) {
    throw PythonError();
  }
  return is_versioned != 0 ? export_as<dlpack::VersionedTensor>(*memory)
                           : export_as<dlpack::UnversionedTensor>(*memory);
}

}  // namespace

Object allocate_plain_array(DType dtype, dlpack::DataType type, const Dims& shape) {
  const std::shared_ptr<void> data(operator new(
                                       static_cast<size_t>(shape.product() * size_of(dtype)),
                                       kAlignment),
                                   [](void* bytes) { operator delete(bytes, kAlignment); });
  auto memory = std::make_unique<Memory>(data, type, dense_tensor(data.get(), dtype, shape));
  const Object capsule = Object::take(PyCapsule_New(memory.get(), kMemoryName, delete_memory));
  memory.release();  // NOLINT(bugprone-unused-return-value): the capsule has it.
  return call(import_from("normjit._plain_array", "PlainArray"), capsule);
}

void bind_plain_array(PyObject* module) {
  define<export_memory>(module, "export_memory");
}

}  // namespace nj::python
