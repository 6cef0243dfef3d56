// The state of a running kernel, as its operations see it.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>
#include <vector>

#include "tests/support/cuda/ptx/interpreter.h"
#include "tests/support/cuda/ptx/lanes.h"

namespace nj::cuda_double {

/// A cp.async that has been issued and not yet waited for.
struct PendingCopy {
  uint64_t destination;
  uint32_t size;
  uint32_t commits_since = 0;
  std::array<std::byte, 16> data{};
};

struct Warp {
  const Launch* launch = nullptr;
  SharedMemory* shared = nullptr;
  std::span<SharedMemory> cluster;  ///< That of each block, by its rank.
  uint32_t rank = 0;
  uint32_t arrivals = 0;  ///< At the cluster's barrier, as are the waits.
  uint32_t waits = 0;
  uint32_t index = 0;
  Mask active = 0;  ///< The lanes that the current instruction applies to.
  Mask waited = 0;  ///< The lanes that have passed griddepcontrol.wait.
  std::vector<Lanes<uint32_t>> registers;
  std::vector<std::byte> local;
  Lanes<std::vector<PendingCopy>> copies;

  uint32_t thread(uint32_t lane) const { return (index * kWarpSize) + lane; }
  Accessor accessor(uint32_t lane) const { return {thread(lane), rank, arrivals, waits}; }

  template <class T>
  T get(Slot slot, uint32_t lane) const {
    const uint32_t low = registers[slot][lane];
    if constexpr (sizeof(T) == 8) {
      return std::bit_cast<T>((uint64_t{registers[slot + 1][lane]} << 32) | low);
    } else if constexpr (std::is_same_v<T, float>) {
      return std::bit_cast<float>(low);
    } else {
      return static_cast<T>(low);
    }
  }

  /// The lanes, active or not, in which `predicate` holds.
  Mask test(Predicate predicate) const {
    Mask mask = 0;
    for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
      mask |= static_cast<Mask>(registers[predicate.slot][lane] != 0) << lane;
    }
    return predicate.negated ? ~mask : mask;
  }

  /// Sets `slot` to `value(lane)` in the active lanes. `value` is called for every lane, which
  /// lets the loop vectorize, and may read `slot`.
  template <class T, class Value>
  void set(Slot slot, Value value) {
    Lanes<uint32_t> low;
    [[maybe_unused]] Lanes<uint32_t> high;
    for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
      const auto result = static_cast<T>(value(lane));  // NOLINT(bugprone-signed-char-misuse)
      if constexpr (sizeof(T) == 8) {
        low[lane] = static_cast<uint32_t>(std::bit_cast<uint64_t>(result));
        high[lane] = static_cast<uint32_t>(std::bit_cast<uint64_t>(result) >> 32);
      } else if constexpr (std::is_same_v<T, float>) {
        low[lane] = std::bit_cast<uint32_t>(result);
      } else {
        low[lane] = static_cast<uint32_t>(result);
      }
    }
    set_row(slot, low);
    if constexpr (sizeof(T) == 8) {
      set_row(slot + 1, high);
    }
  }

  void set_row(Slot slot, const Lanes<uint32_t>& values) {
    if (active == kAllLanes) {
      registers[slot] = values;
    } else {
      blend_row(slot, values);
    }
  }

  void blend_row(Slot slot, const Lanes<uint32_t>& values);
};

}  // namespace nj::cuda_double
