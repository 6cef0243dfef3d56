#include "tests/support/ascend/model/global_memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <iterator>
#include <new>

namespace npu {
namespace {

// Device addresses lie above anything that the host can map, and are never used twice.
constexpr Address kFirstAddress = Address{1} << 52;
constexpr Address kSpacing = Address{1} << 30;

}  // namespace

GlobalMemory::~GlobalMemory() {
  for (const auto& [address, allocation] : allocations_) {
    munmap(allocation.storage, whole_blocks(allocation.bytes));
  }
}

Address GlobalMemory::allocate(Int bytes) {
  static Address next = kFirstAddress;
  void* storage = mmap(nullptr, whole_blocks(bytes), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (storage == MAP_FAILED) {
    throw std::bad_alloc();
  }
  const Address address = next;
  next += (static_cast<Address>(bytes) / kSpacing + 2) * kSpacing;
  allocations_[address] = {address, bytes, static_cast<std::byte*>(storage), {}};
  return address;
}

void GlobalMemory::free(Address address) {
  const auto found = allocations_.find(address);
  if (found == allocations_.end()) {
    violate("{:#x} is not the start of a device allocation", address);
  }
  munmap(found->second.storage, whole_blocks(found->second.bytes));
  allocations_.erase(found);
}

GlobalMemory::Allocation& GlobalMemory::find(Address address, Int bytes) {
  const auto after = allocations_.upper_bound(address);
  if (after != allocations_.begin()) {
    Allocation& allocation = std::prev(after)->second;
    if (address + bytes <= allocation.address + whole_blocks(allocation.bytes)) {
      return allocation;
    }
  }
  violate("access of {} bytes at {:#x} is outside every device allocation", bytes, address);
}

std::byte* GlobalMemory::storage(Address address, Int bytes) {
  const Allocation& allocation = find(address, bytes);
  if (address + bytes > allocation.address + allocation.bytes) {
    violate("copy of {} bytes at {:#x} runs past its device allocation", bytes, address);
  }
  return allocation.storage + (address - allocation.address);
}

Traffic GlobalMemory::traffic(Address address) {
  return find(address, 0).traffic;
}

GlobalMemory::Histories::iterator GlobalMemory::split_at(Address address) {
  const auto after = touched_.upper_bound(address);
  const History history = after == touched_.begin() ? History{} : std::prev(after)->second;
  return touched_.try_emplace(after, address, history);
}

void GlobalMemory::check_after_write(const History& history, const Accessor& accessor) {
  if (history.writing_core == kNoCore) {
    return;
  }
  if (history.writing_core != accessor.core) {
    violate("two cores touch the same global memory: core {} wrote it", history.writing_core);
  }
  if (accessor.instruction.pipe == Pipe::scalar) {
    violate("a scalar read of global memory that this kernel wrote may see a stale cache line");
  }
  if (!accessor.ordering.precedes(history.written, accessor.instruction.pipe)) {
    violate(
        "unordered access: {} touches global memory that MTE3 wrote, with no barrier or event "
        "between",
        name_of(accessor.instruction.pipe));
  }
}

void GlobalMemory::read(const Accessor& accessor, Address address, void* to, Int bytes) {
  Allocation& allocation = find(address, bytes);
  const auto end = split_at(address + bytes);
  for (auto range = split_at(address); range != end; ++range) {
    History& history = range->second;
    check_after_write(history, accessor);
    const bool alone = history.reading_core == kNoCore || history.reading_core == accessor.core;
    history.reading_core = alone ? accessor.core : kManyCores;
    history.read = accessor.instruction;
  }
  allocation.traffic.read += bytes;
  std::memcpy(to, allocation.storage + (address - allocation.address), bytes);
}

void GlobalMemory::write(const Accessor& accessor, Address address, const void* from, Int bytes) {
  Allocation& allocation = find(address, bytes);
  const auto end = split_at(address + bytes);
  for (auto range = split_at(address); range != end; ++range) {
    History& history = range->second;
    if (!allows_racing_stores_) {
      check_after_write(history, accessor);
    }
    if (history.reading_core != kNoCore && history.reading_core != accessor.core) {
      violate("two cores touch the same global memory: one writes what another read");
    }
    if (!accessor.ordering.precedes(history.read, accessor.instruction.pipe)) {
      violate("unordered access: MTE3 writes global memory that {} read, with no event between",
              name_of(history.read.pipe));
    }
    history.writing_core = accessor.core;
    history.written = accessor.instruction;
  }

  const auto offset = static_cast<Int>(address - allocation.address);
  const Int inside = std::clamp<Int>(allocation.bytes - offset, 0, bytes);
  const auto* source = static_cast<const std::byte*>(from);
  // Only a block that was read first can be put back as it was.
  const bool was_read = std::prev(end)->second.reading_core != kNoCore;
  if (inside < bytes && (!was_read || std::memcmp(allocation.storage + offset + inside,
                                                  source + inside, bytes - inside) != 0)) {
    violate("write of {} bytes at {:#x} is outside its device allocation", bytes, address);
  }
  allocation.traffic.written += bytes;
  std::memcpy(allocation.storage + offset, source, bytes);
}

void GlobalMemory::add(const Accessor& accessor, Address address, const std::byte* from,
                       Int bytes) {
  find(address, bytes);
  for (Int offset = 0; offset < bytes; offset += sizeof(int16_t)) {
    int16_t addend = 0;
    std::memcpy(&addend, from + offset, sizeof addend);
    if (addend != 0) {
      int16_t sum = 0;
      std::memcpy(&sum, storage(address + offset, sizeof sum), sizeof sum);
      sum = static_cast<int16_t>(std::clamp(sum + addend, -32768, 32767));
      write(accessor, address + offset, &sum, sizeof sum);
    }
  }
}

}  // namespace npu
