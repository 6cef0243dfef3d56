// Instructions that several threads execute together: shuffles, votes, reductions and barriers.
#include <algorithm>
#include <functional>
#include <optional>

#include "tests/support/cuda/ptx/operations.h"

namespace nj::cuda_double {
namespace {

/// The lane that `lane` reads, if it is in range. `mode` is the first letter of the shuffle's.
std::optional<uint32_t> shuffle_source(char mode, int lane, uint32_t operand, uint32_t control) {
  const auto offset = static_cast<int>(operand & 31);
  const auto segment = static_cast<int>((control >> 8) & 31);
  const int bound = (lane & segment) | (static_cast<int>(control & 31) & ~segment);
  int source = (lane & segment) | (offset & ~segment);
  if (mode == 'u') {
    source = lane - offset;
  } else if (mode == 'd') {
    source = lane + offset;
  } else if (mode == 'b') {
    source = lane ^ offset;
  }
  const bool in_range = mode == 'u' ? source >= bound : source <= bound;
  return in_range ? std::optional<uint32_t>(source) : std::nullopt;
}

OperationPtr decode_shuffle(Statement& statement, Slot members) {
  const std::string_view mode = statement.take_one({"up", "down", "bfly", "idx"});
  if (mode.empty()) {
    return nullptr;
  }
  const std::vector<Operand> results = statement.operand(0).parts();
  const Slot value = statement.operand(1).slot;
  const Slot operand = statement.operand(2).slot;
  const Slot control = statement.operand(3).slot;
  return operation([=](Warp& warp) {
    Lanes<uint32_t> received;
    Lanes<uint32_t> in_range;
    for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
      const auto source =
          shuffle_source(mode[0], static_cast<int>(lane), warp.get<uint32_t>(operand, lane),
                         warp.get<uint32_t>(control, lane));
      const uint32_t from = source.value_or(lane);
      // Reading a lane that takes no part is undefined, so it gives a NaN.
      const bool takes_part = has_lane(warp.active & warp.get<Mask>(members, lane), from);
      received[lane] = takes_part ? warp.get<uint32_t>(value, from) : ~0U;
      in_range[lane] = static_cast<uint32_t>(source.has_value());
    }
    warp.set_row(results[0].slot, received);
    if (results.size() > 1) {
      warp.set_row(results[1].slot, in_range);
    }
  });
}

OperationPtr decode_vote(Statement& statement, Slot members) {
  const std::string_view mode = statement.take_one({"all", "any", "uni", "ballot"});
  const Slot result = statement.operand(0).slot;
  const Predicate input = statement.operand(1).predicate();
  return operation([=](Warp& warp) {
    const Mask holds = warp.test(input);
    warp.set<uint32_t>(result, [&](uint32_t lane) {
      const Mask voters = warp.active & warp.get<Mask>(members, lane);
      const Mask ayes = holds & voters;
      if (mode == "ballot") {
        return ayes;
      }
      const bool carried =
          mode == "any" ? ayes != 0 : ayes == voters || (mode == "uni" && ayes == 0);
      return static_cast<uint32_t>(carried);
    });
  });
}

template <class T, class Combine>
OperationPtr reduce_lanes(const Statement& statement, Slot members, Combine combine) {
  const Slot result = statement.operand(0).slot;
  const Slot value = statement.operand(1).slot;
  return operation([=](Warp& warp) {
    warp.set<T>(result, [&](uint32_t lane) {
      T total = warp.get<T>(value, lane);
      const Mask others = warp.active & warp.get<Mask>(members, lane) & ~(1U << lane);
      for_each_lane(others,
                    [&](uint32_t other) { total = combine(total, warp.get<T>(value, other)); });
      return total;
    });
  });
}

template <class T>
OperationPtr decode_reduction(Statement& statement, Slot members) {
  if (statement.take("min")) {
    return reduce_lanes<T>(statement, members, std::ranges::min);
  }
  if (statement.take("max")) {
    return reduce_lanes<T>(statement, members, std::ranges::max);
  }
  if (statement.take("add")) {
    return reduce_lanes<uint32_t>(statement, members, std::plus<>());
  }
  if (statement.take("and")) {
    return reduce_lanes<uint32_t>(statement, members, std::bit_and<>());
  }
  if (statement.take("or")) {
    return reduce_lanes<uint32_t>(statement, members, std::bit_or<>());
  }
  return statement.take("xor") ? reduce_lanes<uint32_t>(statement, members, std::bit_xor<>())
                               : nullptr;
}

/// Of the warp's collectives only this one orders memory; a shuffle does not.
OperationPtr warp_barrier(Slot members) {
  return operation([=](Warp& warp) {
    for (Mask left = warp.active; left != 0;) {
      const Mask group = left & warp.get<Mask>(members, std::countr_zero(left));
      warp.shared->synchronize_lanes(warp.index, group);
      left &= ~group;
    }
  });
}

OperationPtr decode_warp_collective(Statement& statement, Slot members) {
  if (statement.opcode == "shfl") {
    return decode_shuffle(statement, members);
  }
  if (statement.opcode == "vote") {
    return decode_vote(statement, members);
  }
  if (statement.opcode == "bar") {
    return warp_barrier(members);
  }
  if (statement.type().is_float()) {
    return nullptr;
  }
  return statement.type().is_signed() ? decode_reduction<int32_t>(statement, members)
                                      : decode_reduction<uint32_t>(statement, members);
}

/// bar.sync id{, threads} or bar.red.op result, id{, threads}, predicate
Barrier decode_barrier(Statement& statement) {
  using enum Barrier::Reduction;
  Barrier barrier;
  statement.take("cta");
  statement.take("aligned");
  if (statement.take("red")) {
    const std::string_view mode = statement.take_one({"popc", "and", "or"});
    const Barrier::Reduction logical = mode == "and" ? all : any;
    barrier.reduction = mode == "popc" ? count : logical;
    barrier.output = statement.operand(0).slot;
    barrier.input = statement.operands.back().predicate();
    statement.operands.pop_back();
    statement.operands.erase(statement.operands.begin());
  } else {
    statement.take("sync");
  }
  barrier.id = statement.operand(0).slot;
  if (statement.operands.size() > 1) {
    barrier.threads = statement.operand(1).slot;
  }
  return barrier;
}

}  // namespace

bool decode_collective(Statement& statement, Instruction& instruction) {
  const std::string_view opcode = statement.opcode;
  if (opcode == "activemask") {
    instruction.operation = operation([result = statement.operand(0).slot](Warp& warp) {
      warp.set<Mask>(result, [&](uint32_t) { return warp.active; });
    });
    return true;
  }
  if (opcode == "shfl" || opcode == "vote" || opcode == "redux" ||
      (opcode == "bar" && statement.take("warp"))) {
    require(statement.take("sync") && !statement.operands.empty(), CUDA_ERROR_INVALID_PTX,
            "a warp's collective needs .sync and a member mask");
    instruction.flow = Instruction::Flow::converge;
    instruction.members = statement.operands.back().slot;
    instruction.operation = decode_warp_collective(statement, instruction.members);
    return instruction.operation != nullptr;
  }
  // By default an arrival releases and a wait acquires. The relaxed arrival is unknown here.
  if (opcode == "barrier" && statement.take("cluster")) {
    statement.take("aligned");
    const std::string_view half = statement.take_one({"arrive", "wait"});
    statement.take(half == "wait" ? "acquire" : "release");
    instruction.flow =
        half == "wait" ? Instruction::Flow::cluster_wait : Instruction::Flow::cluster_arrive;
    return !half.empty();
  }
  if (opcode == "bar" || opcode == "barrier") {
    instruction.flow = Instruction::Flow::barrier;
    instruction.barrier = decode_barrier(statement);
    return true;
  }
  return false;
}

}  // namespace nj::cuda_double
