// One core of the host model. core.cpp has its buffers and queues, core_copy.cpp its data movement,
// core_vector.cpp its arithmetic, and core_select.cpp the instructions that pick among values.
#pragma once

#include <deque>
#include <span>
#include <vector>

#include "tests/support/ascend/model/cycles.h"
#include "tests/support/ascend/model/global_memory.h"
#include "tests/support/ascend/model/ordering.h"
#include "tests/support/ascend/model/unified_buffer.h"

namespace npu {

/// Runs a kernel on each of `cores` cores in turn. Throws `Violation` at the first broken rule.
Work run_kernel(Chip chip, GlobalMemory& memory, Entry entry, Int cores,
                std::span<const unsigned char> arguments);

class Core final : public Machine {
 public:
  Core(Chip chip, GlobalMemory& memory, Int index, Int count)
      : chip_(chip), memory_(memory), index_(index), count_(count) {}

  /// The checks that apply once the kernel has returned.
  void finish();

  const Work& work() const { return work_; }

  void require(bool condition, const char* message) override;
  void declare(KernelType type) override;
  Int core_index() override { return index_; }
  Int core_count() override { return count_; }

  void open_pipe() override;
  void close_pipe() override { pipe_state_ = PipeState::closed; }
  Local add_scratch(Position position, Int bytes) override;
  int add_queue(Position position, Int depth, Int buffers, Int bytes) override;
  Local allocate(int queue_index) override;
  void enqueue(int queue_index, const Local& tensor) override;
  Local dequeue(int queue_index) override;
  void release(int queue_index, const Local& tensor) override;

  void barrier(Pipe pipe) override;
  void barrier_all() override;
  int free_event(Pipe from, Pipe to) override { return ordering_.free_event(from, to); }
  void set_flag(Pipe from, Pipe to, int id) override { ordering_.set_flag(from, to, id); }
  void wait_flag(Pipe from, Pipe to, int id) override { ordering_.wait_flag(from, to, id); }

  void copy(const Copy& copy) override;
  void set_atomic_add(bool on) override { adds_atomically_ = on; }
  void get_local(const Local& element, void* value) override;
  void set_local(const Local& element, const void* value) override;
  void get_global(Address address, Type type, void* value) override;

  void execute(const Instruction& instruction) override;
  void reduce(const Reduction& reduction) override;
  void broadcast(const Strided& dst, const Local& source, Int repeats) override;
  void pick(const Local& dst, const Local& source, const Local& offsets, Int count) override;
  void shift_right(const Local& dst, const Local& source, Int bits, Int count) override;
  void mark_equal(const Local& marks, const Local& source, Int value, Int count) override;
  void choose(const Local& dst, const Local& marks, const Local& marked, const Local& others,
              Int count) override;

 private:
  enum class PipeState { unopened, open, closed };
  enum class BufferState { free, held, queued };

  struct Buffer {
    Position position;
    Int address;
    Int bytes;
    int queue;  ///< -1 for a TBuf.
    BufferState state;
    int lease = 0;
    int event = -1;  ///< Set by EnQue or FreeTensor, and not yet waited for.
  };

  struct Queue {
    Position position;
    Pipe producer;
    Pipe consumer;
    Int depth;
    std::deque<int> free;
    std::deque<int> waiting;
  };

  int add_buffer(Position position, Int bytes, int queue);
  Queue& queue_at(int index);
  /// The buffer of a tensor that the kernel may use now.
  Buffer& held(const Local& tensor);
  /// The address of `bytes` bytes at `offset` in a tensor, which must lie inside its buffer.
  Int locate(const Local& tensor, Int offset, Int bytes);
  void check_operand(const Local& tensor, Int alignment) const;

  void check_copy(const Copy& copy);
  void check_instruction(const Instruction& instruction) const;
  void check_cast(Type from, Type to, RoundMode round) const;
  void gather(Stamp stamp, const Strided& operand, Int repeat, std::span<float> values);
  void scatter(Stamp stamp, const Strided& operand, Int repeat, std::span<const float> values);
  void finish_results(Type type, std::span<float> values) const;
  float tree_sum(Type type, std::span<float> values) const;

  /// The first `count` elements of a tensor, for an instruction that takes their bits.
  template <typename T>
  std::vector<T> read_elements(Stamp stamp, const Local& tensor, Int count);
  template <typename T>
  void write_elements(Stamp stamp, const Local& tensor, const std::vector<T>& elements);

  Chip chip_;
  GlobalMemory& memory_;
  Int index_;
  Int count_;
  bool declared_ = false;
  bool adds_atomically_ = false;
  Work work_;
  PipeState pipe_state_ = PipeState::unopened;
  Ordering ordering_;
  UnifiedBuffer unified_{ordering_};
  std::vector<Buffer> buffers_;
  std::vector<Queue> queues_;
  std::vector<float> first_;  ///< The operands of the instruction in hand.
  std::vector<float> second_;
};

}  // namespace npu
