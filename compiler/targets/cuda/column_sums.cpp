#include "compiler/targets/cuda/column_sums.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "compiler/targets/cuda/footprint.h"
#include "compiler/targets/cuda/reductions.h"
#include "compiler/targets/cuda/transfer.h"
#include "runtime/core/cuda_abi.h"
#include "runtime/core/numeric.h"

namespace nj::cuda {
namespace {

// Plain addition of this many terms loses at most 2e-6 of their magnitudes.
constexpr int64_t kRoundRows = 64;

// A thread of the second kernel has this many loads in flight.
constexpr int64_t kFinishBatch = 8;
constexpr int64_t kMaxSlices = 128;
constexpr int64_t kMinFinishThreads = 256;
constexpr int64_t kSectorColumns = 8;

int64_t partial_elements(const ir::Program& program) {
  return partial_bytes(program) / size_of(program.arithmetic);
}

// Where the partial sums of this block's outer index start.
Term segment_workspace(Writer& writer) {
  Term workspace = writer.argument(Argument::workspace);
  if (!writer.program().sums_one_axis()) {
    return workspace;
  }
  const Term earlier_workers =
      writer.to_offset(writer.segment_index()) * writer.argument(Argument::workers);
  return workspace + (earlier_workers * partial_elements(writer.program()));
}

// A block takes a few neighbouring columns, and deals the workers out to `slices` threads for each.
class FinishKernel {
 public:
  FinishKernel(Writer& writer, const Schedule& schedule)
      : writer_(writer), program_(writer.program()) {
    const auto wanted = static_cast<uint64_t>(ceil_div(schedule.max_workers, 2 * kFinishBatch));
    slices_ = std::min(static_cast<int64_t>(std::bit_ceil(wanted)), kMaxSlices);
    columns_ = std::max(kSectorColumns, kMinFinishThreads / slices_);
  }

  int64_t threads() const { return slices_ * columns_; }
  int64_t blocks() const { return ceil_div(program_.width, columns_); }
  int64_t shared_bytes() const { return shared_.bytes(); }

  void write_body() {
    thread_ = writer_.let("thread", writer_.thread_index());
    first_column_ =
        writer_.let("first_column", writer_.to_offset(writer_.block_index()) * columns_);
    const std::vector<ir::Value> sums = program_.all(ir::Kind::column_sum);
    std::vector<Term> tables;
    for (int64_t index = 0; index < std::ssize(sums); ++index) {
      tables.push_back(shared_.allocate(writer_, "table", threads(), program_.arithmetic));
      const Term total = add_slice(index * 2 * program_.width);
      store_one(tables.back() + thread_, total);
    }
    writer_.meet(Meeting::block);
    for (size_t index = 0; index < sums.size(); ++index) {
      add_table(tables[index], program_[sums[index]].operand);
    }
  }

 private:
  // Neighbouring threads take neighbouring columns, for the sake of memory.
  Term add_slice(int64_t start) {
    const Term column =
        writer_.let("column", first_column_ + writer_.to_offset(thread_ % columns_));
    const Term is_in_row = writer_.let("is_in_row", column < program_.width);
    const Term partials = writer_.let("partials", segment_workspace(writer_) + (column + start));
    const Term workers = writer_.argument(Argument::workers);
    RunningSum total(writer_, "total", false);
    writer_.loop("first_worker", writer_.to_offset(thread_ / columns_), workers,
                 writer_.offset(slices_ * kFinishBatch), [&](const Term& first) {
                   std::vector<Term> terms;
                   for (int64_t index = 0; index < kFinishBatch; ++index) {
                     const Term worker = first + (index * slices_);
                     terms.push_back(writer_.let(
                         "partial", load_one(partials + (worker * partial_elements(program_)),
                                             both(is_in_row, worker < workers))));
                   }
                   total.add(add_up(terms));
                 });
    return total.value();
  }

  // Now neighbouring threads take the slices of one column, for the sake of shuffles.
  void add_table(const Term& table, size_t operand) {
    const int64_t lanes = std::min(slices_, kWarpThreads);
    const Term lane = writer_.let("lane", thread_ % lanes);
    const Term place = writer_.let("place", thread_ / lanes);
    const Term is_needed = writer_.let("is_needed", place < columns_);
    std::vector<Term> terms;
    for (int64_t slice = 0; slice < slices_; slice += lanes) {
      const Term entry = table + (((lane + slice) * columns_) + place);
      terms.push_back(writer_.let("slice", load_one(entry, is_needed)));
    }
    const Term total = writer_.let("total", writer_.fold_lanes(Fold::sum, add_up(terms), lanes));
    const Term column = writer_.let("column", first_column_ + writer_.to_offset(place));
    writer_.when(both(both(is_needed, lane < 1), column < program_.width),
                 [&] { store_one(output_row(operand) + column, total); });
  }

  Term output_row(size_t operand) {
    Term data = writer_.field(operand, Field::data);
    if (!program_.sums_one_axis()) {
      return data;
    }
    return data + (writer_.to_offset(writer_.segment_index()) *
                   writer_.field(operand, Field::outer_stride));
  }

  static Term add_up(const std::vector<Term>& terms) {
    Term total = terms[0];
    for (size_t index = 1; index < terms.size(); ++index) {
      total = total + terms[index];
    }
    return total;
  }

  Writer& writer_;
  const ir::Program& program_;
  int64_t slices_ = 0;
  int64_t columns_ = 0;
  SharedMemory shared_;
  Term thread_;
  Term first_column_;
};

}  // namespace

int64_t round_rows(const Schedule& schedule) {
  return schedule.sums_in_registers ? kRoundRows : 1;
}

ColumnSums::ColumnSums(Writer& writer, const Schedule& schedule, Round round)
    : writer_(writer),
      schedule_(schedule),
      round_(std::move(round)),
      sums_(writer.program().all(ir::Kind::column_sum)) {
  partials_ = writer.let(
      "partials", segment_workspace(writer) + (round_.worker * partial_elements(writer.program())));
  for (const ir::Value sum : sums_) {
    const std::string name =
        writer.program().operand_name(writer.program()[sum].operand) + "_total";
    for (int64_t chunk = 0; schedule.sums_in_registers && chunk < schedule.thread_chunks; ++chunk) {
      variables_[sum].push_back(
          writer.variable(name, writer.spread(writer.real(0), schedule.chunk_columns)));
    }
  }
}

void ColumnSums::add(ir::Value sum, int64_t chunk, const Term& column,
                     const std::vector<Term>& factors) {
  if (!schedule_.sums_in_registers) {
    add_to_workspace(sum, column, factors.size() == 1 ? factors[0] : factors[0] * factors[1]);
    return;
  }
  const Term& variable = variables_[sum][chunk];
  const Term total = writer_.read(variable);
  writer_.assign(variable,
                 factors.size() == 1
                     ? total + factors[0]
                     : writer_.arithmetic(ir::Kind::mul_add, {factors[0], factors[1], total}));
}

void ColumnSums::flush(int64_t chunk, const Term& column) {
  for (const ir::Value sum : sums_) {
    add_to_workspace(sum, column, writer_.read(variables_[sum][chunk]));
  }
}

void ColumnSums::add_to_workspace(ir::Value sum, const Term& column, const Term& value) {
  const ir::Program& program = writer_.program();
  const int64_t index = std::ranges::find(sums_, sum) - sums_.begin();
  const Access access = whole_access(partials_, schedule_.chunk_columns);
  const Term totals = writer_.let("totals", partials_ + column + (index * 2 * program.width));
  const Term errors = totals + program.width;
  const auto previous = [&](const Term& pointer) {
    return writer_.let("previous", writer_.widen(load(pointer, access, round_.has_previous)));
  };
  const CompensatedSum before{.total = previous(totals), .error = previous(errors)};
  const CompensatedSum after = before.plus(value);
  store(totals, access, after.total);
  writer_.when(round_.has_next, [&] { store(errors, access, after.error); });
}

void write_finish_kernel(Writer& writer, const Schedule& schedule, Settings& launch_rules) {
  FinishKernel finish(writer, schedule);
  writer.kernel({.name = kFinishEntry,
                 .purpose = "Adds up the workers' column sums.",
                 .threads = finish.threads(),
                 .resident_blocks = 1},
                [&] {
                  await_predecessor(writer);
                  release_successor(writer);
                  finish.write_body();
                });
  launch_rules.emplace(kMaxWorkers, schedule.max_workers);
  launch_rules.emplace(kFinishBlocks, finish.blocks());
  launch_rules.emplace(kFinishThreads, finish.threads());
  launch_rules.emplace(kFinishSharedBytes, finish.shared_bytes());
}

}  // namespace nj::cuda
