#include "tests/support/cuda/ptx/shared_memory.h"

#include <algorithm>
#include <string>

#include "tests/support/cuda/error.h"
#include "tests/support/cuda/ptx/global_memory.h"
#include "tests/support/cuda/ptx/lanes.h"

namespace nj::cuda_double {

SharedMemory::SharedMemory(const std::vector<SharedVariable>& variables, uint32_t granule,
                           uint32_t warps, uint32_t rank)
    : granule_(granule), rank_(rank), lanes_met_(warps) {
  uint32_t offset = 0;
  for (const SharedVariable& variable : variables) {
    regions_.push_back({address_of(regions_.size(), variable), variable.size, offset});
    offset += (variable.size + granule - 1) / granule * granule;
  }
  data_.resize(offset);
  history_.resize(offset / granule);
}

uint32_t SharedMemory::offset_of(uint64_t address, uint32_t bytes) const {
  const uint64_t index = (address >> kSpacingBits) - 1;
  if (index >= regions_.size()) {
    throw Error(CUDA_ERROR_ILLEGAL_ADDRESS, "out-of-bounds access to shared memory");
  }
  const Region& region = regions_[index];
  const auto offset = static_cast<int64_t>(address - region.address);
  if (offset < 0 || offset + bytes > region.size) {
    throw Error(CUDA_ERROR_ILLEGAL_ADDRESS,
                "out-of-bounds access to shared memory: " + std::to_string(bytes) +
                    " bytes at offset " + std::to_string(offset) + " of a variable of " +
                    std::to_string(region.size));
  }
  return region.offset + static_cast<uint32_t>(offset);
}

std::byte* SharedMemory::access(uint64_t address, uint32_t bytes, const Accessor& by, bool writes) {
  const uint32_t offset = offset_of(address, bytes);
  if (by.rank != rank_) {
    check_visit(by);
  }
  const Access current{now_, by.arrivals, static_cast<uint16_t>(by.thread),
                       static_cast<uint16_t>(by.rank)};
  const uint32_t end = (offset + bytes) / granule_;
  for (uint32_t index = offset / granule_; index < end; ++index) {
    History& history = history_[index];
    check_order(history.write, by, writes ? "write after write" : "read after write");
    if (writes) {
      check_order(history.read, by, "write after read");
      check_order(history.other_read, by, "write after read");
      history.write = current;
      continue;
    }
    const bool from_other_warp =
        history.read.thread / kWarpSize != by.thread / kWarpSize || history.read.rank != by.rank;
    if (!is_ordered(history.read, by) && (from_other_warp || is_ordered(history.other_read, by))) {
      history.other_read = history.read;
    }
    history.read = current;
  }
  return &data_[offset];
}

void SharedMemory::check_visit(const Accessor& by) {
  require(by.waits > 0, CUDA_ERROR_LAUNCH_FAILED,
          "access to the shared memory of a block that may not have started");
  waits_owed_ = std::max(waits_owed_, by.arrivals + 1);
  if (has_ended_) {
    end_block(0);
  }
}

bool SharedMemory::is_ordered(const Access& earlier, const Accessor& by) const {
  if (earlier.time < block_started_ || earlier.arrivals < by.waits) {
    return true;
  }
  if (earlier.rank != rank_ || by.rank != rank_) {
    return earlier.rank == by.rank && earlier.thread == by.thread;
  }
  if (earlier.time < block_met_ || earlier.thread == by.thread) {
    return true;
  }
  const uint32_t warp = by.thread / kWarpSize;
  const uint32_t other_warp = earlier.thread / kWarpSize;
  return earlier.time < warps_met_[warp][other_warp] ||
         (warp == other_warp &&
          earlier.time < lanes_met_[warp][by.thread % kWarpSize][earlier.thread % kWarpSize]);
}

void SharedMemory::check_order(const Access& earlier, const Accessor& by,
                               const char* hazard) const {
  if (!is_ordered(earlier, by)) {
    throw Error(CUDA_ERROR_LAUNCH_FAILED,
                std::string("race in shared memory: ") + hazard + " by threads " +
                    std::to_string(by.thread) + " and " + std::to_string(earlier.thread) +
                    (earlier.rank == by.rank ? "" : " of two blocks") + " with no barrier between");
  }
}

void SharedMemory::start_block() {
  std::ranges::fill(data_, std::byte{kPoison});
  synchronize_block();
  block_started_ = now_;
  has_ended_ = false;
  waits_owed_ = 0;
}

void SharedMemory::end_block(uint32_t waits) {
  has_ended_ = true;
  require(waits >= waits_owed_, CUDA_ERROR_LAUNCH_FAILED,
          "access to the shared memory of a block that may have ended");
}

void SharedMemory::synchronize_block() {
  block_met_ = ++now_;
}

void SharedMemory::synchronize_warps(uint32_t warps) {
  meet(warps_met_, warps);
}

void SharedMemory::synchronize_lanes(uint32_t warp, uint32_t lanes) {
  meet(lanes_met_[warp], lanes);
}

void SharedMemory::meet(Meetings& meetings, uint32_t members) {
  ++now_;
  for_each_lane(members, [&](uint32_t first) {
    for_each_lane(members, [&](uint32_t second) { meetings[first][second] = now_; });
  });
}

}  // namespace nj::cuda_double
