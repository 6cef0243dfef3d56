#include "compiler/targets/cpu/row_values.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "compiler/targets/cpu/reductions.h"
#include "runtime/core/cpu_abi.h"
#include "runtime/core/numeric.h"

namespace nj::cpu {
namespace {

using ir::Kind;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// One further pass mends most rows, and two a nearly constant one. Rows with a NaN never settle.
constexpr int64_t kMostFurtherPasses = 3;

bool is_moment(const ir::Node& node) {
  return node.kind == Kind::mean_high || node.kind == Kind::mean_low || node.kind == Kind::variance;
}

struct Spread {
  Val mean;
  Val mean_squared;
  Val variance;
};

// In f64, from rows' sums and their sums of squares.
Spread spread_of(Emission& emission, const Val& sum, const Val& squares) {
  mlir_text::Writer& writer = emission.writer;
  const Val width =
      writer.constant(sum.type.with_element("f64"), static_cast<double>(emission.program.width));
  const auto average = [&](const Val& total) {
    return writer.apply("arith.divf", {emission.expressions.convert(total, DType::f64), width});
  };
  const Val mean = average(sum);
  const Val mean_squared = writer.apply("arith.mulf", {mean, mean});
  return {.mean = mean,
          .mean_squared = mean_squared,
          .variance = writer.apply("arith.subf", {average(squares), mean_squared})};
}

// Whether sums were taken too far from their mean to give the variance: it cancels, or overflows.
Val is_off_center(mlir_text::Writer& writer, const Spread& spread) {
  const Val infinity = writer.constant(spread.variance.type, kInfinity);
  const Val cancels = writer.compare("ugt", spread.mean_squared, spread.variance);
  return writer.apply("arith.ori", {cancels, writer.compare("oeq", spread.variance, infinity)});
}

}  // namespace

RowValues::RowValues(Emission& emission, const std::vector<ir::Sweep>& sweeps)
    : emission_(emission),
      writer_(emission.writer),
      program_(emission.program),
      sweeps_(sweeps),
      lanes_(std::min<int64_t>(
          emission.schedule.chunk_lanes / 2,
          static_cast<int64_t>(std::bit_ceil<uint64_t>(emission.schedule.batch_rows)))) {}

void RowValues::write_setup(const Allocate& allocate) {
  const auto slots_of = [&](const mlir_text::Type& type) -> Slots {
    const int64_t rows = round_up(emission_.schedule.batch_rows, lanes_);
    return {.pointer = allocate(rows * type.bytes()), .type = type};
  };
  const mlir_text::Type single = emission_.expressions.type(1);
  for (ir::Value value = 0; value < program_.size(); ++value) {
    const ir::Node& node = program_[value];
    if (node.shape == ir::Shape::scalar) {
      scalars_[value] = evaluate(node, scalars_);
    } else if (node.shape == ir::Shape::row && node.kind != Kind::store) {
      values_[value] = slots_of(single);
    }
  }
  for (const ir::Sweep& sweep : sweeps_) {
    std::vector<Slots>& totals = totals_.emplace_back();
    for (const mlir_text::Type& type : total_types(emission_, sweep)) {
      totals.push_back(slots_of(type));
    }
  }
}

void RowValues::provide(Row& row, const Val& position, size_t sweep) {
  row.uniforms = scalars_;
  // These are not taken from the stack, where those of the next batch may be by now.
  for (const ir::Value value : sweeps_[0].before) {
    const ir::Node& node = program_[value];
    if (node.kind == Kind::load) {
      row.uniforms[value] = load_input(row.pointers.at(node.operand), node.dtype);
    } else if (values_.contains(value)) {
      row.uniforms[value] = evaluate(node, row.uniforms);
    }
  }
  const auto restore = [&](ir::Value value) {
    if (values_.contains(value)) {
      row.uniforms[value] = load(values_.at(value), position, 1);
    }
  };
  for (size_t ended = 0; ended < sweep; ++ended) {
    std::ranges::for_each(sweeps_[ended].reductions, restore);
    std::ranges::for_each(sweeps_[ended + 1].before, restore);
  }
}

void RowValues::store_outputs(const Row& row, size_t sweep) {
  for (const ir::Value value : sweeps_[sweep].before) {
    if (const ir::Node& node = program_[value]; node.kind == Kind::store) {
      when_stored(writer_, row, node.operand, [&] {
        writer_.store(row.pointers.at(node.operand),
                      emission_.expressions.encode(row.uniforms.at(node.args[0]), node.dtype),
                      size_of(node.dtype));
      });
    }
  }
}

void RowValues::keep_totals(const Row& row, const Val& position, size_t sweep, const Vals& totals) {
  for (size_t index = 0; index < totals.size(); ++index) {
    store(totals_[sweep][index], position, totals[index]);
  }
  for (const ir::Value value : sweeps_[0].before) {
    if (sweep == 0 && values_.contains(value) && feeds_later_values(value)) {
      store(values_.at(value), position, row.uniforms.at(value));
    }
  }
}

bool RowValues::feeds_later_values(ir::Value value) const {
  return std::any_of(sweeps_.begin() + 1, sweeps_.end(), [&](const ir::Sweep& sweep) {
    return std::ranges::any_of(sweep.before, [&](ir::Value user) {
      return std::ranges::count(program_[user].args, value) > 0;
    });
  });
}

void RowValues::finish_sweep(size_t sweep, const Val& count, const RowAt& row_at) {
  if (lanes_ >= emission_.schedule.batch_rows) {
    finish_lanes(sweep, {.first = writer_.index(0), .end = count}, row_at);
    return;
  }
  writer_.loop(writer_.index(0), count, lanes_, [&](const Val& first) {
    const Val next = writer_.apply("arith.addi", {first, writer_.index(lanes_)});
    finish_lanes(sweep, {.first = first, .end = writer_.apply("arith.minsi", {next, count})},
                 row_at);
  });
}

void RowValues::finish_lanes(size_t sweep, const Lanes& lanes, const RowAt& row_at) {
  auto next_total = totals_[sweep].begin();
  const auto fold_total = [&] {
    return without_leftovers(fold_totals(writer_, load(*next_total++, lanes.first, lanes_), lanes_),
                             lanes);
  };
  for (const ir::Value reduction : sweeps_[sweep].reductions) {
    const Val total = fold_total();
    if (program_[reduction].kind == Kind::moments) {
      finish_moments(sweep, reduction, {total, fold_total()}, lanes, row_at);
    } else if (program_[reduction].kind == Kind::max_abs) {
      store(values_.at(reduction), lanes.first,
            writer_.cast("arith.bitcast", total, emission_.expressions.type(lanes_)));
    } else {
      store(values_.at(reduction), lanes.first,
            emission_.expressions.convert(total, program_.arithmetic));
    }
  }
  for (const ir::Value value : sweeps_[sweep + 1].before) {
    const ir::Node& node = program_[value];
    if (node.kind == Kind::store || is_moment(node)) {
      continue;
    }
    Uniforms args = scalars_;
    for (const ir::Value arg : node.args) {
      if (values_.contains(arg)) {
        args[arg] = load(values_.at(arg), lanes.first, lanes_);
      }
    }
    store(values_.at(value), lanes.first, evaluate(node, args));
  }
}

// One pass gives an accurate variance unless the mean outweighs the spread. Only then is the row
// summed again, around that first mean.
void RowValues::finish_moments(size_t sweep, ir::Value moments, const Vals& totals,
                               const Lanes& lanes, const RowAt& row_at) {
  const Spread spread = spread_of(emission_, totals[0], totals[1]);
  keep_moment(moments, Kind::mean_high, lanes.first, spread.mean);
  keep_moment(moments, Kind::mean_low, lanes.first, writer_.constant(spread.mean.type, 0));
  keep_moment(moments, Kind::variance, lanes.first, spread.variance);

  const Val off_center = is_off_center(writer_, spread);
  writer_.when(writer_.any_lane(off_center), [&] {
    writer_.comment("A mean outweighs its spread: sum that row again, around it.");
    const Val high = emission_.expressions.convert(spread.mean, program_.arithmetic);
    writer_.loop(lanes.first, lanes.end, 1, [&](const Val& position) {
      const Val lane = writer_.apply("arith.subi", {position, lanes.first});
      writer_.when(writer_.extract(off_center, lane), [&] {
        const Val mean =
            writer_.cast("llvm.bitcast", writer_.extract(high, lane), high.type.with_lanes(1));
        sum_again(sweep, moments, position, mean, row_at);
      });
    });
  });
}

void RowValues::sum_again(size_t sweep, ir::Value moments, const Val& position,
                          const Val& rough_mean, const RowAt& row_at) {
  Row row = row_at(position);
  provide(row, position, sweep);
  const ir::Value value = program_[moments].args[0];
  // Where the sum has overflowed, any element will do for a start.
  const Val is_finite = writer_.compare("olt", writer_.apply("math.absf", {rough_mean}),
                                        writer_.constant(rough_mean.type, kInfinity));
  const Val start =
      writer_.select(is_finite, rough_mean, first_element(emission_, row, sweeps_[sweep], value));

  writer_.repeat({start, writer_.index(1)}, [&](const Vals& carried) {
    const Val& shift = carried[0];
    const Val& passes = carried[1];
    const Vals totals = sum_row_around(emission_, row, sweeps_[sweep], value, shift);
    const Val sum = fold_totals(writer_, totals[0], 1);
    const Spread spread = spread_of(emission_, sum, fold_totals(writer_, totals[1], 1));
    const Val zero = writer_.constant(spread.variance.type, 0);
    const Val is_negative = writer_.compare("olt", spread.variance, zero);
    keep_moment(moments, Kind::mean_high, position, shift);
    keep_moment(moments, Kind::mean_low, position, spread.mean);
    keep_moment(moments, Kind::variance, position,
                writer_.select(is_negative, zero, spread.variance));

    const Val low = emission_.expressions.convert(spread.mean, program_.arithmetic);
    const Val has_passes = writer_.compare("slt", passes, writer_.index(kMostFurtherPasses));
    return mlir_text::Repetition{
        .again = writer_.apply("arith.andi",
                               {writer_.any_lane(is_off_center(writer_, spread)), has_passes}),
        .next = {writer_.apply("arith.addf", {shift, low}),
                 writer_.apply("arith.addi", {passes, writer_.index(1)})}};
  });
}

void RowValues::keep_moment(ir::Value moments, Kind kind, const Val& position, const Val& wide) {
  for (const ir::Value user : program_.all(kind)) {
    if (program_[user].args[0] == moments) {
      store(values_.at(user), position, emission_.expressions.convert(wide, program_.arithmetic));
    }
  }
}

Val RowValues::evaluate(const ir::Node& node, const Uniforms& known) {
  if (node.kind == Kind::epsilon) {
    const Val eps = emission_.load_argument(offset_of_eps(node.part), {"f64", 1});
    return emission_.expressions.convert(eps, program_.arithmetic);
  }
  Vals args;
  for (const ir::Value arg : node.args) {
    args.push_back(known.at(arg));
  }
  return emission_.expressions.evaluate(node, args);
}

Val RowValues::load_input(const Val& pointer, DType dtype) {
  const Val stored = writer_.load(pointer, {mlir_text::storage_element(dtype), 1}, size_of(dtype));
  const Val value = emission_.expressions.decode(stored, dtype);
  const bool must_fit =
      emission_.schedule.paired || emission_.expressions.conversions().nans_fit_bf16;
  return must_fit ? emission_.expressions.without_payload(value) : value;
}

// Lanes without a row hold whatever the stack did, which could be slow to compute with.
Val RowValues::without_leftovers(const Val& value, const Lanes& lanes) {
  if (lanes_ == 1) {
    return value;
  }
  const Val count = writer_.apply("arith.subi", {lanes.end, lanes.first});
  return writer_.select(writer_.is_under(lanes_from(lanes_, std::identity()), count), value,
                        writer_.constant(value.type, 0));
}

// A constant address lets LLVM keep a lone row's values in registers.
Val RowValues::address(const Slots& slots, const Val& position) {
  return emission_.schedule.batch_rows == 1
             ? slots.pointer
             : writer_.advance(slots.pointer, position, slots.type.bytes());
}

Val RowValues::load(const Slots& slots, const Val& position, int64_t rows) {
  return writer_.load(address(slots, position), slots.type.with_lanes(rows * slots.type.lanes),
                      slots.type.with_lanes(1).bytes());
}

void RowValues::store(const Slots& slots, const Val& position, const Val& value) {
  writer_.store(address(slots, position), value, slots.type.with_lanes(1).bytes());
}

}  // namespace nj::cpu
