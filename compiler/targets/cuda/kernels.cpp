// How rows are dealt out to blocks.
#include "compiler/targets/cuda/kernels.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstddef>
#include <utility>

#include "compiler/targets/cuda/row.h"
#include "runtime/core/cuda_access.h"

namespace nj::cuda {
namespace {

// A block's workers go through their rows together.
class PersistentLoop {
 public:
  PersistentLoop(KernelState& kernel, Term first_worker, Term is_worker)
      : kernel_(kernel),
        writer_(kernel.writer),
        first_worker_(std::move(first_worker)),
        is_worker_(std::move(is_worker)),
        block_row_(writer_.to_offset(kernel.position.block_row)),
        rows_(writer_.argument(Argument::rows)),
        workers_(writer_.argument(Argument::workers)),
        turn_(writer_.variable("turn", writer_.index(0))) {}

  void write() {
    const Term stride = writer_.let("round_stride", workers_ * round_rows(kernel_.schedule));
    writer_.loop("round_start", first_worker_, rows_, stride, [&](const Term& start) {
      write_round(start, writer_.let("round_end", start + stride));
    });
  }

 private:
  void write_round(const Term& start, const Term& end) {
    ColumnSums sums(writer_, kernel_.schedule,
                    {.worker = first_worker_ + block_row_,
                     .has_previous = writer_.let("has_previous", first_worker_ < start),
                     .has_next = writer_.let("has_next", end < rows_)});
    if (!kernel_.schedule.sums_in_registers) {
      write_rows(start, sums);
      return;
    }
    writer_.loop("first_row", start, writer_.integer_op(IntegerOp::min, end, rows_), workers_,
                 [&](const Term& first_row) { write_rows(first_row, sums); });
    writer_.comment("Add this round's column sums to the worker's.");
    for (int64_t chunk = 0; chunk < kernel_.schedule.thread_chunks; ++chunk) {
      const Place place = place_of_chunk(kernel_, chunk);
      writer_.when(both(is_worker_, place.is_in_row), [&] { sums.flush(chunk, place.column); });
    }
  }

  void write_rows(const Term& first_row, ColumnSums& sums) {
    const Term row = writer_.let("row", first_row + block_row_);
    if (kernel_.schedule.is_unrolled && kernel_.is_aligned) {
      // Few blocks are resident, too few to hide the memory's latency from each other.
      const Term next = writer_.let("next_row", row + workers_);
      writer_.when(next < rows_, [&] { prefetch_row(kernel_, next); });
    }
    kernel_.position.turn = writer_.read(turn_);
    const Term is_active = is_worker_.known == 1
                               ? is_worker_
                               : writer_.let("is_active", both(is_worker_, row < rows_));
    write_row(kernel_, row, is_active, &sums);
    writer_.assign(turn_, writer_.index(1) - writer_.read(turn_));
  }

  KernelState& kernel_;
  Writer& writer_;
  Term first_worker_;
  Term is_worker_;
  Term block_row_;
  Term rows_;
  Term workers_;
  Term turn_;
};

// The grid then has workers for the rows of the padding too, which do nothing else.
void write_padded_row(KernelState& kernel, const Term& first_worker, const Term& worker,
                      const Term& is_worker) {
  Writer& writer = kernel.writer;
  writer.when(first_worker < writer.argument(Argument::workers),
              [&] { write_row(kernel, worker, is_worker, nullptr); });
  writer.comment("The padding of the scales.");
  follow_predecessor(writer, kernel.schedule.capability);
  RowAddresses addresses(worker);
  const std::vector<OperandType>& operands = writer.program().operands;
  for (size_t operand = 0; operand < operands.size(); ++operand) {
    if (operands[operand].is_arranged()) {
      addresses.clear_padding(operand, kernel.position.lane, kernel.schedule.row_threads);
    }
  }
}

// `block` counts from the first of those that work on the part.
void write_rows_body(KernelState& kernel, const Term& block) {
  Writer& writer = kernel.writer;
  const Schedule& schedule = kernel.schedule;
  const bool has_one_row = schedule.block_rows == 1;
  const Term thread = writer.thread_index();
  kernel.position = {
      .lane = writer.let("lane", has_one_row ? thread : thread % schedule.row_threads),
      .block_row =
          has_one_row ? writer.index(0) : writer.let("block_row", thread / schedule.row_threads),
      .turn = writer.index(0)};
  const Term first_worker = writer.let("first_worker", block * schedule.block_rows);
  const Term worker =
      writer.let("worker", first_worker + writer.to_offset(kernel.position.block_row));
  const Term is_worker = has_one_row
                             ? writer.always()
                             : writer.let("is_worker", worker < writer.argument(Argument::workers));
  if (schedule.is_persistent()) {
    follow_predecessor(writer, schedule.capability);
    PersistentLoop(kernel, first_worker, is_worker).write();
  } else if (std::ranges::any_of(writer.program().operands, &OperandType::is_arranged)) {
    write_padded_row(kernel, first_worker, worker, is_worker);
  } else {
    write_row(kernel, worker, is_worker, nullptr);
  }
}

// Both return the bytes of shared memory that they use.

int64_t write_parts(Writer& writer, bool is_aligned) {
  int64_t shared_bytes = 0;
  for (size_t part = 0; part < writer.parts().size(); ++part) {
    writer.enter_part(part);
    KernelState kernel{
        .writer = writer, .schedule = writer.parts()[part].schedule, .is_aligned = is_aligned};
    if (writer.parts().size() == 1) {
      write_rows_body(kernel, writer.block_index());
    } else {
      constexpr size_t kBlocks = offsetof(KernelArguments::Tail, blocks);
      const Term begin = writer.tail(kBlocks + offsetof(KernelArguments::Blocks, begin));
      const Term end = writer.tail(kBlocks + offsetof(KernelArguments::Blocks, end));
      writer.comment(fmt::format("Part {}.", part + 1));
      writer.when(both(begin + -1 < writer.block_index(), writer.block_index() < end),
                  [&] { write_rows_body(kernel, writer.block_index() - begin); });
    }
    shared_bytes = std::max(shared_bytes, kernel.shared.bytes());
  }
  return shared_bytes;
}

int64_t write_rows_kernel(Writer& writer, const Schedule& schedule, bool is_aligned) {
  int64_t shared_bytes = 0;
  // Without a count of blocks, ptxas spills to make room for a second one. Where that is out of its
  // reach, it does better with no count.
  const int64_t resident =
      is_aligned ? schedule.resident_blocks : std::min<int64_t>(schedule.resident_blocks, 1);
  writer.kernel(
      {.name = is_aligned ? kRowsEntry : kUnalignedEntry,
       .purpose = is_aligned ? "For operands whose rows are all aligned to their widest access."
                             : "The same arithmetic, with operands moved one element at a time.",
       .threads = schedule.block_threads(),
       .resident_blocks = schedule.fills_register_file ? 0 : resident},
      [&] { shared_bytes = write_parts(writer, is_aligned); });
  return shared_bytes;
}

}  // namespace

std::vector<Settings> write_kernels(Writer& writer) {
  std::vector<Settings> all;
  bool needs_unaligned = false;
  for (const auto& [program, schedule] : writer.parts()) {
    all.push_back({{std::string(kChunk), schedule.chunk_columns},
                   {std::string(kBlockRows), schedule.block_rows}});
    for (const OperandType& type : program->operands) {
      needs_unaligned = needs_unaligned || can_be_unaligned(type, schedule.chunk_columns);
    }
  }
  const auto& [program, schedule] = writer.parts().back();
  Settings& rules = all.back();
  rules.emplace(kThreads, schedule.block_threads());
  rules.emplace(kPartialBytes, partial_bytes(*program));
  rules.emplace(kSharedBytes, write_rows_kernel(writer, schedule, true));
  if (needs_unaligned) {
    write_rows_kernel(writer, schedule, false);
  }
  if (schedule.is_persistent()) {
    write_finish_kernel(writer, schedule, rules);
  }
  if (converts_to_fp4(writer.parts())) {
    rules.emplace(kExactCapability, 1);
  }
  return all;
}

}  // namespace nj::cuda
