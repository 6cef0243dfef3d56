// The subset of Ascend C that normjit generates, declared as Huawei documents it and forwarded to
// the host model. What is not here does not compile.
//
// A repeat count is taken as a wide integer, where the real one is a uint8_t, so that the model
// sees a value that would wrap.
#pragma once

#include "npu_machine.h"

// NOLINTBEGIN(readability-identifier-naming): Huawei's names.

using int8_t = __INT8_TYPE__;
using uint8_t = __UINT8_TYPE__;
using int16_t = __INT16_TYPE__;
using uint16_t = __UINT16_TYPE__;
using int32_t = __INT32_TYPE__;
using uint32_t = __UINT32_TYPE__;
using int64_t = __INT64_TYPE__;
using uint64_t = __UINT64_TYPE__;

// Storage only: scalar arithmetic on these, or a scalar cast, does not compile.
struct half {
  uint16_t bits;
};
struct bfloat16_t {
  uint16_t bits;
};

#define __aicore__
#define __global__
#define __vector__
// Like an address space, this qualifier cannot be dropped by accident.
#define __gm__ volatile
#define GM_ADDR __gm__ uint8_t*

#define KERNEL_TYPE_AIV_ONLY npu::KernelType::vector_only
#define KERNEL_TYPE_AICORE npu::KernelType::ai_core
#define KERNEL_TASK_TYPE_DEFAULT(type) npu::machine->declare(type)

enum pipe_t { PIPE_V = 1, PIPE_MTE2 = 2, PIPE_MTE3 = 3, PIPE_ALL = 4 };

namespace npu {

constexpr Type type_of(const int8_t* /*tag*/) {
  return Type::i8;
}
constexpr Type type_of(const uint8_t* /*tag*/) {
  return Type::u8;
}
constexpr Type type_of(const int16_t* /*tag*/) {
  return Type::i16;
}
constexpr Type type_of(const int32_t* /*tag*/) {
  return Type::i32;
}
constexpr Type type_of(const uint32_t* /*tag*/) {
  return Type::u32;
}
constexpr Type type_of(const int64_t* /*tag*/) {
  return Type::i64;
}
constexpr Type type_of(const half* /*tag*/) {
  return Type::f16;
}
constexpr Type type_of(const bfloat16_t* /*tag*/) {
  return Type::bf16;
}
constexpr Type type_of(const float* /*tag*/) {
  return Type::f32;
}

template <typename T>
constexpr Type kTypeOf = type_of(static_cast<const T*>(nullptr));

inline void execute(Opcode opcode, Int count, const Local& dst, const Local* first,
                    const Local* second, const void* scalar) {
  Instruction instruction{opcode, {dst}, {}, 0, scalar, RoundMode::CAST_NONE, true, count, 1};
  if (first != nullptr) {
    instruction.sources[instruction.source_count++].tensor = *first;
  }
  if (second != nullptr) {
    instruction.sources[instruction.source_count++].tensor = *second;
  }
  machine->execute(instruction);
}

}  // namespace npu

namespace AscendC {

using TPosition = npu::Position;
using RoundMode = npu::RoundMode;

inline int64_t GetBlockIdx() {
  return npu::machine->core_index();
}
inline int64_t GetBlockNum() {
  return npu::machine->core_count();
}

// Tensors

template <typename T>
struct LocalTensor {
  npu::Local model;

  LocalTensor operator[](uint32_t offset) const {
    LocalTensor view = *this;
    view.model.offset += offset * npu::Int{sizeof(T)};
    return view;
  }
  T GetValue(uint32_t index) const {
    T value;
    npu::machine->get_local((*this)[index].model, &value);
    return value;
  }
  void SetValue(uint32_t index, T value) const {
    npu::machine->set_local((*this)[index].model, &value);
  }
  void SetSize(uint32_t size) {
    const npu::Int end = model.offset + size * npu::Int{sizeof(T)};
    npu::machine->require(model.end < 0 || end <= model.end, "SetSize reaches outside a buffer");
    model.end = end;
  }
  template <typename U>
  LocalTensor<U> ReinterpretCast() const {
    return {{model.buffer, model.lease, model.offset, npu::kTypeOf<U>, model.end}};
  }
};

template <typename T>
struct GlobalTensor {
  npu::Address model = 0;

  void SetGlobalBuffer(__gm__ T* buffer) { model = reinterpret_cast<npu::Address>(buffer); }
  T GetValue(uint64_t offset) const {
    T value;
    npu::machine->get_global(model + offset * sizeof(T), npu::kTypeOf<T>, &value);
    return value;
  }
};

// Synchronization

/// Each value is 4 * the pipe that sets the flag + the pipe that waits.
enum class HardEvent : uint8_t {
  S_V = 1,
  S_MTE2 = 2,
  S_MTE3 = 3,
  V_S = 4,
  V_MTE2 = 6,
  V_MTE3 = 7,
  MTE2_S = 8,
  MTE2_V = 9,
  MTE2_MTE3 = 11,
  MTE3_S = 12,
  MTE3_V = 13,
  MTE3_MTE2 = 14,
};

constexpr npu::Pipe model_setter(HardEvent event) {
  return static_cast<npu::Pipe>(static_cast<int>(event) / 4);
}
constexpr npu::Pipe model_waiter(HardEvent event) {
  return static_cast<npu::Pipe>(static_cast<int>(event) % 4);
}

template <HardEvent event>
void SetFlag(int32_t id) {
  npu::machine->set_flag(model_setter(event), model_waiter(event), id);
}

template <HardEvent event>
void WaitFlag(int32_t id) {
  npu::machine->wait_flag(model_setter(event), model_waiter(event), id);
}

template <pipe_t pipe>
void PipeBarrier() {
  if constexpr (pipe == PIPE_ALL) {
    npu::machine->barrier_all();
  } else {
    npu::machine->barrier(static_cast<npu::Pipe>(pipe));
  }
}

// Buffers

template <TPosition position, int32_t depth>
struct TQue {
  int model = -1;

  template <typename T>
  LocalTensor<T> AllocTensor() {
    return LocalTensor<T>{npu::machine->allocate(model)}.template ReinterpretCast<T>();
  }
  template <typename T>
  void EnQue(const LocalTensor<T>& tensor) {
    npu::machine->enqueue(model, tensor.model);
  }
  template <typename T>
  LocalTensor<T> DeQue() {
    return LocalTensor<T>{npu::machine->dequeue(model)}.template ReinterpretCast<T>();
  }
  template <typename T>
  void FreeTensor(LocalTensor<T>& tensor) {
    npu::machine->release(model, tensor.model);
  }
};

template <TPosition position>
struct TBuf {
  npu::Local model;

  template <typename T>
  LocalTensor<T> Get() {
    return LocalTensor<T>{model}.template ReinterpretCast<T>();
  }
};

class TPipe;
inline TPipe* model_pipe = nullptr;

class TPipe {
 public:
  TPipe() {
    npu::machine->open_pipe();
    model_pipe = this;
  }
  ~TPipe() { npu::machine->close_pipe(); }
  TPipe(const TPipe&) = delete;
  TPipe& operator=(const TPipe&) = delete;

  template <TPosition position, int32_t depth>
  void InitBuffer(TQue<position, depth>& queue, uint8_t num, uint32_t len) {
    queue.model = npu::machine->add_queue(position, depth, num, len);
  }
  template <TPosition position>
  void InitBuffer(TBuf<position>& buffer, uint32_t len) {
    buffer.model = npu::machine->add_scratch(position, len);
  }
  int8_t FetchEventID(HardEvent event) {
    return static_cast<int8_t>(npu::machine->free_event(model_setter(event), model_waiter(event)));
  }
};

inline TPipe* GetTPipePtr() {
  return model_pipe;
}

// Data movement

struct DataCopyExtParams {
  uint16_t blockCount;
  uint32_t blockLen;
  uint32_t srcStride;
  uint32_t dstStride;
  uint32_t rsv;
};

template <typename T>
struct DataCopyPadExtParams {
  bool isPad = false;
  uint8_t leftPadding = 0;
  uint8_t rightPadding = 0;
  T paddingValue = {};
};

template <typename T>
void DataCopy(const LocalTensor<T>& dst, const GlobalTensor<T>& src, uint32_t count) {
  npu::machine->copy(
      {npu::Pipe::load, dst.model, src.model, false, 1, count * npu::Int{sizeof(T)}, 0, 0});
}

template <typename T>
void DataCopy(const GlobalTensor<T>& dst, const LocalTensor<T>& src, uint32_t count) {
  npu::machine->copy(
      {npu::Pipe::store, src.model, dst.model, false, 1, count * npu::Int{sizeof(T)}, 0, 0});
}

template <typename T>
void DataCopyPad(const LocalTensor<T>& dst, const GlobalTensor<T>& src,
                 const DataCopyExtParams& params, const DataCopyPadExtParams<T>& padding) {
  npu::machine->require(padding.leftPadding == 0 && padding.rightPadding == 0,
                        "explicit padding is outside the modelled subset");
  npu::machine->copy({npu::Pipe::load, dst.model, src.model, true, params.blockCount,
                      params.blockLen, params.srcStride, params.dstStride});
}

template <typename T>
void DataCopyPad(const GlobalTensor<T>& dst, const LocalTensor<T>& src,
                 const DataCopyExtParams& params) {
  npu::machine->copy({npu::Pipe::store, src.model, dst.model, true, params.blockCount,
                      params.blockLen, params.dstStride, params.srcStride});
}

template <typename T>
void SetAtomicAdd() {
  static_assert(npu::kTypeOf<T> == npu::Type::i16, "outside the modelled subset");
  npu::machine->set_atomic_add(true);
}

inline void SetAtomicNone() {
  npu::machine->set_atomic_add(false);
}

// Vector instructions

struct BinaryRepeatParams {
  uint8_t dstBlkStride;
  uint8_t src0BlkStride;
  uint8_t src1BlkStride;
  uint8_t dstRepStride;
  uint8_t src0RepStride;
  uint8_t src1RepStride;
};

struct BrcbRepeatParams {
  uint16_t dstBlkStride;
  uint16_t dstRepStride;
};

#define NPU_BINARY(Name, opcode)                                                               \
  template <typename T>                                                                        \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1, \
            int32_t count) {                                                                   \
    npu::execute(npu::Opcode::opcode, count, dst.model, &src0.model, &src1.model, nullptr);    \
  }                                                                                            \
  template <typename T>                                                                        \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1, \
            uint64_t mask, npu::Int repeat, const BinaryRepeatParams& strides) {               \
    npu::machine->execute({npu::Opcode::opcode,                                                \
                           {dst.model, strides.dstBlkStride, strides.dstRepStride},            \
                           {{src0.model, strides.src0BlkStride, strides.src0RepStride},        \
                            {src1.model, strides.src1BlkStride, strides.src1RepStride}},       \
                           2,                                                                  \
                           nullptr,                                                            \
                           RoundMode::CAST_NONE,                                               \
                           false,                                                              \
                           static_cast<npu::Int>(mask),                                        \
                           repeat});                                                           \
  }

#define NPU_WITH_SCALAR(Name, opcode)                                                  \
  template <typename T>                                                                \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const T& scalar,     \
            int32_t count) {                                                           \
    npu::execute(npu::Opcode::opcode, count, dst.model, &src.model, nullptr, &scalar); \
  }

#define NPU_UNARY(Name, opcode)                                                        \
  template <typename T>                                                                \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, int32_t count) {     \
    npu::execute(npu::Opcode::opcode, count, dst.model, &src.model, nullptr, nullptr); \
  }

NPU_BINARY(Add, add)
NPU_BINARY(Sub, sub)
NPU_BINARY(Mul, mul)
NPU_BINARY(Div, div)
NPU_BINARY(Max, max)
NPU_WITH_SCALAR(Adds, add)
NPU_WITH_SCALAR(Muls, mul)
NPU_WITH_SCALAR(Maxs, max)
NPU_WITH_SCALAR(Mins, min)
NPU_UNARY(Abs, abs)
NPU_UNARY(Exp, exp)
NPU_UNARY(Sqrt, sqrt)
NPU_UNARY(Rsqrt, rsqrt)

template <typename T>
void Duplicate(const LocalTensor<T>& dst, const T& scalar, int32_t count) {
  npu::execute(npu::Opcode::duplicate, count, dst.model, nullptr, nullptr, &scalar);
}

template <typename T, typename U>
void Cast(const LocalTensor<T>& dst, const LocalTensor<U>& src, RoundMode mode, uint32_t count) {
  npu::machine->execute(
      {npu::Opcode::cast, {dst.model}, {{src.model}, {}}, 1, nullptr, mode, true, count, 1});
}

template <typename T>
void Brcb(const LocalTensor<T>& dst, const LocalTensor<T>& src, npu::Int repeat,
          const BrcbRepeatParams& strides) {
  npu::machine->broadcast({dst.model, strides.dstBlkStride, strides.dstRepStride}, src.model,
                          repeat);
}

template <typename T>
void WholeReduceSum(const LocalTensor<T>& dst, const LocalTensor<T>& src, int32_t mask,
                    int32_t repeat, int32_t dstRepStride, int32_t srcBlkStride,
                    int32_t srcRepStride) {
  npu::machine->reduce({npu::Opcode::add,
                        dst.model,
                        dstRepStride,
                        {src.model, srcBlkStride, srcRepStride},
                        mask,
                        repeat});
}

/// `repeat` comes before `mask` here.
template <typename T>
void BlockReduceSum(const LocalTensor<T>& dst, const LocalTensor<T>& src, int32_t repeat,
                    int32_t mask, int32_t dstRepStride, int32_t srcBlkStride,
                    int32_t srcRepStride) {
  npu::machine->reduce({npu::Opcode::add,
                        dst.model,
                        dstRepStride,
                        {src.model, srcBlkStride, srcRepStride},
                        mask,
                        repeat,
                        true});
}

/// Gives [value, index] pairs: the default order, which both chips have.
template <typename T>
void WholeReduceMax(const LocalTensor<T>& dst, const LocalTensor<T>& src, int32_t mask,
                    int32_t repeat, int32_t dstRepStride, int32_t srcBlkStride,
                    int32_t srcRepStride) {
  npu::machine->reduce({npu::Opcode::max,
                        dst.model,
                        dstRepStride,
                        {src.model, srcBlkStride, srcRepStride},
                        mask,
                        repeat});
}

template <typename T>
void Gather(const LocalTensor<T>& dst, const LocalTensor<T>& src,
            const LocalTensor<uint32_t>& srcOffset, uint32_t srcBaseAddr, uint32_t count) {
  npu::machine->require(srcBaseAddr == 0, "a base address is outside the modelled subset");
  npu::machine->pick(dst.model, src.model, srcOffset.model, count);
}

inline void ShiftRight(const LocalTensor<int32_t>& dst, const LocalTensor<int32_t>& src,
                       const int32_t& scalar, int32_t count) {
  npu::machine->shift_right(dst.model, src.model, scalar, count);
}

enum class CMPMODE : uint8_t { EQ };  // The only one for integers.
enum class SELMODE : uint8_t { VSEL_TENSOR_TENSOR_MODE };

inline void CompareScalar(const LocalTensor<uint8_t>& dst, const LocalTensor<int32_t>& src,
                          int32_t scalar, CMPMODE /*mode*/, uint32_t count) {
  npu::machine->mark_equal(dst.model, src.model, scalar, count);
}

inline void Select(const LocalTensor<float>& dst, const LocalTensor<uint8_t>& selMask,
                   const LocalTensor<float>& src0, const LocalTensor<float>& src1, SELMODE /*mode*/,
                   uint32_t count) {
  npu::machine->choose(dst.model, selMask.model, src0.model, src1.model, count);
}

}  // namespace AscendC

// NOLINTEND(readability-identifier-naming)
