// What a kernel built for the host model can ask of its core.
//
// Every generated kernel is compiled against this folder, so it includes no standard header and
// holds no logic: the checks live in the prebuilt model, behind `Machine`.
#pragma once

namespace npu {

using Int = __INT64_TYPE__;
using Address = __UINT64_TYPE__;

enum class Chip { ascend910b, ascend310p };
enum class Type { i8, u8, i16, i32, u32, i64, f16, bf16, f32 };
enum class Pipe { scalar, vector, load, store };
enum class Position { VECIN, VECOUT, VECCALC };
enum class RoundMode { CAST_NONE, CAST_RINT };
enum class KernelType { vector_only, ai_core };

enum class Opcode { add, sub, mul, div, max, min, abs, exp, sqrt, rsqrt, duplicate, cast };

/// A place in one buffer of the Unified Buffer.
struct Local {
  int buffer = -1;
  int lease = 0;   ///< Which AllocTensor of that buffer it came from.
  Int offset = 0;  ///< In bytes.
  Type type = Type::f32;
  Int end = -1;  ///< The offset that SetSize has made its end, if any.
};

/// An operand of a vector instruction. Strides count blocks, from start to start.
struct Strided {
  Local tensor;
  Int block_stride = 1;
  Int repeat_stride = 8;
};

/// An element-wise vector instruction.
struct Instruction {
  Opcode opcode = Opcode::add;
  Strided dst;
  Strided sources[2];
  int source_count = 0;
  const void* scalar = nullptr;  ///< Stands for the missing source; of the type of `dst`.
  RoundMode round = RoundMode::CAST_NONE;
  bool counted = true;  ///< The form that takes a count, not a mask and repeats.
  Int elements = 0;     ///< The count, or the mask.
  Int repeats = 1;
};

/// WholeReduceSum, WholeReduceMax or BlockReduceSum.
struct Reduction {
  Opcode opcode;
  Local dst;
  Int dst_stride;  ///< In the results of one repeat.
  Strided source;
  Int mask;
  Int repeats;
  bool of_blocks = false;
};

/// DataCopy or DataCopyPad.
struct Copy {
  Pipe pipe;
  Local local;
  Address global;
  bool padded;
  Int rows;
  Int row_bytes;
  Int global_gap;  ///< In bytes, from the end of a row to the start of the next.
  Int local_gap;   ///< In blocks.
};

/// One core. A call that breaks a rule of the chip throws.
class Machine {
 public:
  virtual void require(bool condition, const char* message) = 0;
  virtual void declare(KernelType type) = 0;
  virtual Int core_index() = 0;
  virtual Int core_count() = 0;

  virtual void open_pipe() = 0;
  virtual void close_pipe() = 0;
  virtual Local add_scratch(Position position, Int bytes) = 0;
  virtual int add_queue(Position position, Int depth, Int buffers, Int bytes) = 0;
  virtual Local allocate(int queue) = 0;
  virtual void enqueue(int queue, const Local& tensor) = 0;
  virtual Local dequeue(int queue) = 0;
  virtual void release(int queue, const Local& tensor) = 0;

  virtual void barrier(Pipe pipe) = 0;
  virtual void barrier_all() = 0;
  virtual int free_event(Pipe from, Pipe to) = 0;
  virtual void set_flag(Pipe from, Pipe to, int id) = 0;
  virtual void wait_flag(Pipe from, Pipe to, int id) = 0;

  virtual void copy(const Copy& copy) = 0;
  /// Whether stores add 16-bit integers to global memory from now on.
  virtual void set_atomic_add(bool on) = 0;
  virtual void get_local(const Local& element, void* value) = 0;
  virtual void set_local(const Local& element, const void* value) = 0;
  virtual void get_global(Address address, Type type, void* value) = 0;

  virtual void execute(const Instruction& instruction) = 0;
  virtual void reduce(const Reduction& reduction) = 0;
  virtual void broadcast(const Strided& dst, const Local& source, Int repeats) = 0;
  virtual void pick(const Local& dst, const Local& source, const Local& offsets, Int count) = 0;
  virtual void shift_right(const Local& dst, const Local& source, Int bits, Int count) = 0;
  virtual void mark_equal(const Local& marks, const Local& source, Int value, Int count) = 0;
  virtual void choose(const Local& dst, const Local& marks, const Local& marked,
                      const Local& others, Int count) = 0;

 protected:
  ~Machine() = default;
};

/// The core that runs this module's kernel now.
inline Machine* machine = nullptr;

/// How the model starts a kernel on one core, with its packed arguments.
using Entry = void (*)(Machine* core, const unsigned char* arguments, Int size);

/// Reads arguments in declaration order, each aligned to its own size.
class ArgumentReader {
 public:
  ArgumentReader(const unsigned char* data, Int size) : data_(data), size_(size) {}

  template <typename T>
  T next() {
    constexpr Int kSize = sizeof(T);
    used_ = (used_ + kSize - 1) / kSize * kSize + kSize;
    machine->require(used_ <= size_, "the launch passed fewer arguments than the kernel takes");
    T value;
    __builtin_memcpy(&value, data_ + used_ - kSize, kSize);
    return value;
  }

  bool done() const { return (used_ + 7) / 8 * 8 == size_; }

 private:
  const unsigned char* data_;
  Int size_;
  Int used_ = 0;
};

template <typename... Parameters>
void enter(void (*kernel)(Parameters...), Machine* core, const unsigned char* data, Int size) {
  // A constructor, because only a braced list evaluates its arguments from left to right.
  struct Call {
    Call(void (*function)(Parameters...), const ArgumentReader& reader, Parameters... values) {
      machine->require(reader.done(), "the launch passed more arguments than the kernel takes");
      function(values...);
    }
  };
  machine = core;
  ArgumentReader reader(data, size);
  const Call call{kernel, reader, reader.next<Parameters>()...};
}

}  // namespace npu
