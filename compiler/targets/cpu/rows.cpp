#include "compiler/targets/cpu/rows.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstddef>

#include "compiler/targets/cpu/addresses.h"
#include "compiler/targets/cpu/effects.h"
#include "runtime/core/cpu_abi.h"

namespace nj::cpu {

using mlir_text::named_index;

RowsWriter::RowsWriter(Emission& emission, ColumnSums& column_sums)
    : emission_(emission),
      writer_(emission.writer),
      program_(emission.program),
      schedule_(emission.schedule),
      column_sums_(column_sums),
      sweeps_(ir::plan_sweeps(program_, schedule_.staged)),
      row_values_(emission, sweeps_) {}

void RowsWriter::write_setup() {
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
  writer_.comment("Scalars, and stack space for what is kept between sweeps.");
  const Val is_large = emission_.load_argument(offsetof(KernelArguments, is_large), {"i64"});
  is_large_ = writer_.compare("ne", is_large, named_index("%zero"));
  row_values_.write_setup();
  for (const ir::Value value : schedule_.staged) {
    staging_[value] =
        emission_.allocate(schedule_.batch_rows * staged_row_bytes(program_, schedule_, value));
  }
}

void RowsWriter::write_rows() {
  for (const auto& [operand, buffer] : buffers_) {
    const Val offset = writer_.apply(
        "arith.addi", {writer_.apply("arith.muli", {named_index("%outer"), buffer.outer_stride}),
                       writer_.apply("arith.muli", {named_index("%first"), buffer.inner_stride})});
    first_rows_[operand] = writer_.advance(buffer.data, offset);
  }
  writer_.loop(named_index("%zero"), named_index("%count"), schedule_.batch_rows,
               [&](const Val& batch) { write_batch(batch); });
}

void RowsWriter::write_batch(const Val& batch) {
  const Val zero = named_index("%zero");
  const Val batch_rows = writer_.index(schedule_.batch_rows);
  const Val rows_left = writer_.apply("arith.subi", {named_index("%count"), batch});
  const Val rows = schedule_.batch_rows == 1
                       ? batch_rows
                       : writer_.apply("arith.minsi", {rows_left, batch_rows});

  for (size_t index = 0; index + 1 < sweeps_.size(); ++index) {
    writer_.comment(fmt::format("Sweep {} of {}.", index + 1, sweeps_.size()));
    const auto write_sweep = [&] {
      for_each_row(zero, rows,
                   [&](const Val& position) { write_summing_sweep(batch, position, index); });
    };
    if (index == 0 && schedule_.pipelined) {
      writer_.when(writer_.compare("eq", batch, zero), write_sweep);
    } else {
      write_sweep();
    }
    row_values_.finish_sweep(index, rows,
                             [&](const Val& position) { return row_at(batch, position); });
  }

  Val next_rows = zero;
  if (schedule_.pipelined) {
    next_rows =
        writer_.apply("arith.minsi", {writer_.apply("arith.subi", {rows_left, rows}), batch_rows});
  }
  const auto write_last_sweep = [&](Source source) {
    if (schedule_.pipelined) {
      writer_.comment("The stores, beside the next batch's first sweep.");
      for_each_row(zero, next_rows,
                   [&](const Val& position) { write_beside_next_batch(batch, position, source); });
    }
    writer_.comment("The stores that have no next batch beside them.");
    for_each_row(next_rows, rows,
                 [&](const Val& position) { write_storing_sweep(batch, position, source); });
  };
  writer_.choose(
      is_large_, [&] { write_last_sweep(Source::memory); },
      [&] { write_last_sweep(Source::cache); });
}

void RowsWriter::for_each_row(const Val& begin, const Val& end,
                              const std::function<void(const Val& position)>& body) {
  if (schedule_.batch_rows == 1) {
    writer_.when(writer_.compare("slt", begin, end), [&] { body(named_index("%zero")); });
  } else {
    writer_.loop(begin, end, 1, body);
  }
}

void RowsWriter::write_summing_sweep(const Val& batch, const Val& position, size_t index) {
  const Row row = open_row(batch, position, index, Source::memory);
  row_values_.keep_totals(row, position, index, sum_row(emission_, row, sweeps_[index]));
}

void RowsWriter::write_beside_next_batch(const Val& batch, const Val& position, Source source) {
  const Row row = open_row(batch, position, sweeps_.size() - 1, source);
  const auto store_stretch = [&](const Val& column, int64_t columns) {
    write_effects(emission_, row, sweeps_.back(), column, columns);
  };
  const Val next_batch = writer_.apply("arith.addi", {batch, writer_.index(schedule_.batch_rows)});
  const Row next = open_row(next_batch, position, 0, source);
  row_values_.keep_totals(next, position, 0, sum_row(emission_, next, sweeps_[0], store_stretch));
}

void RowsWriter::write_storing_sweep(const Val& batch, const Val& position, Source source) {
  const Row row = open_row(batch, position, sweeps_.size() - 1, source);
  const ir::Sweep& sweep = sweeps_.back();
  if (sweep.effects.empty()) {
    return;
  }
  const int64_t columns = schedule_.stretch_columns;
  const int64_t rest = program_.width % columns;
  const Val stretches_end = writer_.index(program_.width - rest);
  if (program_.width > rest) {
    writer_.loop(named_index("%zero"), stretches_end, columns,
                 [&](const Val& column) { write_effects(emission_, row, sweep, column, columns); });
  }
  if (rest > 0) {
    write_effects(emission_, row, sweep, stretches_end, rest);
  }
}

// A row's addresses.
Row RowsWriter::row_at(const Val& batch, const Val& position) {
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

// A row with all that a sweep needs.
Row RowsWriter::open_row(const Val& batch, const Val& position, size_t index, Source source) {
  Row row = row_at(batch, position);
  row_values_.provide(row, position, index);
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
void RowsWriter::choose_prefetches(Row& row, size_t index) {
  const bool fetches_batch =
      schedule_.batch_rows > 1 && !schedule_.pipelined && !sweeps_.back().effects.empty();
  for (size_t operand = 0; operand < program_.operands.size(); ++operand) {
    if (!program_.operands[operand].is_matrix()) {
      continue;
    }
    const Val& pointer = row.pointers.at(operand);
    if (fetches_batch && index + 1 == sweeps_.size()) {
      const Val& stride = buffers_.at(operand).inner_stride;
      row.upcoming[operand] = {.row = writer_.advance(pointer, stride, schedule_.batch_rows),
                               .bytes_ahead = 0};
    } else if (!fetches_batch && index == first_sweep_to_touch(operand)) {
      row.upcoming[operand] = {.row = pointer, .bytes_ahead = schedule_.prefetch_bytes};
    }
  }
}

size_t RowsWriter::first_sweep_to_touch(size_t operand) const {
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
