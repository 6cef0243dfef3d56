#include "compiler/targets/cpu/column_sums.h"

#include <algorithm>
#include <cstddef>

#include "runtime/core/cpu_abi.h"
#include "runtime/core/numeric.h"

namespace nj::cpu {

using mlir_text::named_index;
using mlir_text::named_pointer;

ColumnSums::ColumnSums(Emission& emission)
    : emission_(emission),
      writer_(emission.writer),
      nodes_(emission.program.all(ir::Kind::column_sum)) {}

// Rows of a power-of-two width all fall on the same sets of the L1 cache, and a load stalls behind
// a store to the same offset in another page. A gap before each row of sums moves it aside.
int64_t ColumnSums::gap_bytes() const {
  constexpr int64_t kGapBytes = 1344;
  return std::min(kGapBytes, round_up(emission_.padded_width(), 64));
}

int64_t ColumnSums::bytes_per_sum() const {
  return gap_bytes() +
         (emission_.padded_width() * (size_of(DType::f64) + size_of(emission_.program.arithmetic)));
}

int64_t ColumnSums::offset_of_sums(size_t index) const {
  return (static_cast<int64_t>(index) * bytes_per_sum()) + gap_bytes();
}

int64_t ColumnSums::finish_chunks() const {
  return emission_.padded_width() / emission_.schedule.chunk_lanes;
}

Val ColumnSums::sums(size_t index) {
  return writer_.advance(named_pointer("%partial"), offset_of_sums(index));
}

void ColumnSums::write_lone_or_usual(const std::function<void()>& lone,
                                     const std::function<void()>& usual) {
  if (nodes_.empty()) {
    usual();
    return;
  }
  const Val address = writer_.cast("llvm.ptrtoint", named_pointer("%partial"), {"i64"});
  writer_.choose(writer_.compare("eq", address, writer_.index(0)), lone, usual);
}

Row ColumnSums::as_lone(Row row) const {
  for (const ir::Value node : nodes_) {
    row.scratch.erase(node);
  }
  return row;
}

Val ColumnSums::totals(size_t index) {
  return writer_.advance(sums(index),
                         emission_.padded_width() * size_of(emission_.program.arithmetic));
}

Val ColumnSums::zeros(DType dtype) {
  return writer_.constant({std::string(name_of(dtype)), emission_.schedule.chunk_lanes}, 0);
}

void ColumnSums::for_each_chunk(const std::function<void(size_t index, const Chunk& chunk)>& body) {
  const Val begin = writer_.index(0);
  const Val end = writer_.index(emission_.padded_width());
  writer_.loop(begin, end, emission_.schedule.chunk_lanes, [&](const Val& column) {
    for (size_t index = 0; index < nodes_.size(); ++index) {
      body(index, {.stretch_column = column, .offset = 0, .count = emission_.schedule.chunk_lanes});
    }
  });
}

void ColumnSums::write_clear_sums() {
  const auto clear = [&](size_t index, const Chunk& chunk) {
    const Val row = sums(index);
    emission_.store_scratch(row, chunk, zeros(emission_.program.arithmetic));
  };
  write_lone_or_usual([] {}, [&] { for_each_chunk(clear); });
}

void ColumnSums::write_clear_totals() {
  for_each_chunk([&](size_t index, const Chunk& chunk) {
    const Val row = totals(index);
    emission_.store_scratch(row, chunk, zeros(DType::f64));
  });
}

void ColumnSums::write_move_sums_to_totals() {
  const DType arithmetic = emission_.program.arithmetic;
  for_each_chunk([&](size_t index, const Chunk& chunk) {
    const Val sum_row = sums(index);
    const Val total_row = totals(index);
    const Val run = emission_.load_scratch(sum_row, chunk, arithmetic);
    const Val total =
        writer_.apply("arith.addf", {emission_.load_scratch(total_row, chunk, DType::f64),
                                     emission_.expressions.convert(run, DType::f64)});
    emission_.store_scratch(total_row, chunk, total);
    emission_.store_scratch(sum_row, chunk, zeros(arithmetic));
  });
}

void ColumnSums::write_copy_totals_to_sums() {
  for_each_chunk([&](size_t index, const Chunk& chunk) {
    const Val total = emission_.load_scratch(totals(index), chunk, DType::f64);
    const Val sum = emission_.expressions.convert(total, emission_.program.arithmetic);
    emission_.store_scratch(sums(index), chunk, sum);
  });
}

void ColumnSums::write_finish() {
  emission_.chunks.write_setup();
  // The sum of two partials is rounded once either way, so only more are worth converting.
  writer_.choose(
      writer_.compare("sgt", named_index("%count"), writer_.index(2)),
      [&] { finish_chunks_in(DType::f64); },
      [&] { finish_chunks_in(emission_.program.arithmetic); });
}

void ColumnSums::finish_chunks_in(DType sum_type) {
  const int64_t lanes = emission_.schedule.chunk_lanes;
  const int64_t rest = emission_.program.width % lanes;
  const Val whole_chunks = writer_.index(emission_.program.width / lanes);
  const auto finish = [&](const Val& number, int64_t count) {
    const Val column = writer_.apply("arith.muli", {number, writer_.index(lanes)});
    finish_chunk({.stretch_column = column, .offset = 0, .count = count}, sum_type);
  };
  const Val begin = named_index("%begin");
  const Val end = named_index("%end");
  writer_.loop(begin, writer_.apply("arith.minsi", {end, whole_chunks}), 1,
               [&](const Val& number) { finish(number, lanes); });
  if (rest > 0) {
    writer_.loop(writer_.apply("arith.maxsi", {begin, whole_chunks}), end, 1,
                 [&](const Val& number) { finish(number, rest); });
  }
}

void ColumnSums::finish_chunk(const Chunk& chunk, DType sum_type) {
  const DType arithmetic = emission_.program.arithmetic;
  const auto add_partial = [&](const Val& partition, Vals so_far) {
    const Val partial = writer_.advance(named_pointer("%partials"), partition, partial_bytes());
    for (size_t index = 0; index < nodes_.size(); ++index) {
      const Val row = writer_.advance(partial, offset_of_sums(index));
      const Val next = emission_.load_scratch(row, chunk, arithmetic);
      so_far[index] = writer_.apply("arith.addf",
                                    {so_far[index], emission_.expressions.convert(next, sum_type)});
    }
    return so_far;
  };
  const Vals initial(nodes_.size(), zeros(sum_type));
  const Vals results =
      writer_.loop(writer_.index(0), named_index("%count"), 1, initial, add_partial);

  for (size_t index = 0; index < nodes_.size(); ++index) {
    const ir::Node& node = emission_.program[nodes_[index]];
    const Val output = emission_.load_buffer_field(
        node.operand, offsetof(KernelArguments::Buffer, data), {"!llvm.ptr"});
    const Val sum = emission_.expressions.convert(results[index], arithmetic);
    emission_.chunks.store(output, chunk, node.dtype, emission_.chunks.encode({sum}, node.dtype));
  }
}

}  // namespace nj::cpu
