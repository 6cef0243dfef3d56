#include "runtime/devices/cpu/executable.h"

#include <algorithm>
#include <bit>

#include "runtime/core/cpu_abi.h"
#include "runtime/core/numeric.h"
#include "runtime/devices/cpu/host.h"
#include "runtime/devices/cpu/image.h"
#include "runtime/devices/cpu/padding.h"
#include "runtime/devices/cpu/streaming.h"
#include "runtime/devices/cpu/thread_pool.h"
#include "runtime/devices/extents.h"
#include "runtime/devices/passes.h"
#include "runtime/host/cancellation.h"
#include "runtime/host/float_mode.h"

namespace nj::cpu {
namespace {

// Work is counted in elements read or written, which take about as long in every type. This much
// takes about 5 microseconds, which repays waking a thread or calling the user's parallel-for.
constexpr int64_t kTaskWork = int64_t{64} << 10;
// This much repays handing it to a worker of the default pool that is awake.
constexpr int64_t kBriefTaskWork = int64_t{20} << 10;
// Enough to keep any machine busy, and few enough that their work cannot overflow.
constexpr int64_t kMostCountedRows = int64_t{1} << 32;
// More tasks than threads even out threads that start late or run slowly.
constexpr int64_t kTasksPerThread = 4;

// All ones is a NaN in every floating type.
constexpr auto kRowOfNans = [] {
  std::array<uint64_t, kMaxRopeHidden> words = {};
  words.fill(~uint64_t{0});
  return words;
}();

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

// The start of part `index`, when `total` items are split into `parts` even parts.
int64_t split_point(int64_t total, int64_t parts, int64_t index) {
  return (index * (total / parts)) + std::min(index, total % parts);
}

// The threads that share some work.
struct Team {
  int64_t threads;
  JobLength length;
};

Team choose_team(const normjit_launch_args& args, int64_t most_threads, int64_t work) {
  if (work >= 2 * kTaskWork || args.parallel_for != nullptr) {
    return {.threads = std::clamp<int64_t>(work / kTaskWork, 1, most_threads),
            .length = JobLength::long_enough_to_wake};
  }
  return {.threads = work >= 2 * kBriefTaskWork ? std::min<int64_t>(2, most_threads) : 1,
          .length = JobLength::brief};
}

// Calls `body(index)` for each index below `count`, in the default floating-point mode.
template <typename Body>
void run_tasks(const normjit_launch_args& args, Team team, int64_t count, Body body) {
  const normjit_task task = [](void* data, size_t index) {
    const DefaultFloatMode float_mode;
    (*static_cast<Body*>(data))(static_cast<int64_t>(index));
  };
  if (team.threads == 1 || count <= 1) {
    const DefaultFloatMode float_mode;
    for (int64_t index = 0; index < count; ++index) {
      body(index);
    }
    return;
  }
  const NoCancellation no_cancellation;
  if (args.parallel_for != nullptr) {
    args.parallel_for(args.parallel_for_data, task, &body, static_cast<size_t>(count));
  } else {
    run_on_default_pool(static_cast<int>(std::min(team.threads, count)), team.length, task, &body,
                        static_cast<size_t>(count));
  }
}

class CpuExecutable final : public Executable {
 public:
  explicit CpuExecutable(const Artifact& artifact)
      : image_(section(artifact.sections, "binary")),
        operands_(artifact.operands),
        rows_function_(image_.function_at<RowsFunction>(artifact.rule(kRowsEntry))),
        partial_bytes_(artifact.rule(kPartialBytes)),
        lookahead_rows_(setting_or(artifact.launch_rules, kLookaheadRows, 1)),
        keeps_outer_(sums_one_axis(operands_)),
        has_extents_(std::ranges::any_of(operands_, &OperandSpec::has_extent)) {
    if (partial_bytes_ > 0) {
      finish_function_ = image_.function_at<FinishFunction>(artifact.rule(kFinishEntry));
      finish_chunks_ = artifact.rule(kFinishChunks);
    }
    int64_t row_bytes = 1;
    for (const OperandSpec& spec : operands_) {
      if (spec.layout == Layout::element) {
        row_bytes += spec.row_bytes();
        row_work_ += spec.width;
      }
    }
    static const int64_t kCacheBytes = host_cache_bytes();
    min_large_rows_ = ceil_div(kCacheBytes / 2, row_bytes);
    // Bypassing the caches pays only when they could not have kept the output for its reader. They
    // are shared, so that happens before a launch fills them.
    min_stream_rows_ = ceil_div(kCacheBytes * 2 / 3, row_bytes);
  }

  size_t workspace_size(int64_t rows) const override {
    return static_cast<size_t>(count_partitions(rows) * partial_bytes_);
  }

  void launch(const normjit_launch_args& args, const KernelParameters& parameters) const override {
    const int64_t rows = args.outer * args.inner;
    KernelArguments arguments;
    fill_arguments(args, parameters, arguments);
    if (has_extents_) {
      prepare_extents(args, arguments);
    }
    const int64_t work = std::min(rows, kMostCountedRows) * row_work_;
    const Team team = choose_team(args, thread_limit(args, parameters.threads, work), work);
    if (partial_bytes_ > 0) {
      launch_with_column_sums(args, arguments, team);
      return;
    }
    if (team.threads == 1 || rows == 1) {
      const DefaultFloatMode float_mode;
      rows_function_(&arguments, 0, rows, nullptr);
      return;
    }
    const int64_t tasks_each =
        std::clamp<int64_t>(work / team.threads / kTaskWork, 1, kTasksPerThread);
    const int64_t tasks = std::min(rows, team.threads * tasks_each);
    run_tasks(args, team, tasks, [&](int64_t task) {
      rows_function_(&arguments, split_point(rows, tasks, task), split_point(rows, tasks, task + 1),
                     nullptr);
    });
  }

 private:
  int thread_limit(const normjit_launch_args& args, int users_limit, int64_t work) const {
    if (users_limit == 1 || work < 2 * kBriefTaskWork) {
      return 1;
    }
    if (args.parallel_for != nullptr) {
      return users_limit > 0 ? users_limit : host_threads_;
    }
    return std::min(users_limit > 0 ? users_limit : kMaxThreadLimit, default_pool_threads());
  }

  void fill_arguments(const normjit_launch_args& args, const KernelParameters& parameters,
                      KernelArguments& out) const {
    static_assert(kMaxOperands == KernelArguments::kFirstOperands + KernelArguments::kMoreOperands);
    static_assert(kMaxNorms == 1 + KernelArguments::kMoreEps);
    // The kernel's inner loop runs over `inner`, so a matrix goes there.
    const bool is_matrix = args.inner == 1;
    out.inner = is_matrix ? args.outer : args.inner;
    out.eps = parameters.eps[0];
    std::ranges::copy(std::span(parameters.eps).subspan(1), out.more_eps.begin());
    for (size_t index = 0; index < operands_.size(); ++index) {
      const OperandSpec& spec = operands_[index];
      const normjit_buffer& buffer = args.operands[index_of(spec.slot)];
      // The stride of an axis of one row may be anything, and so may those of a column sum.
      const int64_t size = spec.is_column_sum() ? 0 : size_of(spec.dtype);
      const int64_t outer = args.outer > 1 && args.inner > 0 ? buffer.outer_stride * size : 0;
      const int64_t inner = args.inner > 1 && args.outer > 0 ? buffer.inner_stride * size : 0;
      out.operand(index) = {.data = buffer.data,
                            .outer_stride = is_matrix ? 0 : outer,
                            .inner_stride = is_matrix ? outer : inner};
    }
    const int64_t rows = args.outer * args.inner;
    out.is_large = rows >= min_large_rows_ ? 1 : 0;
    out.stream_stores = 0;
    out.stream_alignments = {};
    if (rows >= min_stream_rows_) {
      choose_streams(operands_, lookahead_rows_, out);
    }
  }

  void prepare_extents(const normjit_launch_args& args, KernelArguments& out) const {
    out.row_of_nans = kRowOfNans.data();
    for (size_t index = 0; index < operands_.size(); ++index) {
      const OperandSpec& spec = operands_[index];
      if (spec.has_extent() && args.outer * args.inner > 0) {
        out.extents[index] =
            kernel_extent<KernelArguments::Extent>(spec, args, size_of(spec.dtype));
        if (spec.is_arranged()) {
          clear_padding(spec, args);
        }
      }
    }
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
    run_tasks(args, team, segments * each, [&](int64_t partition) {
      const int64_t first = partition / each * rows;
      const int64_t part = partition % each;
      rows_function_(&arguments, first + split_point(rows, each, part),
                     first + split_point(rows, each, part + 1), partial_at(args, partition));
    });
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
        rows_function_(&own, segment * args.inner, (segment + 1) * args.inner,
                       partial_at(args, task));
        aim_sums_at(args, segment, own);
        finish_function_(&own, 0, finish_chunks_, partial_at(args, task), 1);
      }
    });
  }

  void* partial_at(const normjit_launch_args& args, int64_t index) const {
    return static_cast<char*>(args.workspace) + (index * partial_bytes_);
  }

  void aim_sums_at(const normjit_launch_args& args, int64_t segment, KernelArguments& out) const {
    for (size_t index = 0; index < operands_.size(); ++index) {
      if (const OperandSpec& spec = operands_[index]; spec.is_column_sum()) {
        const normjit_buffer& buffer = args.operands[index_of(spec.slot)];
        out.operand(index).data = static_cast<const char*>(buffer.data) +
                                  (segment * buffer.outer_stride * size_of(spec.dtype));
      }
    }
  }

  Image image_;
  std::vector<OperandSpec> operands_;
  RowsFunction rows_function_;
  FinishFunction finish_function_ = nullptr;
  int64_t partial_bytes_;
  int64_t lookahead_rows_;
  bool keeps_outer_;  // Its column sums have a row for each outer index.
  bool has_extents_;
  int64_t finish_chunks_ = 0;
  int64_t row_work_ = 0;
  int64_t min_large_rows_ = 0;
  int64_t min_stream_rows_ = 0;
  int host_threads_ = host_threads();
};

}  // namespace

std::shared_ptr<const Executable> load_executable(const Artifact& artifact) {
  return std::make_shared<CpuExecutable>(artifact);
}

}  // namespace nj::cpu
