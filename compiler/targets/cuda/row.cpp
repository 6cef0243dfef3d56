#include "compiler/targets/cuda/row.h"

#include <fmt/core.h>

#include <algorithm>

#include "compiler/targets/cuda/pairs.h"
#include "runtime/core/cuda_access.h"

namespace nj::cuda {
namespace {

using ir::Kind;
using ir::Value;

// With a divisor that many elements share, one true division serves them all: a correction by the
// exact remainder rounds each product with its reciprocal as a division would.
Term divide_by_shared(const Term& dividends, const Term& divisor) {
  Writer& writer = *divisor.writer;
  const Term reciprocal = writer.let("reciprocal", writer.real(1) / divisor);
  const Term estimate = writer.let("estimate", dividends * reciprocal);
  const Term minus_one = writer.real(-1);
  const Term excess = writer.arithmetic(Kind::mul_add, {estimate, divisor, dividends * minus_one});
  return writer.unless_nan(
      writer.arithmetic(Kind::mul_add, {excess, reciprocal * minus_one, estimate}), estimate);
}

// What a thread has of one chunk.
struct Chunk {
  int64_t number;  // Meaningless inside a loop.
  Place place;
  Term is_wanted;  // It is in a row that exists.
  std::map<size_t, Term> loaded = {};
  std::map<Value, Term> entries = {};  // Of each lookup, as they were loaded.
  std::map<Value, Term> values = {};
};

class RowWriter {
 public:
  RowWriter(KernelState& kernel, const Term& row, Term is_active, ColumnSums* column_sums)
      : kernel_(kernel),
        writer_(kernel.writer),
        schedule_(kernel.schedule),
        program_(kernel.writer.program()),
        is_active_(std::move(is_active)),
        column_sums_(column_sums),
        addresses_(row) {}

  void write() {
    for (size_t operand = 0; operand < program_.operands.size(); ++operand) {
      const OperandType& type = program_.operands[operand];
      if (!type.is_column_sum() && type.addressing != Addressing::indexed) {
        addresses_.start(operand);
      }
    }
    if (!schedule_.is_persistent()) {
      follow_predecessor(writer_, schedule_.capability);
    }
    if (schedule_.staging == Staging::registers) {
      resident_chunks_ = make_chunks(0, schedule_.thread_chunks);
    } else {
      allocate_stages();
    }
    addresses_.load_indices(is_active_);
    const std::span<const ir::Sweep> early =
        std::span(schedule_.sweeps).first(schedule_.loads_early ? schedule_.sweeps.size() : 0);
    if (!early.empty()) {
      writer_.comment("Every load is on its way before the first is needed.");
    }
    for (const ir::Sweep& sweep : early) {
      issue_loads(sweep, resident_chunks_);
    }
    addresses_.follow_indices();
    for (const ir::Sweep& sweep : early) {
      issue_lookups(sweep, resident_chunks_);
    }
    for (const ir::Sweep& sweep : schedule_.sweeps) {
      write_sweep(sweep);
    }
  }

 private:
  using StretchBody = std::function<void(std::span<Chunk>)>;

  // Each thread reads back only what it wrote itself, so staging needs no barrier.
  void allocate_stages() {
    for (const Value value : schedule_.kept) {
      const Term all = kernel_.shared.allocate(
          writer_, "stages", schedule_.block_rows * program_.width, staged_dtype(program_, value));
      stages_[value] = writer_.let(fmt::format("stage{}", value),
                                   all + (kernel_.position.block_row * program_.width));
    }
  }

  void write_sweep(const ir::Sweep& sweep) {
    writer_.comment(fmt::format("Sweep {} of {}.", &sweep - schedule_.sweeps.data() + 1,
                                schedule_.sweeps.size()));
    for (const Value value : sweep.before) {
      write_uniform(value);
    }
    if (sweep.reductions.empty() && sweep.effects.empty()) {
      return;
    }
    std::vector<std::unique_ptr<Reduction>> reductions;
    for (const Value value : sweep.reductions) {
      reductions.push_back(start_reduction(writer_, schedule_, program_[value].kind));
    }
    for_each_stretch([&](std::span<Chunk> stretch) {
      issue_loads(sweep, stretch);
      issue_lookups(sweep, stretch);
      if (program_.has_pairs()) {
        evaluate_side_by_side(sweep, stretch);
      }
      for (Chunk& chunk : stretch) {
        write_chunk(sweep, chunk);
      }
      for (size_t index = 0; index < reductions.size(); ++index) {
        reductions[index]->add_stretch(contributions(sweep.reductions[index], stretch));
      }
    });
    if (!reductions.empty()) {
      const auto results =
          finish_reductions(reductions, schedule_, kernel_.position, kernel_.shared);
      for (size_t index = 0; index < results.size(); ++index) {
        reduced_[sweep.reductions[index]] = results[index];
        uniforms_[sweep.reductions[index]] = results[index][0];
      }
    }
  }

  std::vector<Chunk> make_chunks(int64_t begin, int64_t end) const {
    std::vector<Chunk> chunks;
    for (int64_t number = begin; number < end; ++number) {
      const Place place = place_of_chunk(kernel_, number);
      chunks.push_back(
          {.number = number, .place = place, .is_wanted = both(place.is_in_row, is_active_)});
    }
    return chunks;
  }

  // Whole stretches run in a loop, if the schedule has one, and what is left is unrolled.
  void for_each_stretch(const StretchBody& body) {
    const int64_t span = schedule_.row_threads * schedule_.chunk_columns;
    const int64_t looped_chunks =
        schedule_.is_unrolled
            ? 0
            : program_.width / span / schedule_.stretch_chunks * schedule_.stretch_chunks;
    if (looped_chunks > 0) {
      writer_.loop("start", writer_.index(0), writer_.index(looped_chunks * span),
                   writer_.index(schedule_.stretch_chunks * span), [&](const Term& start) {
                     std::vector<Chunk> stretch = make_chunks(0, schedule_.stretch_chunks);
                     for (Chunk& chunk : stretch) {
                       chunk.place.column = writer_.let("column", start + chunk.place.column);
                     }
                     body(stretch);
                   });
    }
    for (int64_t begin = looped_chunks; begin < schedule_.thread_chunks;
         begin += schedule_.stretch_chunks) {
      const int64_t end = std::min(begin + schedule_.stretch_chunks, schedule_.thread_chunks);
      if (resident_chunks_.empty()) {
        std::vector<Chunk> stretch = make_chunks(begin, end);
        body(stretch);
      } else {
        body({resident_chunks_.begin() + begin, resident_chunks_.begin() + end});
      }
    }
  }

  // For the operand of a load or a store.
  Access access_of(const ir::Node& node) const {
    const OperandType& type = program_.operands[node.operand];
    return {.count = schedule_.chunk_columns * parts_of(node.dtype),
            .bytes = kernel_.is_aligned ? access_bytes(type, schedule_.chunk_columns)
                                        : type.alignment()};
  }

  // An output may be an input too, so no compiler could move these above an earlier chunk's stores.
  void issue_loads(const ir::Sweep& sweep, std::span<Chunk> stretch) {
    for (const Value value : sweep.body) {
      const ir::Node& node = program_[value];
      for (Chunk& chunk : stretch) {
        if (node.kind == Kind::load && !chunk.loaded.contains(node.operand)) {
          const Term pointer =
              addresses_.start(node.operand).pointer + (chunk.place.column * parts_of(node.dtype));
          chunk.loaded[node.operand] =
              writer_.let(program_.operand_name(node.operand) + "_bits",
                          writer_.load(pointer, access_of(node), chunk.is_wanted));
        }
      }
    }
  }

  void issue_lookups(const ir::Sweep& sweep, std::span<Chunk> stretch) {
    for (const Value value : sweep.body) {
      const ir::Node& node = program_[value];
      for (Chunk& chunk : stretch) {
        if (node.kind == Kind::lookup && !chunk.entries.contains(value)) {
          chunk.entries[value] =
              writer_.let(program_.operand_name(node.operand) + "_bits",
                          load_entries(kernel_, node, addresses_.start(node.operand, node.plane),
                                       chunk.place.column, chunk.is_wanted));
        }
      }
    }
  }

  // A turn needs its argument in other chunks too.
  void evaluate_side_by_side(const ir::Sweep& sweep, std::span<Chunk> stretch) {
    for (const Value value : sweep.body) {
      for (Chunk& chunk : stretch) {
        evaluate_once(value, chunk);
      }
    }
  }

  void evaluate_once(Value value, Chunk& chunk) {
    if (!chunk.values.contains(value)) {
      const Term term = name(value, evaluate(value, chunk));
      chunk.values[value] = term;
    }
  }

  void write_chunk(const ir::Sweep& sweep, Chunk& chunk) {
    for (const Value value : sweep.restored) {
      if (stages_.contains(value)) {
        const Term packed = writer_.load(stages_[value] + chunk.place.column, stage_access(value),
                                         chunk.place.is_in_row);
        chunk.values[value] = name(value, writer_.widen(packed));
      }
    }
    for (const Value value : sweep.body) {
      evaluate_once(value, chunk);
    }
    for (const Value value : sweep.saved) {
      if (stages_.contains(value)) {
        writer_.when(chunk.place.is_in_row, [&] {
          writer_.store(stages_[value] + chunk.place.column, stage_access(value),
                        chunk.values[value]);
        });
      }
    }
    if (!sweep.effects.empty()) {
      writer_.when(chunk.is_wanted, [&] {
        for (const Value value : sweep.effects) {
          write_effect(value, chunk);
        }
      });
    }
  }

  Access stage_access(Value value) const {
    return {.count = schedule_.chunk_columns,
            .bytes = std::min(schedule_.chunk_columns * size_of(stages_.at(value).dtype),
                              kWidestAccess)};
  }

  Term name(Value value, const Term& term) const {
    return writer_.let(fmt::format("v{}", value), term);
  }

  std::vector<Term> args_of(const ir::Node& node, const Chunk* chunk) const {
    std::vector<Term> args;
    for (const Value arg : node.args) {
      args.push_back(chunk == nullptr || uniforms_.contains(arg) ? uniforms_.at(arg)
                                                                 : chunk->values.at(arg));
    }
    return args;
  }

  // A group's value is one real in each of the group's threads.
  Term evaluate(Value value, const Chunk& chunk) const {
    const ir::Node& node = program_[value];
    const std::vector<Term> args = args_of(node, &chunk);
    switch (node.kind) {
      case Kind::load: {
        const Term reals = writer_.widen(chunk.loaded.at(node.operand));
        return is_complex(node.dtype) ? writer_.part(reals, node.part) : reals;
      }
      case Kind::lookup:
        return spread_entries(kernel_, chunk.entries.at(value));
      case Kind::column_number:
        return column_numbers(node.columns, chunk);
      case Kind::turn:
        return turn(kernel_, node.pairing, chunk.number, [&](int64_t number) {
          return resident_chunks_.at(number).values.at(node.args[0]);
        });
      case Kind::max_abs:
        return fold_group(Fold::max, writer_.arithmetic(Kind::abs, args), node);
      case Kind::sum:
        return fold_group(Fold::sum, args[0], node);
      case Kind::keep_first:
        return writer_.keep_first(args[0], writer_.index(node.columns) - chunk.place.column,
                                  args.size() > 1 ? args[1] : writer_.real(0));
      default:
        return compute(node, args);
    }
  }

  Term fold_group(Fold fold, const Term& reals, const ir::Node& node) const {
    return writer_.fold_lanes(fold, writer_.fold(fold, reals), group_threads(node));
  }

  // No period ends inside a chunk.
  Term column_numbers(int64_t period, const Chunk& chunk) const {
    std::vector<Term> steps;
    for (int64_t position = 0; position < schedule_.chunk_columns; ++position) {
      steps.push_back(writer_.real(static_cast<double>(position)));
    }
    return writer_.gather(steps) + writer_.to_real(chunk.place.column % period);
  }

  Term compute(const ir::Node& node, const std::vector<Term>& args) const {
    if (node.kind == Kind::div && args[0].type == Type::reals && args[1].type == Type::real) {
      return divide_by_shared(args[0], args[1]);
    }
    // Rounding each quotient correctly would make a gated norm wait for arithmetic, not memory.
    if (node.kind == Kind::quick_div && args[1].type == Type::reals &&
        program_.arithmetic == DType::f32) {
      return writer_.quick_divide(args[0], args[1]);
    }
    return writer_.compute(node, args);
  }

  int64_t group_threads(const ir::Node& node) const { return node.group / schedule_.chunk_columns; }

  void write_effect(Value value, const Chunk& chunk) {
    const ir::Node& node = program_[value];
    const std::vector<Term> args = args_of(node, &chunk);
    if (node.kind == Kind::column_sum) {
      column_sums_->add(value, chunk.number, chunk.place.column, args[0]);
      return;
    }
    const Term exists = addresses_.start(node.operand).exists;
    if (node.shape == ir::Shape::group) {
      writer_.when(both(kernel_.position.lane % group_threads(node) < 1, exists), [&] {
        writer_.store_one(addresses_.target(node, chunk.place.column), args[0]);
      });
      return;
    }
    writer_.when(exists, [&] {
      const Term reals = args.size() == 2 ? writer_.interleave(args[0], args[1]) : args[0];
      writer_.store(addresses_.target(node, chunk.place.column), access_of(node), reals);
    });
  }

  std::vector<Contribution> contributions(Value reduction, std::span<const Chunk> stretch) const {
    std::vector<Contribution> all;
    for (const Chunk& chunk : stretch) {
      all.push_back(
          {.args = args_of(program_[reduction], &chunk), .is_in_row = chunk.place.is_in_row});
    }
    return all;
  }

  void write_uniform(Value value) {
    const ir::Node& node = program_[value];
    if (node.kind == Kind::store) {
      const Address start = addresses_.start(node.operand);
      writer_.when(both(both(kernel_.position.lane < 1, is_active_), start.exists),
                   [&] { writer_.store_one(start.pointer, uniforms_[node.args[0]]); });
    } else {
      const Term term = evaluate_uniform(node);
      uniforms_[value] = node.kind == Kind::constant ? term : name(value, term);
    }
  }

  Term evaluate_uniform(const ir::Node& node) {
    switch (node.kind) {
      case Kind::constant:
        return writer_.real(node.constant);
      case Kind::epsilon:
        return writer_.epsilon(node.part);
      case Kind::load:
        return writer_.load_one(addresses_.start(node.operand).pointer, is_active_);
      case Kind::mean_high:
        return reduced_.at(node.args[0])[0];
      case Kind::mean_low:
        return reduced_.at(node.args[0])[1];
      case Kind::variance:
        return reduced_.at(node.args[0])[2];
      default:
        return writer_.compute(node, args_of(node, nullptr));
    }
  }

  KernelState& kernel_;
  Writer& writer_;
  const Schedule& schedule_;
  const ir::Program& program_;
  Term is_active_;
  ColumnSums* column_sums_;
  RowAddresses addresses_;
  std::map<Value, Term> stages_;
  std::map<Value, Term> uniforms_;
  std::map<Value, std::vector<Term>> reduced_;
  // The row stays in registers simply because these outlive the sweeps.
  std::vector<Chunk> resident_chunks_;
};

}  // namespace

Place place_of_chunk(const KernelState& kernel, int64_t chunk) {
  const Schedule& schedule = kernel.schedule;
  const int64_t span = schedule.row_threads * schedule.chunk_columns;
  const int64_t width = kernel.writer.program().width;
  const Term column = (kernel.position.lane * schedule.chunk_columns) + (chunk * span);
  if ((chunk + 1) * span <= width) {
    return {.column = column, .is_in_row = kernel.writer.always()};
  }
  return {.column = column, .is_in_row = kernel.writer.let("is_in_row", column < width)};
}

void write_row(KernelState& kernel, const Term& row, const Term& is_active,
               ColumnSums* column_sums) {
  RowWriter(kernel, row, is_active, column_sums).write();
}

void prefetch_row(const KernelState& kernel, const Term& row) {
  RowAddresses addresses(row);
  const std::vector<OperandType>& operands = kernel.writer.program().operands;
  for (size_t operand = 0; !operands[operand].is_output; ++operand) {
    if (operands[operand].layout != Layout::element) {
      continue;
    }
    const Term pointer = addresses.start(operand).pointer;
    for (int64_t chunk = 0; chunk < kernel.schedule.thread_chunks; ++chunk) {
      const Place place = place_of_chunk(kernel, chunk);
      kernel.writer.when(place.is_in_row, [&] { kernel.writer.prefetch(pointer + place.column); });
    }
  }
}

}  // namespace nj::cuda
