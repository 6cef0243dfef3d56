// How rows are dealt out to blocks.
#include "compiler/targets/cuda/kernels.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstddef>
#include <limits>
#include <utility>

#include "compiler/targets/cuda/addresses.h"
#include "compiler/targets/cuda/conversions.h"
#include "compiler/targets/cuda/exchange.h"
#include "compiler/targets/cuda/row.h"
#include "compiler/targets/cuda/transfer.h"
#include "runtime/core/cuda_access.h"
#include "runtime/core/numeric.h"

namespace nj::cuda {
namespace {

constexpr int64_t kSectorBytes = 32;

// Asks for a row's per-element inputs to be brought into the L2 cache.
void prefetch_row(const KernelState& kernel, const Term& row) {
  RowAddresses addresses(row);
  const std::vector<OperandType>& operands = kernel.writer.program().operands;
  for (size_t operand = 0; !operands[operand].is_output; ++operand) {
    if (!operands[operand].is_matrix()) {
      continue;
    }
    const DType dtype = operands[operand].dtype;
    const int64_t sector = kSectorBytes / size_of(dtype);
    const Term column = kernel.position.first_column + (kernel.position.lane * sector);
    const Term own =
        kernel.writer.let("ahead", addresses.within(operand, column * parts_of(dtype)));
    const int64_t step = kernel.schedule.row_threads * sector;
    for (int64_t offset = 0; offset < kernel.schedule.slice_columns; offset += step) {
      prefetch(own + (offset * parts_of(dtype)),
               is_in_slice(kernel, column + offset, offset + step));
    }
  }
}

// A block's workers go through their rows together.
class PersistentLoop {
 public:
  PersistentLoop(KernelState& kernel, Term first_worker, Term is_worker)
      : kernel_(kernel),
        writer_(kernel.writer),
        first_worker_(std::move(first_worker)),
        is_worker_(std::move(is_worker)),
        block_row_(as_row(kernel.position.block_row)),
        rows_(writer_.let("rows", as_row(writer_.argument(Argument::rows)))),
        workers_(writer_.let("workers", as_row(writer_.argument(Argument::workers)))),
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
                    {.worker = as_offset(first_worker_ + block_row_),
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
    if (kernel_.schedule.looped_chunks == 0) {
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
  writer.when(first_worker < as_row(writer.argument(Argument::workers)),
              [&] { write_row(kernel, worker, is_worker, nullptr); });
  writer.comment("The padding of the scales.");
  const std::vector<OperandType>& operands = writer.program().operands;
  const bool pads_every_row = std::ranges::any_of(operands, [](const OperandType& type) {
    return type.is_arranged() && type.width % type.run_scales() != 0;
  });
  const Term last_row = as_row(writer.argument(Argument::rows)) + -1;
  writer.when(pads_every_row ? writer.always() : last_row < worker, [&] {
    await_predecessor(writer);
    RowAddresses addresses(worker);
    const int64_t threads = kernel.schedule.row_threads;
    for (size_t operand = 0; operand < operands.size(); ++operand) {
      if (operands[operand].is_arranged()) {
        addresses.clear_padding(operand, kernel.position.lane + (kernel.position.rank * threads),
                                threads * kernel.schedule.cluster_blocks);
      }
    }
  });
}

// `block` counts from the first of those that work on the part.
void write_rows_body(KernelState& kernel, const Term& block) {
  Writer& writer = kernel.writer;
  const Schedule& schedule = kernel.schedule;
  kernel.position = position_in(writer, block);
  const Term first_worker =
      writer.let("first_worker", as_row(block / schedule.cluster_blocks) * schedule.block_rows);
  const Term worker = writer.let("worker", first_worker + as_row(kernel.position.block_row));
  const Term is_worker =
      schedule.block_rows == 1
          ? writer.always()
          : writer.let("is_worker", worker < as_row(writer.argument(Argument::workers)));
  if (schedule.is_persistent()) {
    await_predecessor(writer);
    release_successor(writer);
    await_cluster(kernel);
    PersistentLoop(kernel, first_worker, is_worker).write();
  } else if (std::ranges::any_of(writer.program().operands, &OperandType::is_arranged)) {
    write_padded_row(kernel, first_worker, worker, is_worker);
  } else {
    write_row(kernel, worker, is_worker, nullptr);
  }
}

// That ptxas must make room for. It gets some registers beyond the estimate where that leaves
// enough loads in flight, and all those that blocks past an ample number would take.
int64_t blocks_to_fit(const Part& part, bool is_aligned) {
  constexpr int64_t kSpareRegisters = 8;
  const Footprint taken = footprint_of(*part.program, part.schedule, is_aligned);
  if (part.schedule.is_persistent() || taken.loaded_bytes == 0) {
    return taken.resident_blocks;
  }
  const auto blocks_for = [&](int64_t bytes) {
    return std::max<int64_t>(ceil_div(bytes, taken.loaded_bytes), 2);
  };
  const int64_t roomy =
      resident_blocks(part.schedule, taken.registers + kSpareRegisters, taken.shared_bytes);
  return std::min(taken.resident_blocks, std::clamp(roomy, blocks_for(kWantedBytesInFlight),
                                                    blocks_for(2 * kWantedBytesInFlight)));
}

int64_t blocks_to_fit(std::span<const Part> parts, bool is_aligned) {
  int64_t blocks = std::numeric_limits<int64_t>::max();
  for (const Part& part : parts) {
    blocks = std::min(blocks, blocks_to_fit(part, is_aligned));
  }
  return std::max<int64_t>(blocks, 1);
}

// Both return the bytes of shared memory that they use.

int64_t write_parts(Writer& writer, bool is_aligned) {
  int64_t shared_bytes = 0;
  for (size_t part = 0; part < writer.parts().size(); ++part) {
    writer.enter_part(part);
    KernelState kernel{.writer = writer,
                       .schedule = writer.schedule(),
                       .is_aligned = is_aligned,
                       .footprint = footprint_of(writer.program(), writer.schedule(), is_aligned)};
    if (writer.parts().size() == 1) {
      write_rows_body(kernel, writer.block_index());
    } else {
      constexpr size_t kBlocks = offsetof(KernelArguments::Tail, blocks);
      const Term begin = writer.let(
          "begin", word_of(writer.tail(kBlocks + offsetof(KernelArguments::Blocks, begin)), 0));
      const Term end = word_of(writer.tail(kBlocks + offsetof(KernelArguments::Blocks, end)), 0);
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
  writer.kernel(
      {.name = is_aligned ? kRowsEntry : kUnalignedEntry,
       .purpose = is_aligned ? "For operands whose rows are all aligned to their widest access."
                             : "The same arithmetic, for operands of any alignment.",
       .threads = schedule.block_threads(),
       .resident_blocks = blocks_to_fit(writer.parts(), is_aligned)},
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
    if (row_type(*program) == Type::index) {
      all.back().emplace(kMaxRows, kMaxIndexRows);
    }
    for (const OperandType& type : program->operands) {
      needs_unaligned = needs_unaligned || can_be_unaligned(type, schedule.chunk_columns);
    }
  }
  const auto& [program, schedule] = writer.parts().back();
  Settings& rules = all.back();
  rules.emplace(kThreads, schedule.block_threads());
  rules.emplace(kPartialBytes, partial_bytes(*program));
  const int64_t aligned_bytes = write_rows_kernel(writer, schedule, true);
  const int64_t unaligned_bytes = needs_unaligned ? write_rows_kernel(writer, schedule, false) : 0;
  rules.emplace(kSharedBytes, std::max(aligned_bytes, unaligned_bytes));
  if (aligned_bytes < unaligned_bytes) {
    rules.emplace(kAlignedSharedBytes, aligned_bytes);
  }
  if (schedule.cluster_blocks > 1) {
    rules.emplace(kCluster, schedule.cluster_blocks);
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
