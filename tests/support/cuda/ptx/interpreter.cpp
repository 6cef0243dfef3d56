// Control flow: divergence inside a warp, and barriers between warps and between blocks.
#include "tests/support/cuda/ptx/interpreter.h"

#include <algorithm>
#include <limits>
#include <string>

#include "tests/support/cuda/error.h"
#include "tests/support/cuda/ptx/warp.h"

namespace nj::cuda_double {

void Warp::blend_row(Slot slot, const Lanes<uint32_t>& values) {
  Lanes<uint32_t> row = registers[slot];
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
    const uint32_t keep = ((active >> lane) & 1) - 1;
    row[lane] = (row[lane] & keep) | (values[lane] & ~keep);
  }
  registers[slot] = row;
}

namespace {

using Flow = Instruction::Flow;

// Far beyond the loops of the widest row, and still reached within seconds by an endless one.
constexpr uint64_t kMaxBranchesPerBlock = uint64_t{1} << 27;

constexpr uint32_t kNoThreads = std::numeric_limits<uint32_t>::max();

/// Lanes of a warp that are at the same instruction.
struct Path {
  enum class Wait : uint8_t { none, for_lanes, at_barrier, for_cluster };
  uint32_t pc;
  Mask lanes;
  Wait wait = Wait::none;
};

/// A warp and its paths. The path furthest behind runs first, so paths join again where they can.
struct Strand {
  Warp warp;
  std::vector<Path> paths;
  Mask alive = 0;

  void park(Path path) {
    if (path.lanes == 0) {
      return;
    }
    for (Path& other : paths) {
      if (other.pc == path.pc) {
        other = {path.pc, other.lanes | path.lanes};
        return;
      }
    }
    paths.insert(std::ranges::upper_bound(paths, path.pc, {}, &Path::pc), path);
  }

  void retire(Mask lanes) {
    alive &= ~lanes;
    wake(Path::Wait::for_lanes);
  }

  void wake(Path::Wait reason) {
    for (Path& path : paths) {
      if (path.wait == reason) {
        path.wait = Path::Wait::none;
      }
    }
  }

  /// Whether every live lane that an active one names in `members` is active too.
  bool has_converged(Slot members) const {
    Mask named = 0;
    for_each_lane(warp.active, [&](uint32_t lane) {
      const auto mask = warp.get<Mask>(members, lane);
      require(has_lane(mask, lane), CUDA_ERROR_LAUNCH_FAILED,
              "divergent barrier: a lane is missing from its own member mask");
      named |= mask;
    });
    return (named & alive & ~warp.active) == 0;
  }
};

Dim3 coordinates(uint64_t index, const Dim3& extent) {
  return {static_cast<uint32_t>(index % extent[0]),
          static_cast<uint32_t>(index / extent[0] % extent[1]),
          static_cast<uint32_t>(index / extent[0] / extent[1])};
}

std::vector<SharedVariable> shared_variables(const Launch& launch) {
  std::vector<SharedVariable> variables = launch.program->shared;
  variables[0].size = launch.dynamic_shared_bytes;
  return variables;
}

uint32_t warps_of(const Launch& launch) {
  return static_cast<uint32_t>((volume(launch.block) + kWarpSize - 1) / kWarpSize);
}

/// Runs the blocks of one launch that have one rank in their clusters, reusing one set of
/// registers.
class BlockRunner {
 public:
  BlockRunner(const Launch& launch, std::span<SharedMemory> cluster, uint32_t rank)
      : launch_(launch),
        code_(launch.program->instructions),
        threads_(static_cast<uint32_t>(volume(launch.block))),
        strands_(warps_of(launch)),
        shared_(cluster[rank]) {
    for (uint32_t index = 0; index < strands_.size(); ++index) {
      prepare(strands_[index].warp, index);
      strands_[index].warp.cluster = cluster;
      strands_[index].warp.rank = rank;
    }
  }

  void start(uint64_t block) {
    block_ = block;
    start_at(coordinates(block, launch_.grid));
  }

  /// Runs until the block ends, or waits for more than so many arrivals of its whole cluster.
  void advance(uint32_t arrivals) {
    if (has_ended()) {
      return;
    }
    cluster_arrivals_ = arrivals;
    try {
      for (Strand& strand : strands_) {
        strand.wake(Path::Wait::for_cluster);
      }
      for (bool unfinished = true; unfinished; unfinished = release_barrier()) {
        for (Strand& strand : strands_) {
          run_until_blocked(strand);
        }
      }
      if (has_ended()) {
        const auto waits = [](const Strand& strand) { return strand.warp.waits; };
        shared_.end_block(waits(*std::ranges::max_element(strands_, {}, waits)));
      }
    } catch (const Error& error) {
      throw Error(error.result, std::string(error.what()) + ", at `" + code_[pc_].text +
                                    "` in block " + std::to_string(block_) + " of " +
                                    launch_.program->name);
    }
  }

  bool has_ended() const { return arrivals() == kNoThreads; }

  /// The fewest that any thread has made. The cluster does not wait for those that have exited.
  uint32_t arrivals() const {
    uint32_t fewest = kNoThreads;
    for (const Strand& strand : strands_) {
      fewest = strand.alive == 0 ? fewest : std::min(fewest, strand.warp.arrivals);
    }
    return fewest;
  }

 private:
  /// The paths that wait at one barrier instruction.
  using Waiters = std::vector<std::pair<Strand*, Path*>>;

  void prepare(Warp& warp, uint32_t index) {
    const Program& program = *launch_.program;
    warp.launch = &launch_;
    warp.shared = &shared_;
    warp.index = index;
    warp.active = kAllLanes;
    warp.local.resize(size_t{program.local_bytes} * kWarpSize, std::byte{kPoison});
    warp.registers.resize(program.slots);
    for (const auto& literal : program.literals) {
      warp.set<uint64_t>(literal.first, [&](uint32_t) { return literal.second; });
    }
    for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
      const Dim3 thread = coordinates(warp.thread(lane), launch_.block);
      for (Slot axis = 0; axis < 3; ++axis) {
        warp.registers[slot_tid + axis][lane] = thread[axis];
        warp.registers[slot_ntid + axis][lane] = launch_.block[axis];
        warp.registers[slot_nctaid + axis][lane] = launch_.grid[axis];
      }
      warp.registers[slot_laneid][lane] = lane;
    }
    warp.registers[slot_warpid].fill(index);
    warp.registers[slot_dynamic_smem_size].fill(launch_.dynamic_shared_bytes);
  }

  void start_at(const Dim3& block) {
    shared_.start_block();
    branches_ = 0;
    for (Strand& strand : strands_) {
      const uint32_t lanes = std::min(kWarpSize, threads_ - strand.warp.thread(0));
      strand.alive = kAllLanes >> (kWarpSize - lanes);
      strand.paths = {Path{0, strand.alive}};
      strand.warp.arrivals = strand.warp.waits = 0;
      strand.warp.waited = launch_.dependent ? 0 : kAllLanes;
      for (Slot axis = 0; axis < 3; ++axis) {
        strand.warp.registers[slot_ctaid + axis].fill(block[axis]);
      }
      for (auto& copies : strand.warp.copies) {
        copies.clear();
      }
    }
  }

  void run_until_blocked(Strand& strand) {
    while (true) {
      const auto runnable = std::ranges::find(strand.paths, Path::Wait::none, &Path::wait);
      if (runnable == strand.paths.end()) {
        return;
      }
      const Path path = *runnable;
      const auto ahead = strand.paths.erase(runnable);
      run_path(strand, path,
               ahead != strand.paths.end() ? ahead->pc : std::numeric_limits<uint32_t>::max());
    }
  }

  /// Runs `path` until it branches, waits, ends or reaches the path ahead of it at `limit`.
  void run_path(Strand& strand, const Path& path, uint32_t limit) {
    Warp& warp = strand.warp;
    for (pc_ = path.pc; pc_ < limit; ++pc_) {
      const Instruction& instruction = code_[pc_];
      warp.active = instruction.guard ? path.lanes & warp.test(*instruction.guard) : path.lanes;
      if (warp.active == 0) {
        continue;
      }
      if (instruction.flow == Flow::next ||
          (instruction.flow == Flow::converge && strand.has_converged(instruction.members))) {
        instruction.operation->run(warp);
        continue;
      }
      strand.park({pc_ + 1, path.lanes & ~warp.active});
      divert(strand, instruction);
      return;
    }
    strand.park({pc_, path.lanes});
  }

  void divert(Strand& strand, const Instruction& instruction) {
    const Mask lanes = strand.warp.active;
    if (instruction.flow == Flow::branch) {
      require(++branches_ < kMaxBranchesPerBlock, CUDA_ERROR_LAUNCH_TIMEOUT, "endless loop");
      strand.park({instruction.target, lanes});
    } else if (instruction.flow == Flow::exit) {
      strand.retire(lanes);
    } else if (instruction.flow == Flow::cluster_arrive || instruction.flow == Flow::cluster_wait) {
      meet_cluster(strand, instruction.flow == Flow::cluster_wait);
    } else {
      strand.park(
          {pc_, lanes,
           instruction.flow == Flow::barrier ? Path::Wait::at_barrier : Path::Wait::for_lanes});
    }
  }

  /// A warp does either half as one.
  void meet_cluster(Strand& strand, bool waits) const {
    Warp& warp = strand.warp;
    if (warp.active != strand.alive) {
      strand.park({pc_, warp.active, Path::Wait::for_lanes});
      return;
    }
    require(warp.arrivals == warp.waits + (waits ? 1 : 0), CUDA_ERROR_LAUNCH_FAILED,
            "a thread must arrive at its cluster's barrier and wait for it in turn");
    if (waits && cluster_arrivals_ < warp.arrivals) {
      strand.park({pc_, warp.active, Path::Wait::for_cluster});
      return;
    }
    ++(waits ? warp.waits : warp.arrivals);
    strand.park({pc_ + 1, warp.active});
  }

  /// With every warp blocked, lets one barrier's threads go on. False once the block has ended, or
  /// waits for its cluster.
  bool release_barrier() {
    bool anyone_waits = false;
    bool awaits_cluster = false;
    for (Strand& strand : strands_) {
      for (const Path& path : strand.paths) {
        anyone_waits = true;
        awaits_cluster = awaits_cluster || path.wait == Path::Wait::for_cluster;
        pc_ = path.pc;
        if (path.wait == Path::Wait::at_barrier && try_release(strand.warp, path)) {
          return true;
        }
      }
    }
    require(!anyone_waits || awaits_cluster, CUDA_ERROR_LAUNCH_FAILED,
            "divergent barrier: some of its threads have exited or wait elsewhere");
    return false;
  }

  static uint32_t uniform(const Warp& warp, const Path& path, Slot slot) {
    return warp.get<uint32_t>(slot, std::countr_zero(path.lanes));
  }

  bool try_release(const Warp& warp, const Path& first) {
    const Barrier& barrier = code_[first.pc].barrier;
    const uint32_t id = uniform(warp, first, barrier.id);
    require(id < 16, CUDA_ERROR_LAUNCH_FAILED, "a block has only 16 barriers");
    Waiters waiters;
    uint32_t arrived = 0;
    uint32_t warps = 0;
    for (Strand& strand : strands_) {
      for (Path& path : strand.paths) {
        if (path.pc == first.pc && uniform(strand.warp, path, barrier.id) == id) {
          waiters.emplace_back(&strand, &path);
          arrived += std::popcount(path.lanes);
          warps |= 1U << strand.warp.index;
        }
      }
    }
    if (arrived != (barrier.threads ? uniform(warp, first, *barrier.threads) : threads_)) {
      return false;
    }
    if (arrived == threads_) {
      shared_.synchronize_block();
    } else {
      shared_.synchronize_warps(warps);
    }
    reduce(barrier, waiters, arrived);
    for (const auto& [strand, path] : waiters) {
      const Path released{path->pc + 1, path->lanes};
      std::erase_if(strand->paths, [&](const Path& old) { return old.lanes == released.lanes; });
      strand->park(released);
    }
    ++launch_.counters->barriers;
    return true;
  }

  static void reduce(const Barrier& barrier, const Waiters& waiters, uint32_t arrived) {
    if (barrier.reduction == Barrier::Reduction::none) {
      return;
    }
    uint32_t result = 0;
    for (const auto& [strand, path] : waiters) {
      result += std::popcount(strand->warp.test(barrier.input) & path->lanes);
    }
    if (barrier.reduction != Barrier::Reduction::count) {
      const uint32_t needed = barrier.reduction == Barrier::Reduction::all ? arrived : 1;
      result = static_cast<uint32_t>(result >= needed);
    }
    for (const auto& [strand, path] : waiters) {
      strand->warp.active = path->lanes;
      strand->warp.set<uint32_t>(barrier.output, [&](uint32_t) { return result; });
    }
  }

  const Launch& launch_;
  const std::vector<Instruction>& code_;
  uint32_t threads_;
  std::vector<Strand> strands_;
  SharedMemory& shared_;
  uint64_t block_ = 0;
  uint32_t cluster_arrivals_ = 0;
  uint32_t pc_ = 0;  // of the path that runs, or of the barrier being looked at
  uint64_t branches_ = 0;
};

void run_cluster(std::vector<BlockRunner>& runners) {
  for (uint32_t arrivals = 0; arrivals != kNoThreads;) {
    uint32_t fewest = kNoThreads;
    for (BlockRunner& runner : runners) {
      runner.advance(arrivals);
      fewest = std::min(fewest, runner.arrivals());
    }
    require(fewest > arrivals, CUDA_ERROR_LAUNCH_FAILED,
            "divergent barrier: some threads of a cluster never arrive at it");
    arrivals = fewest;
  }
}

}  // namespace

void interpret(const Launch& launch) {
  std::vector<SharedMemory> memories;
  std::vector<BlockRunner> runners;
  memories.reserve(launch.cluster_blocks);
  runners.reserve(launch.cluster_blocks);
  for (uint32_t rank = 0; rank < launch.cluster_blocks; ++rank) {
    memories.emplace_back(shared_variables(launch), launch.program->narrowest_shared_access,
                          warps_of(launch), rank);
  }
  for (uint32_t rank = 0; rank < launch.cluster_blocks; ++rank) {
    runners.emplace_back(launch, memories, rank);
  }
  const uint64_t blocks = volume(launch.grid);
  for (uint64_t block = 0; block < blocks;) {
    for (BlockRunner& runner : runners) {
      runner.start(block++);
    }
    run_cluster(runners);
  }
  launch.counters->blocks += blocks;
}

}  // namespace nj::cuda_double
