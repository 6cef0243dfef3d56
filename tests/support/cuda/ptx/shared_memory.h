#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace nj::cuda_double {

struct SharedVariable {
  uint32_t size = 0;
  uint32_t alignment = 1;
};

/// The thread that makes an access, and how far it has come at its cluster's barrier.
struct Accessor {
  uint32_t thread = 0;
  uint32_t rank = 0;  ///< Of its block in the cluster.
  uint32_t arrivals = 0;
  uint32_t waits = 0;
};

/// A block's shared memory, which reports races.
///
/// Two accesses to the same bytes race when they come from different threads, one of them writes,
/// and the threads have not met at a barrier in between. That does not depend on the order in
/// which the interpreter happens to run them. Threads of two blocks have met if the first has since
/// arrived at their cluster's barrier, and the second has waited for that.
class SharedMemory {
 public:
  /// `granule` is the width of the kernel's narrowest shared access, in bytes.
  SharedMemory(const std::vector<SharedVariable>& variables, uint32_t granule, uint32_t warps,
               uint32_t rank);

  /// Variables lie far apart, each aligned no better than it was declared.
  static uint32_t address_of(size_t index, const SharedVariable& variable) {
    return (static_cast<uint32_t>(index + 1) << kSpacingBits) + variable.alignment;
  }

  /// Checks and records an access, and returns where its bytes are.
  std::byte* access(uint64_t address, uint32_t bytes, const Accessor& by, bool writes);

  void start_block();
  /// Checks that the block has outlived what others did to its memory, after so many waits.
  void end_block(uint32_t waits);
  void synchronize_block();
  void synchronize_warps(uint32_t warps);
  void synchronize_lanes(uint32_t warp, uint32_t lanes);

 private:
  static constexpr int kSpacingBits = 20;

  struct Region {
    uint32_t address;
    uint32_t size;
    uint32_t offset;  // in data_
  };
  struct Access {
    uint32_t time = 0;
    uint32_t arrivals = 0;
    uint16_t thread = 0;
    uint16_t rank = 0;
  };
  struct History {
    Access write;
    Access read;
    Access other_read;  // by another thread, of another warp if there was one
  };
  /// When each pair, of lanes or of warps, last met.
  using Meetings = std::array<std::array<uint32_t, 32>, 32>;

  uint32_t offset_of(uint64_t address, uint32_t bytes) const;
  void check_visit(const Accessor& by);
  bool is_ordered(const Access& earlier, const Accessor& by) const;
  void check_order(const Access& earlier, const Accessor& by, const char* hazard) const;
  void meet(Meetings& meetings, uint32_t members);

  std::vector<Region> regions_;
  std::vector<std::byte> data_;
  std::vector<History> history_;
  uint32_t granule_;
  uint32_t rank_;
  bool has_ended_ = false;
  uint32_t waits_owed_ = 0;
  uint32_t now_ = 0;
  uint32_t block_started_ = 0;
  uint32_t block_met_ = 0;
  Meetings warps_met_{};
  std::vector<Meetings> lanes_met_;
};

}  // namespace nj::cuda_double
