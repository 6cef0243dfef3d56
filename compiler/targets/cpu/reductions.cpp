#include "compiler/targets/cpu/reductions.h"

#include <optional>

#include "compiler/targets/cpu/stretch.h"
#include "runtime/core/numeric.h"

namespace nj::cpu {
namespace {

using ir::Kind;

// An accumulator takes at most this many additions before it is emptied into one of f64. That
// bounds the rounding error at any width.
constexpr int64_t kAdditionsPerRun = 64;
// A sweep has at least this many accumulators in all. At two vectors each, they hide the latency of
// a multiply-add; more would only crowd the registers.
constexpr size_t kMinAccumulators = 2;
// A row of so few chunks needs no more than one, since its additions overlap those of the next row.
constexpr int64_t kNarrowChunks = 16;

// One running total. It adds `a - shift`, or its square, or `a * b`, or keeps the largest |a|.
struct Total {
  ir::Value a = 0;
  std::optional<ir::Value> b = {};
  const Val* shift = nullptr;
  bool is_max = false;
  bool is_packed = false;  // Its accumulators hold Stretch::packed_magnitudes().

  // The element type of an accumulator, where sums have the type `sums`.
  std::string element(const ir::Program& program, DType sums) const {
    if (is_max) {
      return program.arithmetic == DType::f64 ? "i64" : "i32";
    }
    return std::string(name_of(sums));
  }
};

std::string_view combiner_of(const Val& accumulator) {
  return accumulator.type.element.starts_with('f') ? "arith.addf" : "arith.maxsi";
}

// Of each total's accumulator; chunks take turns among them.
size_t count_copies(const Emission& emission, const std::vector<Total>& totals) {
  const bool is_narrow = emission.program.width <= kNarrowChunks * emission.schedule.chunk_lanes;
  return totals.size() < kMinAccumulators && !is_narrow ? kMinAccumulators : 1;
}

// A run is whole stretches, and a rotated row is one stretch.
int64_t run_columns(const Emission& emission, const std::vector<Total>& totals) {
  const auto copies = static_cast<int64_t>(count_copies(emission, totals));
  return round_up(kAdditionsPerRun * copies * emission.schedule.chunk_lanes,
                  emission.schedule.stretch_columns);
}

std::vector<mlir_text::Type> types_of_totals(const Emission& emission,
                                             const std::vector<Total>& totals) {
  const bool has_runs = emission.program.width > run_columns(emission, totals);
  std::vector<mlir_text::Type> types;
  for (const Total& total : totals) {
    types.push_back(
        {total.element(emission.program, has_runs ? DType::f64 : emission.program.arithmetic),
         emission.slice_count() > 0 ? 1 : emission.schedule.chunk_lanes / 2});
  }
  return types;
}

// One sweep over the row that adds things up.
class Summation {
 public:
  Summation(Emission& emission, const Row& row, const ir::Sweep& sweep, std::vector<Total> totals,
            Companion companion)
      : emission_(emission),
        writer_(emission.writer),
        row_(row),
        sweep_(sweep),
        totals_(std::move(totals)),
        copies_(count_copies(emission, totals_)),
        companion_(std::move(companion)),
        stretch_columns_(emission.schedule.stretch_columns) {}

  Vals write() {
    if (emission_.slice_count() > 0) {
      return add_slices(
          emission_, [&](const Val& slice) { return write_slice(slice); },
          types_of_totals(emission_, totals_));
    }
    if (emission_.program.width <= run_columns(emission_, totals_)) {
      return merge(emission_.for_each_stretch({}, new_accumulators(),
                                              std::bind_front(&Summation::write_stretch, this)));
    }
    return write_runs({.begin = writer_.index(0), .end = writer_.index(emission_.program.width)});
  }

  Vals write_slice(const Val& slice) {
    Vals totals = write_runs(emission_.slice_columns(slice));
    for (Val& total : totals) {
      total = fold_totals(writer_, total, 1);
    }
    return totals;
  }

 private:
  // The row's last, short stretch is a run of its own.
  Vals write_runs(const Columns& columns) {
    const int64_t rest = emission_.program.width % stretch_columns_;
    const int64_t run = run_columns(emission_, totals_);
    const Val whole_end = writer_.index(emission_.program.width - rest);
    const Val end = writer_.apply("arith.minsi", {columns.end, whole_end});
    Vals totals = writer_.loop(
        columns.begin, end, run, new_totals(), [&](const Val& first, const Vals& so_far) {
          const Val limit = writer_.apply("arith.addi", {first, writer_.index(run)});
          const Val run_end = writer_.apply("arith.minsi", {limit, end});
          return add_run(so_far, writer_.loop(first, run_end, stretch_columns_, new_accumulators(),
                                              [&](const Val& column, const Vals& sums) {
                                                return write_stretch(column, stretch_columns_,
                                                                     sums);
                                              }));
        });
    if (rest == 0) {
      return totals;
    }
    // This loop runs once if the columns reach the end of the row.
    return writer_.loop(whole_end, columns.end, stretch_columns_, totals,
                        [&](const Val& /*column*/, const Vals& so_far) {
                          return add_run(so_far,
                                         write_stretch(whole_end, rest, new_accumulators()));
                        });
  }

  // For the runs of a wide row to be added to.
  Vals new_totals() {
    Vals values;
    for (const Total& total : totals_) {
      values.push_back(writer_.constant(
          {total.element(emission_.program, DType::f64), emission_.schedule.chunk_lanes / 2}, 0));
    }
    return values;
  }

  Vals new_accumulators() {
    const ir::Program& program = emission_.program;
    Vals values;
    for (const Total& total : totals_) {
      const std::string element =
          total.is_packed ? "i16" : total.element(program, program.arithmetic);
      values.insert(values.end(), copies_,
                    writer_.constant({element, emission_.schedule.chunk_lanes}, 0));
    }
    return values;
  }

  // Returns one machine vector for each total.
  Vals merge(const Vals& accumulators) {
    Vals results;
    for (size_t index = 0; index < totals_.size(); ++index) {
      Val all = accumulators[index * copies_];
      const std::string_view combiner = combiner_of(all);
      for (size_t chunk = 1; chunk < copies_; ++chunk) {
        all = writer_.apply(combiner, {all, accumulators[(index * copies_) + chunk]});
      }
      if (totals_[index].is_packed) {
        const DType dtype = emission_.program[totals_[index].a].dtype;
        all = magnitude_bits(writer_, emission_.chunks.decode(all, dtype));
      } else if (emission_.schedule.sums_in_column_order) {
        all = emission_.chunks.in_column_order(all);
      }
      const int64_t half = all.type.lanes / 2;
      results.push_back(
          writer_.apply(combiner, {writer_.slice(all, 0, half), writer_.slice(all, half, half)}));
    }
    return results;
  }

  Vals add_run(Vals so_far, const Vals& accumulators) {
    const Vals run = merge(accumulators);
    for (size_t index = 0; index < totals_.size(); ++index) {
      const Val wide = totals_[index].is_max
                           ? run[index]
                           : emission_.expressions.convert(run[index], DType::f64);
      so_far[index] = writer_.apply(combiner_of(wide), {so_far[index], wide});
    }
    return so_far;
  }

  Vals write_stretch(const Val& column, int64_t columns, Vals accumulators) {
    Stretch stretch(emission_, row_, sweep_, column, columns);
    for (size_t chunk = 0; chunk < stretch.chunk_count(); ++chunk) {
      for (size_t index = 0; index < totals_.size(); ++index) {
        Val& accumulator = accumulators[(index * copies_) + (chunk % copies_)];
        accumulator = accumulate(stretch, chunk, totals_[index], accumulator);
      }
      if (!companion_) {
        stretch.save(chunk);
      }
    }
    if (companion_) {
      // LLVM would add after the companion's stores, and spill all that was loaded for that.
      for (const Val& accumulator : accumulators) {
        emission_.pin(accumulator);
      }
      companion_(column, columns);
      for (size_t chunk = 0; chunk < stretch.chunk_count(); ++chunk) {
        stretch.save(chunk);
      }
    }
    return accumulators;
  }

  Val accumulate(Stretch& stretch, size_t chunk, const Total& total, const Val& accumulator) {
    if (total.is_packed) {
      return writer_.apply("arith.maxsi", {accumulator, stretch.packed_magnitudes(total.a, chunk)});
    }
    // Lanes outside the row are masked here, since they are no longer zero once shifted.
    const auto term = [&](ir::Value value) {
      Val lanes = stretch.value(value, chunk);
      if (total.shift != nullptr) {
        lanes = writer_.apply("arith.subf", {lanes, writer_.splat(*total.shift, lanes.type.lanes)});
      }
      return emission_.chunks.mask(lanes, stretch.chunk(chunk));
    };
    const Val a = term(total.a);
    if (total.is_max) {
      return writer_.apply("arith.maxsi", {accumulator, magnitude_bits(writer_, a)});
    }
    if (total.b) {
      return emission_.expressions.mul_add(a, total.b == total.a ? a : term(*total.b), accumulator);
    }
    return writer_.apply("arith.addf", {accumulator, a});
  }

  Emission& emission_;
  mlir_text::Writer& writer_;
  const Row& row_;
  const ir::Sweep& sweep_;
  std::vector<Total> totals_;
  size_t copies_;
  Companion companion_;
  int64_t stretch_columns_;
};

std::vector<Total> totals_of(const Emission& emission, const ir::Sweep& sweep) {
  const ir::Program& program = emission.program;
  std::vector<Total> totals;
  for (const ir::Value reduction : sweep.reductions) {
    const ir::Node& node = program[reduction];
    const bool is_max = node.kind == Kind::max_abs;
    totals.push_back(
        {.a = node.args[0],
         .is_max = is_max,
         .is_packed = is_max && rounds_by_packing(emission.schedule, program[node.args[0]])});
    if (node.args.size() == 2) {
      totals.back().b = node.args[1];
    }
    if (node.kind == Kind::moments) {
      totals.push_back({.a = node.args[0], .b = node.args[0]});
    }
  }
  return totals;
}

// A sweep that has run takes what it staged, where it would compute that again.
ir::Sweep repeated(ir::Sweep sweep) {
  sweep.restored.insert(sweep.restored.end(), sweep.saved.begin(), sweep.saved.end());
  sweep.saved.clear();
  return sweep;
}

}  // namespace

std::vector<mlir_text::Type> total_types(const Emission& emission, const ir::Sweep& sweep) {
  return types_of_totals(emission, totals_of(emission, sweep));
}

Vals sum_slice(Emission& emission, const Row& row, const ir::Sweep& sweep, const Val& slice) {
  return Summation(emission, row, sweep, totals_of(emission, sweep), {}).write_slice(slice);
}

Vals add_slices(Emission& emission, const std::function<Vals(const Val& slice)>& totals_at,
                const std::vector<mlir_text::Type>& types) {
  mlir_text::Writer& writer = emission.writer;
  Vals zeros;
  for (const mlir_text::Type& type : types) {
    zeros.push_back(writer.constant(type, 0));
  }
  const Val begin = writer.index(0);
  return writer.loop(
      begin, writer.index(emission.slice_count()), 1, zeros, [&](const Val& slice, Vals so_far) {
        const Vals next = totals_at(slice);
        for (size_t index = 0; index < next.size(); ++index) {
          so_far[index] = writer.apply(combiner_of(next[index]), {so_far[index], next[index]});
        }
        return so_far;
      });
}

Vals sum_row(Emission& emission, const Row& row, const ir::Sweep& sweep,
             const Companion& companion) {
  return Summation(emission, row, sweep, totals_of(emission, sweep), companion).write();
}

Vals sum_row_around(Emission& emission, const Row& row, const ir::Sweep& sweep, ir::Value value,
                    const Val& shift) {
  const ir::Sweep again = repeated(sweep);
  const std::vector<Total> totals = {{.a = value, .shift = &shift},
                                     {.a = value, .b = value, .shift = &shift}};
  return Summation(emission, row, again, totals, {}).write();
}

Val first_element(Emission& emission, const Row& row, const ir::Sweep& sweep, ir::Value value) {
  const ir::Sweep again = repeated(sweep);
  // A pair's value needs its other column too.
  const int64_t columns = emission.program.has_pairs() ? emission.program.width : 1;
  Stretch stretch(emission, row, again, emission.writer.index(0), columns);
  return emission.writer.slice(stretch.value(value, 0), 0, 1);
}

Val fold_totals(mlir_text::Writer& writer, const Val& totals, int64_t rows) {
  return fold_lanes(writer, combiner_of(totals), totals, rows);
}

}  // namespace nj::cpu
