// Loads, stores, asynchronous copies, and what orders them.
#include <algorithm>
#include <bit>
#include <cstring>
#include <string>

#include "tests/support/cuda/ptx/operations.h"

namespace nj::cuda_double {
namespace {

enum class Space : uint8_t { global, shared, local, param, generic, cluster };

/// An address in another block has its rank, plus one, from this bit on.
constexpr int kRankBit = 28;

/// Generic addresses of the spaces other than global lie in windows of this size, in enum order.
constexpr int kWindowBits = 40;

uint64_t window_of(Space space) {
  return static_cast<uint64_t>(space) << kWindowBits;
}

Space take_space(Statement& statement) {
  if (statement.take("global")) {
    return Space::global;
  }
  if (statement.take("shared") || statement.take("shared::cta")) {
    return Space::shared;
  }
  if (statement.take("shared::cluster")) {
    return Space::cluster;
  }
  if (statement.take("local")) {
    return Space::local;
  }
  return statement.take("param") || statement.take("param::entry") ? Space::param : Space::generic;
}

/// Hints change nothing that a program can see.
void take_hints(Statement& statement) {
  for (const char* hint : {"nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt", "weak", "volatile"}) {
    statement.take(hint);
  }
  std::erase_if(statement.modifiers, [](std::string_view modifier) {
    return modifier.starts_with("L1::") || modifier.starts_with("L2::");
  });
}

/// A memory operand, which checks and counts each lane's access.
class Reference {
 public:
  Reference(const Operand& address, Space space, uint32_t bytes, bool writes, Program& program)
      : slot_(address.slot),
        wide_(address.wide),
        offset_(address.offset),
        space_(space),
        bytes_(bytes),
        width_index_(std::countr_zero(bytes)),
        writes_(writes) {
    if (space == Space::shared || space >= Space::generic) {
      program.narrowest_shared_access = std::min(program.narrowest_shared_access, bytes);
    }
  }

  uint64_t address(const Warp& warp, uint32_t lane) const {
    const uint64_t address = wide_
                                 ? warp.get<uint64_t>(slot_, lane) + offset_
                                 : static_cast<uint32_t>(warp.get<uint32_t>(slot_, lane) + offset_);
    if ((address & (bytes_ - 1)) != 0) {
      misaligned(address);
    }
    return address;
  }

  std::byte* access(Warp& warp, uint32_t lane) const {
    uint64_t at = address(warp, lane);
    Space space = space_;
    if (space == Space::generic) {
      const uint64_t window = at >> kWindowBits;
      space = window < static_cast<uint64_t>(Space::generic) ? Space(window) : Space::global;
      at -= window_of(space);
    }
    switch (space) {
      case Space::global:
        return access_global(warp, lane, at, bytes_);
      case Space::shared:
        return warp.shared->access(at, bytes_, warp.accessor(lane), writes_);
      case Space::cluster:
        return access_in_cluster(warp, lane, at);
      case Space::local:
        return access_local(warp, lane, at);
      default:
        return access_parameter(*warp.launch, at);
    }
  }

  /// Touches only the first `bytes`, though it counts as an access of the full width.
  std::byte* access_global(const Warp& warp, uint32_t lane, uint64_t at, uint32_t bytes) const {
    const Launch& launch = *warp.launch;
    Allocation& allocation = launch.memory->near(at);
    require(allocation.device == launch.device, CUDA_ERROR_ILLEGAL_ADDRESS,
            "access to another device's memory");
    if (!has_lane(warp.waited, lane)) {
      const bool in_flight =
          launch.predecessor != 0 && allocation.last_writer == launch.predecessor;
      require(!writes_ && !in_flight, CUDA_ERROR_LAUNCH_FAILED,
              "race with the previous kernel: a dependent launch accesses memory before "
              "griddepcontrol.wait");
    }
    ++(writes_ ? allocation.stores : allocation.loads)[width_index_];
    if (writes_) {
      allocation.last_writer = launch.serial;
    }
    return allocation.view(at, bytes);
  }

 private:
  [[noreturn]] void misaligned(uint64_t address) const {
    throw Error(CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned access: " + std::to_string(bytes_) +
                                                   " bytes, " + std::to_string(address % bytes_) +
                                                   " past a multiple of that");
  }

  std::byte* access_in_cluster(Warp& warp, uint32_t lane, uint64_t at) const {
    const uint64_t rank = at >> kRankBit == 0 ? warp.rank : (at >> kRankBit) - 1;
    require(rank < warp.cluster.size(), CUDA_ERROR_ILLEGAL_ADDRESS,
            "access to the shared memory of a block outside the cluster");
    return warp.cluster[rank].access(at % (1U << kRankBit), bytes_, warp.accessor(lane), writes_);
  }

  std::byte* access_local(Warp& warp, uint32_t lane, uint64_t at) const {
    const uint64_t size = warp.launch->program->local_bytes;
    require(at < size && at + bytes_ <= size, CUDA_ERROR_ILLEGAL_ADDRESS,
            "out-of-bounds access to local memory");
    warp.launch->counters->local_bytes += bytes_;
    return &warp.local[(lane * size) + at];
  }

  std::byte* access_parameter(const Launch& launch, uint64_t at) const {
    const uint64_t size = launch.parameters.size();
    require(!writes_ && at < size && at + bytes_ <= size, CUDA_ERROR_ILLEGAL_ADDRESS,
            "out-of-bounds access to the kernel's parameters");
    return const_cast<std::byte*>(&launch.parameters[at]);
  }

  Slot slot_;
  bool wide_;
  int64_t offset_;
  Space space_;
  uint32_t bytes_;
  int width_index_;
  bool writes_;
};

template <class T>
OperationPtr load(const Reference& source, const std::vector<Operand>& elements) {
  return operation([=](Warp& warp) {
    static constexpr std::array<std::byte, 32> kUnused{};
    Lanes<const std::byte*> data;
    data.fill(kUnused.data());
    for_each_lane(warp.active, [&](uint32_t lane) { data[lane] = source.access(warp, lane); });
    for (size_t index = 0; index < elements.size(); ++index) {
      const auto value = [&](uint32_t lane) {
        T element;
        std::memcpy(&element, data[lane] + (index * sizeof(T)), sizeof(T));
        return element;
      };
      // A register wider than the type gets the extended value.
      if (elements[index].wide) {
        warp.set<uint64_t>(elements[index].slot, value);
      } else {
        warp.set<uint32_t>(elements[index].slot, value);
      }
    }
  });
}

template <class T>
OperationPtr store(const Reference& destination, const std::vector<Operand>& elements) {
  return operation([=](Warp& warp) {
    for_each_lane(warp.active, [&](uint32_t lane) {
      std::byte* const data = destination.access(warp, lane);
      for (size_t index = 0; index < elements.size(); ++index) {
        const auto element = warp.get<T>(elements[index].slot, lane);
        std::memcpy(data + (index * sizeof(T)), &element, sizeof(T));
      }
    });
  });
}

OperationPtr decode_transfer(Statement& statement, Program& program) {
  const bool writes = statement.opcode == "st";
  const Space space = take_space(statement);
  take_hints(statement);
  Type type = statement.type();
  type.bits *= type.count;
  const std::vector<Operand> elements = statement.operand(writes ? 1 : 0).parts();
  require(elements.size() == 1 || statement.take("v" + std::to_string(elements.size())),
          CUDA_ERROR_INVALID_PTX, "the vector has the wrong length");
  const auto bytes = static_cast<uint32_t>(elements.size() * type.bits / 8);
  require(std::has_single_bit(bytes) && bytes <= 32, CUDA_ERROR_INVALID_PTX, "unknown width");
  const Reference reference(statement.operand(writes ? 0 : 1), space, bytes, writes, program);
  const auto transfer = [&]<class T>(T /*zero*/) {
    return writes ? store<T>(reference, elements) : load<T>(reference, elements);
  };
  if (type.bits == 8) {
    return type.is_signed() ? transfer(int8_t{}) : transfer(uint8_t{});
  }
  return with_integer_type(type, transfer);
}

OperationPtr decode_address_conversion(Statement& statement) {
  const bool from_generic = statement.take("to");
  const uint64_t window = window_of(take_space(statement));
  const uint64_t shift = from_generic ? -window : window;
  if (statement.type().bits != 64) {
    return nullptr;
  }
  return lanewise<uint64_t, uint64_t>(statement, [=](uint64_t at) { return at + shift; });
}

/// The destination holds poison until the copy is waited for.
OperationPtr decode_copy(Statement& statement, Program& program) {
  const bool spaces_known = statement.take("global") && take_space(statement) == Space::shared;
  const bool has_policy = statement.take("L2::cache_hint");
  take_hints(statement);
  const auto size = std::ranges::find(program.literals, statement.operand(2).slot,
                                      &std::pair<Slot, uint64_t>::first);
  if (!spaces_known || size == program.literals.end()) {
    return nullptr;
  }
  const auto bytes = static_cast<uint32_t>(size->second);
  require(bytes == 4 || bytes == 8 || bytes == 16, CUDA_ERROR_INVALID_PTX, "unknown width");
  const Reference destination(statement.operand(0), Space::shared, bytes, true, program);
  const Reference source(statement.operand(1), Space::global, bytes, false, program);
  const Slot source_size = statement.operand(statement.operands.size() - (has_policy ? 2 : 1)).slot;
  return operation([=](Warp& warp) {
    for_each_lane(warp.active, [&](uint32_t lane) {
      PendingCopy copy{destination.address(warp, lane), bytes};
      const auto read = warp.get<uint32_t>(source_size, lane);
      require(read <= bytes, CUDA_ERROR_ILLEGAL_ADDRESS, "cp.async reads more than it copies");
      if (read > 0) {
        std::memcpy(copy.data.data(),
                    source.access_global(warp, lane, source.address(warp, lane), read), read);
      }
      std::memset(destination.access(warp, lane), kPoison, bytes);
      warp.copies[lane].push_back(copy);
    });
  });
}

/// Completes the copies that at least `commits` commits have followed.
void complete_copies(Warp& warp, uint32_t lane, uint32_t commits) {
  std::erase_if(warp.copies[lane], [&](const PendingCopy& copy) {
    if (copy.commits_since < commits) {
      return false;
    }
    std::memcpy(warp.shared->access(copy.destination, copy.size, warp.accessor(lane), true),
                copy.data.data(), copy.size);
    return true;
  });
}

template <class Effect>
OperationPtr in_each_lane(Effect effect) {
  return operation(
      [=](Warp& warp) { for_each_lane(warp.active, [&](uint32_t lane) { effect(warp, lane); }); });
}

OperationPtr decode_async(Statement& statement, Program& program) {
  if (statement.take("commit_group")) {
    return in_each_lane([](Warp& warp, uint32_t lane) {
      for (PendingCopy& copy : warp.copies[lane]) {
        ++copy.commits_since;
      }
    });
  }
  if (statement.take("wait_group")) {
    return in_each_lane([pending = statement.operand(0).slot](Warp& warp, uint32_t lane) {
      complete_copies(warp, lane, warp.get<uint32_t>(pending, lane) + 1);
    });
  }
  if (statement.take("wait_all")) {
    return in_each_lane([](Warp& warp, uint32_t lane) { complete_copies(warp, lane, 0); });
  }
  return decode_copy(statement, program);
}

}  // namespace

OperationPtr decode_memory(Statement& statement, Program& program) {
  const std::string_view opcode = statement.opcode;
  if (opcode == "ld" || opcode == "ldu" || opcode == "st") {
    return decode_transfer(statement, program);
  }
  if (opcode == "cvta") {
    return decode_address_conversion(statement);
  }
  if (opcode == "mapa" && take_space(statement) == Space::cluster && statement.type().bits == 32) {
    return lanewise<uint32_t, uint32_t, uint32_t>(statement, [](uint32_t at, uint32_t rank) {
      return (at % (1U << kRankBit)) | ((rank + 1) << kRankBit);
    });
  }
  if (opcode == "cp" && statement.take("async")) {
    return decode_async(statement, program);
  }
  if (opcode == "griddepcontrol" && statement.take("wait")) {
    return operation([](Warp& warp) { warp.waited |= warp.active; });
  }
  if (opcode == "prefetch" || opcode == "createpolicy" || opcode == "membar" || opcode == "fence" ||
      (opcode == "griddepcontrol" && statement.take("launch_dependents"))) {
    statement.modifiers.clear();
    return operation([](Warp& /*warp*/) {});
  }
  if (opcode == "trap") {
    return operation([](Warp& /*warp*/) { throw Error(CUDA_ERROR_LAUNCH_FAILED, "trap"); });
  }
  return nullptr;
}

}  // namespace nj::cuda_double
