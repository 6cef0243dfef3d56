#include "runtime/devices/cpu/executable.h"

#include <algorithm>
#include <bit>

#include "runtime/devices/cpu/parts.h"
#include "runtime/devices/cpu/pass.h"
#include "runtime/devices/cpu/slices.h"
#include "runtime/devices/cpu/team.h"
#include "runtime/devices/passes.h"

namespace nj::cpu {
namespace {

// Column sums are added within partitions of the rows, then over the partitions. That fixes the
// order of summation, so the thread count must have no part in it. A partition costs about as much
// as a row. A power of two of them divides evenly among the usual numbers of threads.
int64_t count_partitions(int64_t rows) {
  constexpr int64_t kPartitionRows = 32;
  constexpr int64_t kMaxPartitions = 64;
  if (rows < kPartitionRows) {
    return std::min<int64_t>(rows, 1);
  }
  const int64_t wanted = std::clamp<int64_t>(rows / kPartitionRows, 2, kMaxPartitions);
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(wanted)));
}

// The batches that one head gets before the next has its turn.
constexpr int64_t kTurnBatches = 8;

class CpuExecutable final : public Executable {
 public:
  explicit CpuExecutable(const Artifact& artifact)
      : pass_(artifact),
        slices_(artifact, pass_),
        partial_bytes_(artifact.rule(kPartialBytes)),
        keeps_outer_(sums_one_axis(artifact.operands)),
        stores_lone_sums_(setting_or(artifact.launch_rules, kStoresLoneSums, 0) != 0),
        can_swap_axes_(partial_bytes_ == 0 &&
                       std::ranges::none_of(artifact.operands, &OperandSpec::is_arranged)) {
    if (partial_bytes_ > 0) {
      finish_function_ = pass_.image().function_at<FinishFunction>(artifact.rule(kFinishEntry));
      finish_chunks_ = artifact.rule(kFinishChunks);
    }
  }

  size_t workspace_size(int64_t rows) const override {
    return needs_partials(rows) ? static_cast<size_t>(count_partitions(rows) * partial_bytes_) : 0;
  }

  void launch(const normjit_launch_args& args, const KernelParameters& parameters) const override {
    const int64_t rows = args.outer * args.inner;
    const int64_t work = std::min(rows, kMostCountedRows) * pass_.row_work();
    const Team team = teams_.choose(args, parameters.threads, work);
    if (has_few_heads(args)) {
      launch_head_by_head(args, parameters, team, work);
      return;
    }
    KernelArguments arguments;
    pass_.prepare(args, parameters, pass_.bytes_of(rows), arguments);
    if (needs_partials(rows)) {
      launch_with_column_sums(args, arguments, team);
    } else if (slices_.are_better(team, rows)) {
      slices_.run(args, arguments, team, nullptr);
    } else {
      share_out(args, team, work, rows,
                [&](int64_t begin, int64_t end) { pass_.run(arguments, begin, end, nullptr); });
    }
  }

 private:
  bool needs_partials(int64_t rows) const {
    return partial_bytes_ > 0 && (rows != 1 || !stores_lone_sums_);
  }

  // A kernel's batches and its pipeline end with the inner axis.
  bool has_few_heads(const normjit_launch_args& args) const {
    return args.inner > 1 && args.inner <= pass_.lookahead_rows() && args.outer >= 2 * args.inner &&
           can_swap_axes_;
  }

  // The heads take turns, so that memory is gone through once.
  void launch_head_by_head(const normjit_launch_args& args, const KernelParameters& parameters,
                           Team team, int64_t work) const {
    normjit_launch_args swapped = args;
    swap_axes(swapped);
    KernelArguments arguments;
    pass_.prepare(swapped, parameters, pass_.bytes_of(args.outer * args.inner), arguments);
    const int64_t turn = kTurnBatches * pass_.lookahead_rows();
    share_out(args, team, work, args.outer, [&](int64_t begin, int64_t end) {
      for (int64_t first = begin; first < end; first += turn) {
        for (int64_t head = 0; head < args.inner; ++head) {
          const int64_t row = head * args.outer;
          pass_.run(arguments, row + first, row + std::min(first + turn, end), nullptr);
        }
      }
    });
  }

  // A segment is the rows that have one sum: all of them, or those of one outer index.
  void launch_with_column_sums(const normjit_launch_args& args, const KernelArguments& arguments,
                               Team team) const {
    const int64_t segments = keeps_outer_ ? args.outer : 1;
    const int64_t rows = keeps_outer_ ? args.inner : args.outer * args.inner;
    const int64_t partials = count_partitions(segments * rows);
    if (rows > 0 && segments > partials) {
      sum_whole_segments(args, arguments, team, partials);
      return;
    }
    const int64_t each = partials / segments;
    if (segments * each == 1 && slices_.are_better(team, 1)) {
      pass_.run(arguments, 0, 0, partial_at(args, 0));  // No rows: that only clears the sums.
      slices_.run(args, arguments, team, partial_at(args, 0));
    } else {
      run_tasks(args, team, segments * each, [&](int64_t partition) {
        const int64_t first = partition / each * rows;
        const int64_t part = partition % each;
        pass_.run(arguments, first + split_point(rows, each, part),
                  first + split_point(rows, each, part + 1), partial_at(args, partition));
      });
    }
    // A partial sum takes 12 bytes of the workspace, and about as long as three elements.
    const Team finishers = choose_team(args, team.threads, partials * partial_bytes_ / 4);
    const int64_t tasks = finishers.threads;
    run_tasks(args, finishers, tasks, [&](int64_t task) {
      KernelArguments own = arguments;
      for (int64_t segment = 0; segment < segments; ++segment) {
        aim_sums_at(args, segment, own);
        finish_function_(&own, split_point(finish_chunks_, tasks, task),
                         split_point(finish_chunks_, tasks, task + 1),
                         partial_at(args, segment * each), each);
      }
    });
  }

  // With more segments than partial sums, each task takes whole segments, one after another.
  void sum_whole_segments(const normjit_launch_args& args, const KernelArguments& arguments,
                          Team team, int64_t tasks) const {
    run_tasks(args, team, tasks, [&](int64_t task) {
      KernelArguments own = arguments;
      const int64_t end = split_point(args.outer, tasks, task + 1);
      for (int64_t segment = split_point(args.outer, tasks, task); segment < end; ++segment) {
        pass_.run(own, segment * args.inner, (segment + 1) * args.inner, partial_at(args, task));
        aim_sums_at(args, segment, own);
        finish_function_(&own, 0, finish_chunks_, partial_at(args, task), 1);
      }
    });
  }

  void* partial_at(const normjit_launch_args& args, int64_t index) const {
    return static_cast<char*>(args.workspace) + (index * partial_bytes_);
  }

  void aim_sums_at(const normjit_launch_args& args, int64_t segment, KernelArguments& out) const {
    for (size_t index = 0; index < pass_.operands().size(); ++index) {
      if (const OperandSpec& spec = pass_.operands()[index]; spec.is_column_sum()) {
        const normjit_buffer& buffer = args.operands[index_of(spec.slot)];
        out.operand(index).data = static_cast<const char*>(buffer.data) +
                                  (segment * buffer.outer_stride * size_of(spec.dtype));
      }
    }
  }

  Pass pass_;
  Slices slices_;
  Teams teams_;
  FinishFunction finish_function_ = nullptr;
  int64_t partial_bytes_;
  bool keeps_outer_;  // Its column sums have a row for each outer index.
  bool stores_lone_sums_;
  bool can_swap_axes_;  // No result depends on the order or the numbers of the rows.
  int64_t finish_chunks_ = 0;
};

}  // namespace

std::shared_ptr<const Executable> load_executable(const Artifact& artifact) {
  if (artifact.launch_rules.contains(kJoinsPassesRule)) {
    return load_parts(artifact);
  }
  return std::make_shared<CpuExecutable>(artifact);
}

}  // namespace nj::cpu
