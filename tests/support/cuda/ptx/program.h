// A PTX module, decoded and ready to run.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tests/support/cuda/ptx/shared_memory.h"

namespace nj::cuda_double {

struct Warp;

/// A row of a warp's register file: 32 bits for each lane. A 64-bit value takes two rows, the low
/// half first. Literals and special registers have slots too, so every operand is read alike.
using Slot = uint32_t;

/// The slots that every kernel has. Each name with a gap after it has x, y and z.
enum FixedSlot : uint8_t {
  slot_tid = 0,
  slot_ntid = 3,
  slot_ctaid = 6,
  slot_nctaid = 9,
  slot_laneid = 12,
  slot_warpid = 13,
  slot_dynamic_smem_size = 14,
  slot_discard = 15,  // two rows
  first_free_slot = 17,
};

/// The effect of one instruction on a warp's active lanes.
class Operation {
 public:
  virtual ~Operation() = default;
  virtual void run(Warp& warp) const = 0;
};
using OperationPtr = std::unique_ptr<const Operation>;

struct Predicate {
  Slot slot = 0;
  bool negated = false;
};

struct Barrier {
  enum class Reduction : uint8_t { none, count, all, any };
  Slot id = 0;
  std::optional<Slot> threads;  ///< The whole block if absent.
  Reduction reduction = Reduction::none;
  Predicate input;
  Slot output = 0;
};

struct Instruction {
  enum class Flow : uint8_t {
    next,      ///< Runs `operation`.
    converge,  ///< Runs `operation` once the lanes in `members` have all arrived.
    branch,
    barrier,
    cluster_arrive,
    cluster_wait,
    exit,
  };
  Flow flow = Flow::next;
  std::optional<Predicate> guard;
  OperationPtr operation;
  Slot members = 0;
  uint32_t target = 0;
  Barrier barrier;
  std::string text;
};

using Dim3 = std::array<uint32_t, 3>;
inline uint64_t volume(const Dim3& dim) {
  return uint64_t{dim[0]} * dim[1] * dim[2];
}

struct Parameter {
  uint32_t offset;
  uint32_t size;
};

struct Program {
  std::string name;
  std::vector<Instruction> instructions;
  uint32_t slots = first_free_slot;
  std::vector<std::pair<Slot, uint64_t>> literals;
  std::vector<Parameter> parameters;
  uint32_t parameter_bytes = 0;
  uint32_t local_bytes = 0;
  /// The first is the dynamic one, which each launch gives a size.
  std::vector<SharedVariable> shared = {SharedVariable{}};
  uint32_t static_shared_bytes = 0;
  uint32_t narrowest_shared_access = 16;
  uint32_t max_threads = 1024;
  std::optional<Dim3> required_block;
};

struct PtxModule {
  int version = 0;            ///< 87 for PTX 8.7.
  int target = 0;             ///< 90 for sm_90.
  bool exact_target = false;  ///< sm_90a runs on nothing else.
  std::vector<std::shared_ptr<const Program>> kernels;
};

/// Throws CUDA_ERROR_INVALID_PTX for anything that the interpreter does not know.
PtxModule parse_ptx(std::string_view text);

}  // namespace nj::cuda_double
