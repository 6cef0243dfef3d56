#include "compiler/targets/cpu/rows.h"

#include <fmt/core.h>

#include <cstddef>

#include "compiler/targets/cpu/effects.h"
#include "compiler/targets/cpu/reductions.h"
#include "runtime/core/cpu_abi.h"

namespace nj::cpu {

using mlir_text::named_index;

RowsWriter::RowsWriter(Emission& emission, ColumnSums& column_sums)
    : emission_(emission),
      writer_(emission.writer),
      schedule_(emission.schedule),
      column_sums_(column_sums),
      access_(emission, column_sums),
      sweeps_(access_.sweeps()) {}

void RowsWriter::write_setup() {
  access_.write_setup([&](int64_t bytes) { return emission_.allocate(bytes); });
  const Val is_large = emission_.load_argument(offsetof(KernelArguments, is_large), {"i64"});
  is_large_ = writer_.compare("ne", is_large, named_index("%zero"));
}

void RowsWriter::write_rows() {
  access_.write_first_row();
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
    access_.values().finish_sweep(
        index, rows, [&](const Val& position) { return access_.row_at(batch, position); });
  }

  Val next_rows = zero;
  if (schedule_.pipelined) {
    next_rows =
        writer_.apply("arith.minsi", {writer_.apply("arith.subi", {rows_left, rows}), batch_rows});
  }
  const auto write_from = [&](Source source) {
    return [&, source] { write_last_sweep(batch, rows, next_rows, source); };
  };
  const auto write_usual_way = [&] {
    if (schedule_.has_cache_loops) {
      writer_.choose(is_large_, write_from(Source::memory), write_from(Source::cache));
    } else {
      write_from(Source::memory)();
    }
  };
  column_sums_.write_lone_or_usual(
      [&] {
        const Source source = emission_.slice_count() > 0 ? Source::memory : Source::cache;
        const Row row = open_row(zero, zero, sweeps_.size() - 1, source);
        write_all_effects(emission_, column_sums_.as_lone(row), sweeps_.back());
      },
      write_usual_way);
}

void RowsWriter::write_last_sweep(const Val& batch, const Val& rows, const Val& next_rows,
                                  Source source) {
  if (schedule_.pipelined) {
    writer_.comment("The stores, beside the next batch's first sweep.");
    for_each_row(named_index("%zero"), next_rows,
                 [&](const Val& position) { write_beside_next_batch(batch, position, source); });
  }
  writer_.comment("The stores that have no next batch beside them.");
  for_each_row(next_rows, rows, [&](const Val& position) {
    write_all_effects(emission_, open_row(batch, position, sweeps_.size() - 1, source),
                      sweeps_.back());
  });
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
  access_.values().keep_totals(row, position, index, sum_row(emission_, row, sweeps_[index]));
}

void RowsWriter::write_beside_next_batch(const Val& batch, const Val& position, Source source) {
  const Row row = open_row(batch, position, sweeps_.size() - 1, source);
  const auto store_stretch = [&](const Val& column, int64_t columns) {
    Val first = column;
    if (schedule_.stores_backwards && source == Source::cache &&
        columns == schedule_.stretch_columns) {
      const int64_t last = (emission_.program.width / columns - 1) * columns;
      first = writer_.apply("arith.subi", {writer_.index(last), column});
    }
    write_effects(emission_, row, sweeps_.back(), first, columns);
  };
  const Val next_batch = writer_.apply("arith.addi", {batch, writer_.index(schedule_.batch_rows)});
  const Row next = open_row(next_batch, position, 0, source);
  access_.values().keep_totals(next, position, 0,
                               sum_row(emission_, next, sweeps_[0], store_stretch));
}

Row RowsWriter::open_row(const Val& batch, const Val& position, size_t index, Source source) {
  Row row = access_.open_row(batch, position, index, source);
  access_.values().store_outputs(row, index);
  return row;
}

}  // namespace nj::cpu
