#include "tests/support/ascend/model/core.h"

#include <algorithm>
#include <utility>

namespace npu {
namespace {

constexpr Int kMaxBuffers = 64;
constexpr Int kMaxQueueBuffersPerPosition = 8;

}  // namespace

Work run_kernel(Chip chip, GlobalMemory& memory, Entry entry, Int cores,
                std::span<const unsigned char> arguments) {
  memory.begin_launch();
  Work work;
  for (Int index = 0; index < cores; ++index) {
    try {
      Core core(chip, memory, index, cores);
      entry(&core, arguments.data(), std::ssize(arguments));
      core.finish();
      work += core.work();
    } catch (const Violation& violation) {
      violate("core {}: {}", index, violation.what());
    }
  }
  return work;
}

void Core::finish() {
  require(declared_, "the kernel does not declare its task type");
  require(!adds_atomically_, "the kernel ends with atomic addition on");
  for (const Buffer& buffer : buffers_) {
    if (buffer.queue < 0) {
      continue;
    }
    require(buffer.state == BufferState::free, "leak: a queue's tensor is never freed");
    if (buffer.event >= 0) {
      const Queue& queue = queue_at(buffer.queue);
      ordering_.collect(queue.consumer, queue.producer, buffer.event);
    }
  }
  ordering_.check_no_flag_is_set();
}

void Core::require(bool condition, const char* message) {
  if (!condition) {
    violate("{}", message);
  }
}

void Core::declare(KernelType type) {
  const bool split_cores = chip_ == Chip::ascend910b;
  require(split_cores == (type == KernelType::vector_only), "this chip lacks that task type");
  declared_ = true;
}

void Core::open_pipe() {
  require(pipe_state_ == PipeState::unopened, "a kernel has one TPipe");
  pipe_state_ = PipeState::open;
}

int Core::add_buffer(Position position, Int bytes, int queue) {
  require(bytes > 0, "InitBuffer of no bytes");
  require(std::ssize(buffers_) < kMaxBuffers, "too many buffers: a TPipe has 64");
  const Int size = whole_blocks(bytes);
  if (unified_.size() + size > usable_buffer_bytes(chip_)) {
    violate("the Unified Buffer is overfull: {} bytes of {}", unified_.size() + size,
            usable_buffer_bytes(chip_));
  }
  const BufferState state = queue < 0 ? BufferState::held : BufferState::free;
  buffers_.push_back({position, unified_.grow(size), size, queue, state});
  return static_cast<int>(buffers_.size()) - 1;
}

Local Core::add_scratch(Position position, Int bytes) {
  return {.buffer = add_buffer(position, bytes, -1)};
}

int Core::add_queue(Position position, Int depth, Int buffers, Int bytes) {
  require(position != Position::VECCALC, "a queue is VECIN or VECOUT");
  const Int existing = std::ranges::count_if(buffers_, [&](const Buffer& buffer) {
    return buffer.queue >= 0 && buffer.position == position;
  });
  require(existing + buffers <= kMaxQueueBuffersPerPosition,
          "too many buffers: the queues of one position have 8");

  const int index = static_cast<int>(queues_.size());
  const bool input = position == Position::VECIN;
  Queue queue{
      position, input ? Pipe::load : Pipe::vector, input ? Pipe::vector : Pipe::store, depth, {},
      {}};
  for (Int count = 0; count < buffers; ++count) {
    queue.free.push_back(add_buffer(position, bytes, index));
  }
  queues_.push_back(std::move(queue));
  return index;
}

Core::Queue& Core::queue_at(int index) {
  require(index >= 0, "use of a queue before InitBuffer");
  return queues_[index];
}

Local Core::allocate(int queue_index) {
  Queue& queue = queue_at(queue_index);
  require(!queue.free.empty(), "AllocTensor finds no free buffer");
  const int index = queue.free.front();
  queue.free.pop_front();

  Buffer& buffer = buffers_[index];
  if (buffer.event >= 0) {
    ordering_.collect(queue.consumer, queue.producer, std::exchange(buffer.event, -1));
  }
  buffer.state = BufferState::held;
  unified_.forget(buffer.address, buffer.bytes);
  return {.buffer = index, .lease = buffer.lease};
}

void Core::enqueue(int queue_index, const Local& tensor) {
  Queue& queue = queue_at(queue_index);
  Buffer& buffer = held(tensor);
  require(buffer.queue == queue_index, "EnQue of a tensor from elsewhere");
  require(std::ssize(queue.waiting) < queue.depth, "queue overflow: EnQue past its depth");
  buffer.state = BufferState::queued;
  buffer.event = ordering_.post(queue.producer, queue.consumer);
  queue.waiting.push_back(tensor.buffer);
}

Local Core::dequeue(int queue_index) {
  Queue& queue = queue_at(queue_index);
  require(!queue.waiting.empty(), "queue underflow: DeQue with nothing enqueued");
  const int index = queue.waiting.front();
  queue.waiting.pop_front();

  Buffer& buffer = buffers_[index];
  ordering_.collect(queue.producer, queue.consumer, std::exchange(buffer.event, -1));
  buffer.state = BufferState::held;
  return {.buffer = index, .lease = buffer.lease};
}

void Core::release(int queue_index, const Local& tensor) {
  Queue& queue = queue_at(queue_index);
  Buffer& buffer = held(tensor);
  require(buffer.queue == queue_index, "FreeTensor of a tensor from elsewhere");
  buffer.state = BufferState::free;
  ++buffer.lease;
  buffer.event = ordering_.post(queue.consumer, queue.producer);
  queue.free.push_back(tensor.buffer);
}

void Core::barrier(Pipe pipe) {
  ++work_.barriers;
  ordering_.barrier(pipe);
}

void Core::barrier_all() {
  ++work_.barriers;
  ordering_.barrier_all();
}

Core::Buffer& Core::held(const Local& tensor) {
  require(tensor.buffer >= 0, "use of a tensor before InitBuffer");
  require(pipe_state_ == PipeState::open, "use of a tensor after its TPipe");
  Buffer& buffer = buffers_[tensor.buffer];
  require(buffer.lease == tensor.lease, "use of a tensor after FreeTensor");
  require(buffer.state == BufferState::held, "use of a tensor between EnQue and DeQue");
  return buffer;
}

Int Core::locate(const Local& tensor, Int offset, Int bytes) {
  const Buffer& buffer = held(tensor);
  const Int begin = tensor.offset + offset;
  const Int end = tensor.end < 0 ? buffer.bytes : std::min(tensor.end, buffer.bytes);
  if (begin + bytes > end) {
    violate("access to bytes {} to {} is outside a buffer that ends at {}", begin, begin + bytes,
            end);
  }
  return buffer.address + begin;
}

void Core::check_operand(const Local& tensor, Int alignment) const {
  if (tensor.offset % alignment != 0) {
    violate("misaligned operand: offset {} is not a multiple of {} bytes", tensor.offset,
            alignment);
  }
  if (tensor.type == Type::bf16 && chip_ == Chip::ascend310p) {
    violate("310P has no bf16");
  }
}

}  // namespace npu
