#include "compiler/targets/ascend/lending.h"

#include <algorithm>
#include <map>
#include <span>
#include <utility>

namespace nj::ascend {
namespace {

// A queue has at most four buffers. One stays free, for the copy pipe to work ahead.
constexpr int64_t kMostBusy = 3;

class Lender {
 public:
  explicit Lender(Plan& plan) : plan_(plan) {
    for (Section& section : plan.sections) {
      for (Call& call : section.calls) {
        calls_.push_back(&call);
      }
    }
  }

  void lend() {
    plan_.busy_inputs = lend_all(Transfer::in);
    plan_.busy_outputs = lend_all(Transfer::out);
    size_t time = 0;
    for (Section& section : plan_.sections) {
      for (Call& call : std::exchange(section.calls, {})) {
        std::ranges::move(before_[time], std::back_inserter(section.calls));
        section.calls.push_back(std::move(call));
        std::ranges::move(after_[time++], std::back_inserter(section.calls));
      }
    }
  }

 private:
  // The calls from the one that makes a tile to the last that takes it.
  struct Life {
    size_t first = 0;
    size_t last = 0;
  };

  Life life_of(Temporary tile) const {
    Life life;
    for (size_t time = 0; time < calls_.size(); ++time) {
      if (calls_[time]->result == tile) {
        life = {time, time};
      } else if (std::ranges::count(calls_[time]->inputs, tile) > 0) {
        life.last = time;
      }
    }
    return life;
  }

  // Returns the most buffers that are then in use at once.
  int64_t lend_all(Transfer direction) {
    std::vector<int64_t> busy;
    busy.reserve(calls_.size());
    for (const Call* call : calls_) {
      busy.push_back(call->transfer == direction ? 1 : 0);
    }
    for (size_t time = 0; time < calls_.size(); ++time) {
      Call& call = *calls_[time];
      if (call.transfer != direction || !call.only_copies) {
        continue;
      }
      const Temporary tile = direction == Transfer::in ? call.result.value_or(0) : call.inputs[0];
      const Life life = life_of(tile);
      const std::span during = std::span(busy).subspan(life.first, life.last - life.first + 1);
      if (plan_.temporaries[tile] == Storage::tile && std::ranges::max(during) < kMostBusy) {
        --busy[time];
        std::ranges::for_each(during, [](int64_t& count) { ++count; });
        direction == Transfer::in ? lend_input(call, tile, life) : lend_output(call, tile, life);
      }
    }
    return std::max<int64_t>(std::ranges::max(busy), 1);
  }

  void lend_input(Call& load, Temporary tile, Life life) {
    plan_.temporaries[tile] = Storage::incoming;
    load.callee = "receive";
    after_[life.last].push_back({.callee = "release", .inputs = {tile}, .rest = "inputs"});
  }

  void lend_output(Call& store, Temporary tile, Life life) {
    plan_.temporaries[tile] = Storage::outgoing;
    before_[life.first].push_back({.callee = "reserve", .result = tile, .rest = "outputs"});
    store.callee = "send";
    after_[life.last].push_back({.callee = "release", .inputs = {tile}, .rest = "outputs"});
  }

  Plan& plan_;
  std::vector<Call*> calls_;
  std::map<size_t, std::vector<Call>> before_;
  std::map<size_t, std::vector<Call>> after_;
};

}  // namespace

void lend_queue_buffers(Plan& plan) {
  Lender(plan).lend();
}

}  // namespace nj::ascend
