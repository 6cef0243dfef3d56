// The device's global memory. Its addresses fault on the host, as real ones do.
#pragma once

#include <cstddef>
#include <map>

#include "tests/support/ascend/model/ordering.h"

namespace npu {

/// The bytes that kernels have moved from and to one allocation.
struct Traffic {
  Int read = 0;
  Int written = 0;
};

/// An instruction that touches global memory.
struct Accessor {
  Int core;
  const Ordering& ordering;
  Stamp instruction;
};

class GlobalMemory {
 public:
  GlobalMemory() = default;
  GlobalMemory(const GlobalMemory&) = delete;
  GlobalMemory& operator=(const GlobalMemory&) = delete;
  ~GlobalMemory();

  /// Pages are mapped on first use, so a huge allocation is cheap.
  Address allocate(Int bytes);
  void free(Address address);

  /// The storage behind a range, for a copy from or to the host.
  std::byte* storage(Address address, Int bytes);
  Traffic traffic(Address address);

  /// Forgets the accesses so far: a stream orders one launch after another.
  void begin_launch() { touched_.clear(); }

  /// Lets stores overwrite each other in any order, as those of a user who names a slot twice do.
  void allow_racing_stores(bool allow) { allows_racing_stores_ = allow; }

  /// A kernel's access. Allocations are whole blocks, so it may reach to the end of the last one,
  /// but it may not change the bytes there that were not asked for.
  void read(const Accessor& accessor, Address address, void* to, Int bytes);
  void write(const Accessor& accessor, Address address, const void* from, Int bytes);
  /// Adds 16-bit integers atomically. Adding zero touches nothing, so any core may do it anywhere.
  void add(const Accessor& accessor, Address address, const std::byte* from, Int bytes);

 private:
  struct Allocation {
    Address address;
    Int bytes;
    std::byte* storage;
    Traffic traffic;
  };

  static constexpr Int kNoCore = -1;
  static constexpr Int kManyCores = -2;

  /// What this launch has done to the bytes from one key of `touched_` to the next.
  struct History {
    Int writing_core = kNoCore;
    Int reading_core = kNoCore;
    Stamp written;
    Stamp read;
  };
  using Histories = std::map<Address, History>;

  Allocation& find(Address address, Int bytes);
  Histories::iterator split_at(Address address);
  static void check_after_write(const History& history, const Accessor& accessor);

  std::map<Address, Allocation> allocations_;
  Histories touched_;
  bool allows_racing_stores_ = false;
};

}  // namespace npu
