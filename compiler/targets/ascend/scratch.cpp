#include "compiler/targets/ascend/scratch.h"

#include <algorithm>
#include <limits>
#include <numeric>

namespace nj::ascend {
namespace {

// Calls are numbered through all sections. A call at time t takes its work buffer at 2t, is done
// with its inputs after that, and, if it can work in place, takes its result's buffer at 2t + 1.
struct Life {
  size_t first = 0;
  size_t last = 0;
};

constexpr size_t kForever = std::numeric_limits<size_t>::max();

bool outlives_batch(const Section& section, Storage storage) {
  return section.kind <= Section::Kind::weights &&
         (storage == Storage::line || storage == Storage::values);
}

std::vector<Life> lives_of(const Plan& plan, Residence residence) {
  std::vector<Life> lives(plan.temporaries.size());
  size_t time = 0;
  for (const Section& section : plan.sections) {
    const size_t start = time;
    const size_t end = start + 2 * section.calls.size();
    const bool loops = runs_in_chunks(section, residence);
    for (const Call& call : section.calls) {
      for (const Temporary input : call.inputs) {
        // The next chunk needs a value from before the loop again; but of a line, another part.
        const bool again =
            loops && lives[input].first < start && plan.temporaries[input] != Storage::line;
        lives[input].last = std::max(lives[input].last, again ? end : time);
      }
      if (call.work) {
        lives[*call.work] = {time, time + 1};
      }
      // A tile that a queue lends has been reserved already.
      if (call.result && lives[*call.result].last == 0) {
        const bool lasts = outlives_batch(section, plan.temporaries[*call.result]);
        lives[*call.result] = {call.in_place ? time + 1 : time, lasts ? kForever : time + 1};
      }
      time += 2;
    }
  }
  return lives;
}

}  // namespace

Scratch allocate_scratch(const Plan& plan, Residence residence) {
  const std::vector<Life> lives = lives_of(plan, residence);
  std::vector<Temporary> order(lives.size());
  std::iota(order.begin(), order.end(), Temporary{0});
  std::ranges::sort(order, {}, [&](Temporary temporary) { return lives[temporary].first; });

  Scratch scratch{.buffers = {}, .buffer_of = std::vector<size_t>(lives.size())};
  std::vector<size_t> busy_until;
  for (const Temporary temporary : order) {
    const Storage storage = plan.temporaries[temporary];
    size_t buffer = 0;
    while (buffer < busy_until.size() &&
           (scratch.buffers[buffer] != storage || busy_until[buffer] >= lives[temporary].first)) {
      ++buffer;
    }
    if (buffer == busy_until.size()) {
      scratch.buffers.push_back(storage);
      busy_until.emplace_back();
    }
    busy_until[buffer] = lives[temporary].last;
    scratch.buffer_of[temporary] = buffer;
  }
  return scratch;
}

}  // namespace nj::ascend
