#include "compiler/targets/cuda/exchange.h"

#include <bit>
#include <utility>

#include "compiler/targets/cuda/transfer.h"
#include "runtime/core/numeric.h"

namespace nj::cuda {
namespace {

int64_t lanes_for(int64_t sources) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(sources)));
}

// The reals of a slot, which moves in whole accesses.
int64_t slot_reals(int64_t fields) {
  return fields < 3 ? fields : round_up(fields, 4);
}

Term fill_slot(std::vector<Term> fields) {
  Writer& writer = *fields[0].writer;
  fields.resize(static_cast<size_t>(slot_reals(std::ssize(fields))), writer.real(0));
  return writer.gather(fields);
}

bool exchanges_in_cluster(const Schedule& schedule) {
  return schedule.cluster_blocks > 1 && schedule.sweeps.size() > 1;
}

}  // namespace

void await_cluster(KernelState& kernel) {
  if (exchanges_in_cluster(kernel.schedule)) {
    kernel.writer.meet(Meeting::cluster_arrive);
    kernel.writer.meet(Meeting::cluster_wait);
  }
}

// The wait comes only before the first write to another block, when it has long been over.
Exchange::Exchange(KernelState& kernel) : kernel_(kernel), writer_(kernel.writer) {
  if (exchanges_in_cluster(kernel.schedule) && !kernel.schedule.is_persistent()) {
    writer_.meet(Meeting::cluster_arrive);
    is_arriving_ = true;
  }
}

std::vector<std::vector<Term>> Exchange::finish(
    const std::vector<std::unique_ptr<Reduction>>& reductions) {
  std::vector<std::vector<Term>> partials;
  partials.reserve(reductions.size());
  for (const auto& reduction : reductions) {
    partials.push_back(reduction->of_warp());
  }
  const auto merge = [&](auto exchange, int64_t sources, bool is_whole) {
    std::vector<Term> fields;
    for (const std::vector<Term>& partial : partials) {
      fields.insert(fields.end(), partial.begin(), partial.end());
    }
    fields = (this->*exchange)(fields);
    auto next = fields.begin();
    for (size_t index = 0; index < partials.size(); ++index) {
      const auto first = std::exchange(next, next + std::ssize(partials[index]));
      partials[index] = reductions[index]->merge({first, next}, lanes_for(sources), is_whole);
    }
  };
  const int64_t blocks = kernel_.schedule.cluster_blocks;
  if (const int64_t warps = kernel_.schedule.row_threads / kWarpThreads; warps > 1) {
    merge(&Exchange::among_warps, warps, blocks == 1);
  }
  if (blocks > 1) {
    merge(&Exchange::among_blocks, blocks, true);
  }
  for (size_t index = 0; index < partials.size(); ++index) {
    partials[index] = reductions[index]->results(partials[index]);
  }
  return partials;
}

std::vector<Term> Exchange::among_warps(const std::vector<Term>& fields) {
  const Term& lane = kernel_.position.lane;
  const int64_t warps = kernel_.schedule.row_threads / kWarpThreads;
  const int64_t reals = slot_reals(std::ssize(fields));
  const Term slots = allocate_slots(warps * reals);
  writer_.when(lane % kWarpThreads < 1, [&] {
    store(slots + (lane / kWarpThreads * reals), whole_access(slots, reals), fill_slot(fields));
  });
  writer_.meet(Meeting::block);
  return read_slots(slots, warps, std::ssize(fields));
}

// Each block writes to all, and reads only its own memory. So it may end as soon as it is done.
std::vector<Term> Exchange::among_blocks(const std::vector<Term>& fields) {
  const Term& lane = kernel_.position.lane;
  const int64_t blocks = kernel_.schedule.cluster_blocks;
  const int64_t reals = slot_reals(std::ssize(fields));
  const Term slots = allocate_slots(blocks * reals);
  if (std::exchange(is_arriving_, false)) {
    writer_.meet(Meeting::cluster_wait);
  }
  writer_.when(lane < blocks, [&] {
    store_in_block(lane, slots + (kernel_.position.rank * reals), fill_slot(fields));
  });
  writer_.meet(Meeting::cluster_arrive);
  writer_.meet(Meeting::cluster_wait);
  return read_slots(slots, blocks, std::ssize(fields));
}

Term Exchange::allocate_slots(int64_t row_reals) {
  const Position& position = kernel_.position;
  const int64_t turn_reals = row_reals * kernel_.schedule.block_rows;
  const Term all = kernel_.shared.allocate(writer_, "exchange",
                                           turn_reals * (kernel_.schedule.is_persistent() ? 2 : 1),
                                           writer_.program().arithmetic);
  return writer_.let("slots",
                     all + ((position.turn * turn_reals) + (position.block_row * row_reals)));
}

std::vector<Term> Exchange::read_slots(const Term& slots, int64_t sources, int64_t fields) {
  const int64_t reals = slot_reals(fields);
  const Term source = writer_.let("source", kernel_.position.lane % lanes_for(sources));
  const Term exists = lanes_for(sources) == sources ? writer_.always() : source < sources;
  const Term slot = writer_.let(
      "slot", writer_.widen(load(slots + (source * reals), whole_access(slots, reals), exists)));
  std::vector<Term> all;
  for (int64_t field = 0; field < fields; ++field) {
    all.push_back(writer_.element(slot, field));
  }
  return all;
}

}  // namespace nj::cuda
