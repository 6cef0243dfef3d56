#include "compiler/targets/cpu/row_access.h"

#include <algorithm>
#include <cstddef>

#include "compiler/targets/cpu/addresses.h"
#include "runtime/core/cpu_abi.h"

namespace nj::cpu {

using mlir_text::named_index;

RowAccess::RowAccess(Emission& emission, ColumnSums& column_sums)
    : emission_(emission),
      writer_(emission.writer),
      program_(emission.program),
      schedule_(emission.schedule),
      column_sums_(column_sums),
      sweeps_(ir::plan_sweeps(program_, schedule_.staged)),
      values_(emission, sweeps_) {}

void RowAccess::write_setup(const RowValues::Allocate& allocate) {
  emission_.chunks.write_setup();
  using Fields = KernelArguments::Buffer;
  for (size_t operand = 0; operand < program_.operands.size(); ++operand) {
    const OperandType& type = program_.operands[operand];
    writer_.comment(program_.operand_name(operand));
    const auto field = [&](size_t offset, const char* element) {
      return emission_.load_buffer_field(operand, offset, {element});
    };
    buffers_[operand] = {.data = field(offsetof(Fields, data), "!llvm.ptr"),
                         .outer_stride = field(offsetof(Fields, outer_stride), "i64"),
                         .inner_stride = field(offsetof(Fields, inner_stride), "i64")};
    if (schedule_.can_stream && type.is_output && type.has_plain_rows()) {
      stream_alignments_[operand] =
          emission_.load_argument(offsetof(KernelArguments, stream_alignments) + operand, {"i8"});
    }
  }
  writer_.comment("Scalars, and space for what is kept between sweeps.");
  values_.write_setup(allocate);
  for (const ir::Value value : schedule_.staged) {
    staging_[value] = allocate(schedule_.batch_rows * staged_row_bytes(program_, schedule_, value));
  }
}

void RowAccess::write_first_row() {
  for (const auto& [operand, buffer] : buffers_) {
    const Val offset = writer_.apply(
        "arith.addi", {writer_.apply("arith.muli", {named_index("%outer"), buffer.outer_stride}),
                       writer_.apply("arith.muli", {named_index("%first"), buffer.inner_stride})});
    first_rows_[operand] = writer_.advance(buffer.data, offset);
  }
}

Row RowAccess::row_at(const Val& batch, const Val& position) {
  Row row;
  const Val number = writer_.apply("arith.addi", {batch, position});
  for (const auto& [operand, first_row] : first_rows_) {
    const Val offset = writer_.apply("arith.muli", {number, buffers_.at(operand).inner_stride});
    row.pointers[operand] = writer_.advance(first_row, offset);
  }
  follow_extents(emission_, writer_.apply("arith.addi", {named_index("%row"), number}), row);
  for (const auto& [value, space] : staging_) {
    row.scratch[value] =
        writer_.advance(space, position, staged_row_bytes(program_, schedule_, value));
  }
  for (size_t index = 0; index < column_sums_.nodes().size(); ++index) {
    row.scratch[column_sums_.nodes()[index]] = column_sums_.sums(index);
  }
  return row;
}

Row RowAccess::open_row(const Val& batch, const Val& position, size_t index, Source source) {
  Row row = row_at(batch, position);
  values_.provide(row, position, index);
  if (source == Source::cache) {
    return row;
  }
  row.stream_alignments = stream_alignments_;
  if (schedule_.prefetch_bytes > 0) {
    choose_prefetches(row, index);
  }
  return row;
}

// Each operand is fetched a little ahead of where it is first touched. Without a pipeline, a batch
// fetches the next one while it stores, or memory would be idle meanwhile.
void RowAccess::choose_prefetches(Row& row, size_t index) {
  const bool fetches_batch =
      schedule_.batch_rows > 1 && !schedule_.pipelined && !sweeps_.back().effects.empty();
  for (size_t operand = 0; operand < program_.operands.size(); ++operand) {
    if (!program_.operands[operand].is_matrix()) {
      continue;
    }
    const auto fetch_row = [&](int64_t rows_ahead) {
      const Val& stride = buffers_.at(operand).inner_stride;
      row.upcoming[operand] = {.row = writer_.advance(row.pointers.at(operand), stride, rows_ahead),
                               .bytes_ahead = 0};
    };
    if (index != (fetches_batch ? sweeps_.size() - 1 : first_sweep_to_touch(operand))) {
      continue;
    }
    const int64_t rows_ahead = schedule_.prefetch_bytes / program_.operands[operand].row_bytes();
    if (fetches_batch) {
      fetch_row(schedule_.batch_rows);
    } else if (rows_ahead > 1) {
      fetch_row(rows_ahead);  // Narrow rows may have other data between them.
    } else {
      row.upcoming[operand] = {.row = row.pointers.at(operand),
                               .bytes_ahead = schedule_.prefetch_bytes};
    }
  }
}

size_t RowAccess::first_sweep_to_touch(size_t operand) const {
  if (program_.operands[operand].is_output) {
    return sweeps_.size() - 1;
  }
  const auto loads_it = [&](const ir::Sweep& sweep) {
    return std::ranges::any_of(sweep.body, [&](ir::Value value) {
      return program_[value].kind == ir::Kind::load && program_[value].operand == operand;
    });
  };
  return static_cast<size_t>(std::ranges::find_if(sweeps_, loads_it) - sweeps_.begin());
}

}  // namespace nj::cpu
