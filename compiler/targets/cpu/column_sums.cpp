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

int64_t ColumnSums::finish_blocks() const {
  return emission_.padded_width() / emission_.schedule.step_lanes;
}

Val ColumnSums::sums(size_t index) {
  return writer_.advance(named_pointer("%partial"), offset_of_sums(index));
}

Val ColumnSums::totals(size_t index) {
  return writer_.advance(sums(index),
                         emission_.padded_width() * size_of(emission_.program.arithmetic));
}

Val ColumnSums::zeros(DType dtype) {
  return writer_.constant({std::string(name_of(dtype)), emission_.schedule.step_lanes}, 0);
}

void ColumnSums::for_each_step(const std::function<void(size_t index, const Step& step)>& body) {
  const Val begin = writer_.index(0);
  const Val end = writer_.index(emission_.padded_width());
  writer_.loop(begin, end, emission_.schedule.step_lanes, [&](const Val& column) {
    for (size_t index = 0; index < nodes_.size(); ++index) {
      body(index, {.block_column = column, .offset = 0, .count = emission_.schedule.step_lanes});
    }
  });
}

void ColumnSums::write_clear_sums() {
  for_each_step([&](size_t index, const Step& step) {
    const Val row = sums(index);
    emission_.store_scratch(row, step, zeros(emission_.program.arithmetic));
  });
}

void ColumnSums::write_clear_totals() {
  for_each_step([&](size_t index, const Step& step) {
    const Val row = totals(index);
    emission_.store_scratch(row, step, zeros(DType::f64));
  });
}

void ColumnSums::write_move_sums_to_totals() {
  const DType arithmetic = emission_.program.arithmetic;
  for_each_step([&](size_t index, const Step& step) {
    const Val sum_row = sums(index);
    const Val total_row = totals(index);
    const Val run = emission_.load_scratch(sum_row, step, arithmetic);
    const Val total =
        writer_.apply("arith.addf", {emission_.load_scratch(total_row, step, DType::f64),
                                     emission_.expressions.convert(run, DType::f64)});
    emission_.store_scratch(total_row, step, total);
    emission_.store_scratch(sum_row, step, zeros(arithmetic));
  });
}

void ColumnSums::write_copy_totals_to_sums() {
  for_each_step([&](size_t index, const Step& step) {
    const Val total = emission_.load_scratch(totals(index), step, DType::f64);
    const Val sum = emission_.expressions.convert(total, emission_.program.arithmetic);
    emission_.store_scratch(sums(index), step, sum);
  });
}

void ColumnSums::write_finish() {
  // The sum of two partials is rounded once either way, so only more are worth converting.
  writer_.choose(
      writer_.compare("sgt", named_index("%count"), writer_.index(2)),
      [&] { finish_blocks_in(DType::f64); },
      [&] { finish_blocks_in(emission_.program.arithmetic); });
}

void ColumnSums::finish_blocks_in(DType sum_type) {
  const int64_t lanes = emission_.schedule.step_lanes;
  const int64_t rest = emission_.program.width % lanes;
  const Val whole_steps = writer_.index(emission_.program.width / lanes);
  const auto finish = [&](const Val& block, int64_t count) {
    const Val column = writer_.apply("arith.muli", {block, writer_.index(lanes)});
    finish_step({.block_column = column, .offset = 0, .count = count}, sum_type);
  };
  const Val begin = named_index("%begin");
  const Val end = named_index("%end");
  writer_.loop(begin, writer_.apply("arith.minsi", {end, whole_steps}), 1,
               [&](const Val& block) { finish(block, lanes); });
  if (rest > 0) {
    writer_.loop(writer_.apply("arith.maxsi", {begin, whole_steps}), end, 1,
                 [&](const Val& block) { finish(block, rest); });
  }
}

void ColumnSums::finish_step(const Step& step, DType sum_type) {
  const DType arithmetic = emission_.program.arithmetic;
  const auto add_partial = [&](const Val& partition, Vals so_far) {
    const Val partial = writer_.advance(named_pointer("%partials"), partition, partial_bytes());
    for (size_t index = 0; index < nodes_.size(); ++index) {
      const Val row = writer_.advance(partial, offset_of_sums(index));
      const Val next = emission_.load_scratch(row, step, arithmetic);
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
    emission_.steps.store(output, step, node.dtype, emission_.steps.encode({sum}, node.dtype));
  }
}

}  // namespace nj::cpu
