// The parts of DLPack 1.3's ABI that normjit uses.
#pragma once

#include <cstdint>

namespace nj::python::dlpack {

inline constexpr uint32_t kMajorVersion = 1;
inline constexpr uint32_t kMinorVersion = 1;  // The first with the 8-bit floats.
inline constexpr uint64_t kReadOnly = 1;

enum class DeviceType : int32_t {
  cpu = 1,
  cuda = 2,
  cuda_host = 3,
  extension = 12,  // What torch_npu calls an NPU.
  cuda_managed = 13
};

struct Device {
  DeviceType type;
  int32_t id;
};

struct DataType {
  uint8_t code;  // As in the table of formats.
  uint8_t bits;
  uint16_t lanes = 1;

  bool operator==(const DataType&) const = default;
};

struct Tensor {
  void* data;
  Device device;
  int32_t rank;
  DataType dtype;
  const int64_t* shape;
  const int64_t* strides;  // In elements; null if dense.
  uint64_t byte_offset;
};

struct Version {
  uint32_t major = kMajorVersion;
  uint32_t minor = kMinorVersion;
};

struct VersionedTensor {
  static constexpr const char* kCapsuleName = "dltensor_versioned";

  Version version;
  void* manager;
  void (*deleter)(VersionedTensor*);
  uint64_t flags;
  Tensor tensor;
};

// What libraries older than DLPack 1.0 exchange.
struct UnversionedTensor {
  static constexpr const char* kCapsuleName = "dltensor";

  Tensor tensor;
  void* manager;
  void (*deleter)(UnversionedTensor*);
};

// What a type's __dlpack_c_exchange_api__ holds. The functions return nonzero, with a Python
// exception set, if they fail.
struct ExchangeApi {
  static constexpr const char* kCapsuleName = "dlpack_exchange_api";

  Version version;
  void* previous_api;
  void* allocate;
  void* export_owned;
  void* import_owned;
  int (*view)(void* object, Tensor* out);  // May be null.
  int (*current_stream)(DeviceType device_type, int32_t device_id, void** out);
};

}  // namespace nj::python::dlpack
