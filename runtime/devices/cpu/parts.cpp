#include "runtime/devices/cpu/parts.h"

#include <deque>

#include "runtime/devices/cpu/pass.h"
#include "runtime/devices/cpu/team.h"

namespace nj::cpu {
namespace {

// The parts take turns after this many bytes. What one has fetched ahead, past its own heads in a
// packed row, is then still in the cache for the next.
constexpr double kTurnBytes = 16384;

class Parts final : public Executable {
 public:
  explicit Parts(const Artifact& artifact) {
    for (const Artifact& pass : passes_of(artifact)) {
      passes_.emplace_back(pass);
    }
  }

  size_t workspace_size(int64_t /*rows*/) const override { return 0; }

  void launch(const normjit_launch_args& args, const KernelParameters& parameters) const override {
    double outer_bytes = 0;
    int64_t work = 0;
    for (size_t part = 0; part < passes_.size(); ++part) {
      const int64_t inner = parameters.inner.at(part);
      outer_bytes += static_cast<double>(inner * passes_[part].row_bytes());
      work += std::min(args.outer * inner, kMostCountedRows) * passes_[part].row_work();
    }
    std::array<KernelArguments, kMaxParts> arguments;
    normjit_launch_args own = args;
    for (size_t part = 0; part < passes_.size(); ++part) {
      own.inner = parameters.inner[part];
      passes_[part].prepare(own, parameters, static_cast<double>(args.outer) * outer_bytes,
                            arguments[part]);
    }
    const auto turn = static_cast<int64_t>(1 + (kTurnBytes / outer_bytes));
    const Team team = teams_.choose(args, parameters.threads, work);
    share_out(args, team, work, args.outer, [&](int64_t begin, int64_t end) {
      for (int64_t first = begin; first < end; first += turn) {
        for (size_t part = 0; part < passes_.size(); ++part) {
          const int64_t inner = parameters.inner[part];
          passes_[part].run(arguments[part], first * inner, std::min(first + turn, end) * inner,
                            nullptr);
        }
      }
    });
  }

 private:
  std::deque<Pass> passes_;
  Teams teams_;
};

}  // namespace

std::shared_ptr<const Executable> load_parts(const Artifact& artifact) {
  return std::make_shared<Parts>(artifact);
}

}  // namespace nj::cpu
