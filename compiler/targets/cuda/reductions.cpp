#include "compiler/targets/cuda/reductions.h"

#include <algorithm>
#include <bit>

#include "runtime/core/numeric.h"

namespace nj::cuda {
namespace {

using ir::Kind;
using Stretch = std::vector<Contribution>;

// Folds one real for each chunk, leaving out the chunks that are past the end of the row.
Term fold_stretch(const Stretch& stretch, Kind kind,
                  const std::function<Term(const std::vector<Term>&)>& of_chunk) {
  Term result;
  for (const Contribution& chunk : stretch) {
    Writer& writer = *chunk.is_in_row.writer;
    const Term term = masked(chunk.is_in_row, of_chunk(chunk.args));
    result = writer.let("so_far",
                        &chunk == stretch.data() ? term : writer.arithmetic(kind, {result, term}));
  }
  return result;
}

class Sum final : public Reduction {
 public:
  Sum(Writer& writer, int64_t lanes, bool has_one_stretch)
      : writer_(writer), lanes_(lanes), total_(writer, "total", has_one_stretch) {}

  void add_stretch(const Stretch& stretch) override {
    total_.add(fold_stretch(stretch, Kind::add, [&](const std::vector<Term>& args) {
      return args.size() == 2 ? writer_.dot(args[0], args[1]) : writer_.fold(Fold::sum, args[0]);
    }));
  }

  std::vector<Term> of_warp() override { return merge({total_.value()}, lanes_); }

  std::vector<Term> merge(const std::vector<Term>& partial, int64_t lanes) override {
    return {writer_.let("total", writer_.fold_lanes(Fold::sum, partial[0], lanes))};
  }

 private:
  Writer& writer_;
  int64_t lanes_;
  RunningSum total_;
};

class Largest final : public Reduction {
 public:
  Largest(Writer& writer, int64_t lanes)
      : writer_(writer), lanes_(lanes), largest_(writer.variable("largest", writer.real(0))) {}

  void add_stretch(const Stretch& stretch) override {
    const Term largest = fold_stretch(stretch, Kind::max, [&](const std::vector<Term>& args) {
      return writer_.fold(Fold::max, writer_.arithmetic(Kind::abs, args));
    });
    writer_.assign(largest_, writer_.arithmetic(Kind::max, {writer_.read(largest_), largest}));
  }

  std::vector<Term> of_warp() override { return merge({writer_.read(largest_)}, lanes_); }

  std::vector<Term> merge(const std::vector<Term>& partial, int64_t lanes) override {
    return {writer_.let("largest", writer_.fold_lanes(Fold::max, partial[0], lanes))};
  }

 private:
  Writer& writer_;
  int64_t lanes_;
  Term largest_;
};

// Sums of (x - pivot) and of its square, about a pivot that is close to the mean of all that they
// cover, so that nothing cancels. A warp finds its pivot by shuffles alone. Moving the sums to a
// better pivot takes no second look at the data, which is why one barrier is enough.
//
// Each pivot is found as an offset from a base that lies among the data. A plain sum could
// overflow, and its roundings would outweigh the spread of a nearly constant row.
class Moments final : public Reduction {
 public:
  Moments(Writer& writer, int64_t chunk_columns, int64_t lanes, bool has_one_stretch)
      : writer_(writer),
        chunk_columns_(chunk_columns),
        lanes_(lanes),
        has_one_stretch_(has_one_stretch),
        deviations_(writer, "deviations", has_one_stretch),
        squares_(writer, "squares", has_one_stretch) {
    if (!has_one_stretch) {
      pivot_ = writer.variable("pivot", writer.real(0));
      count_ = writer.variable("count", writer.real(0));
      warp_count_ = writer.variable("warp_count", writer.real(0));
    }
  }

  void add_stretch(const Stretch& stretch) override {
    const Term base = base_of(stretch[0]);
    const Term total = fold_stretch(stretch, Kind::add, [&](const std::vector<Term>& args) {
      return writer_.fold(Fold::sum, args[0] - base);
    });
    const auto [count, warp_count] = count_elements(stretch);
    if (has_one_stretch_) {
      warp_count_ = warp_count;
      pivot_ = writer_.let("pivot", base + rough_quotient(sum_lanes(total, lanes_), warp_count));
      add_about(pivot_, stretch, {});
      return;
    }
    writer_.assign(warp_count_, writer_.read(warp_count_) + warp_count);
    const Term old_pivot = writer_.let("old_pivot", writer_.read(pivot_));
    const Term excess = total + (writer_.read(count_) * (old_pivot - base)) + deviations_.value();
    const Term pivot = writer_.let(
        "pivot", base + rough_quotient(sum_lanes(excess, lanes_), writer_.read(warp_count_)));
    add_about(pivot, stretch,
              changes(writer_.read(count_), deviations_.value(), old_pivot - pivot));
    writer_.assign(pivot_, pivot);
    writer_.assign(count_, writer_.read(count_) + count);
  }

  std::vector<Term> of_warp() override {
    return {has_one_stretch_ ? warp_count_ : writer_.read(warp_count_),
            has_one_stretch_ ? pivot_ : writer_.read(pivot_),
            writer_.let("deviations", sum_lanes(deviations_.value(), lanes_)),
            writer_.let("squares", sum_lanes(squares_.value(), lanes_))};
  }

  std::vector<Term> merge(const std::vector<Term>& partial, int64_t lanes) override {
    const Term& count = partial[kCount];
    const Term base = writer_.let("base", writer_.first_lane(partial[kPivot], lanes));
    const Term excess = (count * (partial[kPivot] - base)) + partial[kDeviations];
    const Term pivot =
        writer_.let("pivot", base + (sum_lanes(excess, lanes) * writer_.real(1 / width())));
    const Changes moved = changes(count, partial[kDeviations], partial[kPivot] - pivot);
    return {writer_.real(width()), pivot,
            writer_.let("deviations", sum_lanes(partial[kDeviations] + moved.deviations, lanes)),
            writer_.let("squares", sum_lanes(partial[kSquares] + moved.squares, lanes))};
  }

  // The true division makes the mean of equal values exact.
  std::vector<Term> results(const std::vector<Term>& whole) override {
    const Term low = writer_.let("mean_low", whole[kDeviations] / writer_.real(width()));
    const Term squares = whole[kSquares] - (whole[kDeviations] * low);
    const Term variance = writer_.arithmetic(Kind::max, {squares, writer_.real(0)});
    return {whole[kPivot], low, writer_.let("variance", variance * writer_.real(1 / width()))};
  }

 private:
  // The fields of a partial result.
  static constexpr size_t kCount = 0;
  static constexpr size_t kPivot = 1;
  static constexpr size_t kDeviations = 2;
  static constexpr size_t kSquares = 3;

  struct Changes {
    Term deviations;
    Term squares;
  };

  double width() const { return static_cast<double>(writer_.program().width); }

  Term sum_lanes(const Term& value, int64_t lanes) const {
    return writer_.fold_lanes(Fold::sum, value, lanes);
  }

  // The warp's first element of a chunk. A warp that is past the end of the row stays where it was.
  Term base_of(const Contribution& chunk) const {
    Term own = writer_.element(chunk.args[0], 0);
    if (chunk.is_in_row.known != 1) {
      own = writer_.select(chunk.is_in_row, own,
                           has_one_stretch_ ? writer_.real(0) : writer_.read(pivot_));
    }
    return writer_.let("base", writer_.first_lane(own, lanes_));
  }

  // The reciprocal is usually a constant. A warp that is past the end of the row has no elements.
  Term rough_quotient(const Term& total, const Term& count) const {
    const Term one = writer_.real(1);
    return total * (one / writer_.arithmetic(Kind::max, {count, one}));
  }

  // The stretch's elements in this thread, and in the warp. Only a row's last chunk can be partial.
  std::pair<Term, Term> count_elements(const Stretch& stretch) const {
    const auto elements = [&](int64_t chunks) {
      return writer_.real(static_cast<double>(chunks * chunk_columns_));
    };
    const Term& is_whole = stretch.back().is_in_row;
    if (is_whole.known == 1) {
      return {elements(std::ssize(stretch)), elements(std::ssize(stretch) * lanes_)};
    }
    const Term count = writer_.let("count", writer_.select(is_whole, elements(std::ssize(stretch)),
                                                           elements(std::ssize(stretch) - 1)));
    return {count, writer_.let("warp_count", sum_lanes(count, lanes_))};
  }

  // What the two sums of `count` elements gain when their pivot goes down by `shift`.
  Changes changes(const Term& count, const Term& deviations, const Term& shift) const {
    const Term moved = writer_.let("shift", shift);
    const Term gain = writer_.let("gain", count * moved);
    return {.deviations = gain,
            .squares = writer_.let("square_gain", moved * (deviations + deviations + gain))};
  }

  void add_about(const Term& pivot, Stretch stretch, const std::optional<Changes>& moved) {
    for (Contribution& chunk : stretch) {
      chunk.args = {writer_.let("centered", chunk.args[0] - pivot)};
    }
    const Term deviations = fold_stretch(stretch, Kind::add, [&](const std::vector<Term>& args) {
      return writer_.fold(Fold::sum, args[0]);
    });
    deviations_.add(moved ? deviations + moved->deviations : deviations);
    const Term squares = fold_stretch(stretch, Kind::add, [&](const std::vector<Term>& args) {
      return writer_.dot(args[0], args[0]);
    });
    squares_.add(moved ? squares + moved->squares : squares);
  }

  Writer& writer_;
  int64_t chunk_columns_;
  int64_t lanes_;
  bool has_one_stretch_;
  RunningSum deviations_;
  RunningSum squares_;
  // Variables, unless there is one stretch.
  Term pivot_;
  Term count_;
  Term warp_count_;
};

// Each warp leaves its partial results in shared memory. After the barrier, lane w takes warp w's.
void exchange(std::vector<std::vector<Term>>& partials, const Schedule& schedule,
              const Position& position, SharedMemory& shared, int64_t lanes) {
  Writer& writer = *position.lane.writer;
  const int64_t warps = schedule.row_threads / kWarpThreads;
  std::vector<Term*> fields;
  for (std::vector<Term>& partial : partials) {
    for (Term& field : partial) {
      fields.push_back(&field);
    }
  }
  const int64_t per_row = std::ssize(fields) * warps;
  const int64_t per_turn = per_row * schedule.block_rows;
  const Term all =
      shared.allocate(writer, "exchange", per_turn * (schedule.is_persistent() ? 2 : 1),
                      writer.program().arithmetic);
  const Term slots =
      writer.let("slots", all + ((position.turn * per_turn) + (position.block_row * per_row)));
  writer.when(position.lane % kWarpThreads < 1, [&] {
    for (int64_t field = 0; field < std::ssize(fields); ++field) {
      writer.store_one(slots + (position.lane / kWarpThreads) + (field * warps), *fields[field]);
    }
  });
  writer.statement(Statement::barrier);
  const Term warp = writer.let("warp", position.lane % lanes);
  const Term exists = lanes == warps ? writer.always() : warp < warps;
  for (int64_t field = 0; field < std::ssize(fields); ++field) {
    *fields[field] = writer.let("of_warp", writer.load_one(slots + warp + (field * warps), exists));
  }
}

}  // namespace

CompensatedSum CompensatedSum::plus(const Term& term) const {
  Writer& writer = *term.writer;
  const Term corrected = writer.let("corrected", term - error);
  const Term next = writer.let("next", total + corrected);
  // An infinite total stays infinite.
  return {.total = next,
          .error = writer.let("lost", writer.unless_nan(next - total - corrected, writer.real(0)))};
}

RunningSum::RunningSum(Writer& writer, std::string_view name, bool has_one_term)
    : writer_(writer), name_(name), has_one_term_(has_one_term) {
  if (!has_one_term) {
    state_ = {.total = writer.variable(name, writer.real(0)),
              .error = writer.variable(name_ + "_error", writer.real(0))};
  }
}

void RunningSum::add(const Term& term) {
  if (has_one_term_) {
    state_.total = writer_.let(name_, term);
    return;
  }
  const CompensatedSum before{.total = value(), .error = writer_.read(state_.error)};
  const CompensatedSum after = before.plus(term);
  writer_.assign(state_.total, after.total);
  writer_.assign(state_.error, after.error);
}

Term RunningSum::value() const {
  return has_one_term_ ? state_.total : writer_.read(state_.total);
}

std::unique_ptr<Reduction> start_reduction(Writer& writer, const Schedule& schedule, Kind kind) {
  const int64_t lanes = std::min(schedule.row_threads, kWarpThreads);
  const bool has_one_stretch = schedule.stretch_chunks == schedule.thread_chunks;
  if (kind == Kind::moments) {
    return std::make_unique<Moments>(writer, schedule.chunk_columns, lanes, has_one_stretch);
  }
  if (kind == Kind::max_abs) {
    return std::make_unique<Largest>(writer, lanes);
  }
  return std::make_unique<Sum>(writer, lanes, has_one_stretch);
}

std::vector<std::vector<Term>> finish_reductions(
    const std::vector<std::unique_ptr<Reduction>>& reductions, const Schedule& schedule,
    const Position& position, SharedMemory& shared) {
  std::vector<std::vector<Term>> values;
  values.reserve(reductions.size());
  for (const auto& reduction : reductions) {
    values.push_back(reduction->of_warp());
  }
  const auto warps = static_cast<uint64_t>(ceil_div(schedule.row_threads, kWarpThreads));
  const auto lanes = static_cast<int64_t>(std::bit_ceil(warps));
  if (warps > 1) {
    exchange(values, schedule, position, shared, lanes);
  }
  for (size_t index = 0; index < reductions.size(); ++index) {
    Reduction& reduction = *reductions[index];
    values[index] =
        reduction.results(warps > 1 ? reduction.merge(values[index], lanes) : values[index]);
  }
  return values;
}

}  // namespace nj::cuda
