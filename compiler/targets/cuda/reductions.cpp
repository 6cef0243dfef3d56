#include "compiler/targets/cuda/reductions.h"

#include <algorithm>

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

  std::vector<Term> of_warp() override { return merge({total_.value()}, lanes_, false); }

  std::vector<Term> merge(const std::vector<Term>& partial, int64_t lanes,
                          bool /*is_whole*/) override {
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

  std::vector<Term> of_warp() override { return merge({writer_.read(largest_)}, lanes_, false); }

  std::vector<Term> merge(const std::vector<Term>& partial, int64_t lanes,
                          bool /*is_whole*/) override {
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
  Moments(Writer& writer, int64_t lanes, bool has_one_stretch)
      : writer_(writer),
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
    if (has_one_stretch_) {
      const Stretch sample = lanes_ == kWarpThreads ? sample_of(stretch) : stretch;
      const Term total = sum_lanes(total_about(base, sample), lanes_);
      pivot_ = writer_.let("pivot", base + rough_quotient(total, count_elements(sample).second));
      warp_count_ = count_elements(stretch).second;
      add_about(pivot_, stretch, {});
      return;
    }
    const Term total = total_about(base, stretch);
    const auto [count, warp_count] = count_elements(stretch);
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

  std::vector<Term> merge(const std::vector<Term>& partial, int64_t lanes, bool is_whole) override {
    const Term& count = partial[kCount];
    const Term all = is_whole ? constant_count(writer_.program().width)
                              : writer_.let("count", sum_lanes(count, lanes));
    const Term base = writer_.let("base", writer_.from_lane(partial[kPivot], 0, lanes));
    const Term excess = (count * (partial[kPivot] - base)) + partial[kDeviations];
    const Term pivot = writer_.let("pivot", base + rough_quotient(sum_lanes(excess, lanes), all));
    const Changes moved = changes(count, partial[kDeviations], partial[kPivot] - pivot);
    return {all, pivot,
            writer_.let("deviations", sum_lanes(partial[kDeviations] + moved.deviations, lanes)),
            writer_.let("squares", sum_lanes(partial[kSquares] + moved.squares, lanes))};
  }

  std::vector<Term> results(const std::vector<Term>& whole) override {
    const Term low = writer_.let("mean_low", whole[kDeviations] * writer_.real(1 / width()));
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
    return writer_.let("base", writer_.from_lane(own, 0, lanes_));
  }

  Term constant_count(int64_t count) const {
    Term term = writer_.real(static_cast<double>(count));
    term.known = count;
    return term;
  }

  // A warp that is past the end of the row has no elements.
  Term rough_quotient(const Term& total, const Term& count) const {
    if (count.known) {
      return total * writer_.real(1 / static_cast<double>(*count.known));
    }
    const Term divisor = writer_.arithmetic(Kind::max, {count, writer_.real(1)});
    return writer_.program().arithmetic == DType::f64
               ? total / divisor
               : writer_.element(writer_.quick_divide(total, writer_.spread(divisor, 1)), 0);
  }

  // The mean of any eighth is within three standard deviations of that of all, which will do.
  Stretch sample_of(const Stretch& stretch) const {
    constexpr int64_t kShare = 8;
    const int64_t columns = stretch[0].args[0].count;
    const int64_t wanted = ceil_div(std::ssize(stretch) * columns, kShare);
    Stretch sample(stretch.begin(), stretch.begin() + ceil_div(wanted, columns));
    if (wanted < columns) {
      std::vector<Term> first;
      for (int64_t index = 0; index < wanted; ++index) {
        first.push_back(writer_.element(stretch[0].args[0], index));
      }
      sample[0].args = {writer_.gather(first)};
    }
    return sample;
  }

  Term total_about(const Term& base, const Stretch& stretch) const {
    return fold_stretch(stretch, Kind::add, [&](const std::vector<Term>& args) {
      return writer_.fold(Fold::sum, args[0] - base);
    });
  }

  // The stretch's elements in this thread, and in the warp.
  std::pair<Term, Term> count_elements(const Stretch& stretch) const {
    const int64_t columns = stretch[0].args[0].count;
    const int64_t whole = std::ranges::count_if(
        stretch, [](const Contribution& chunk) { return chunk.is_in_row.known == 1; });
    if (whole == std::ssize(stretch)) {
      return {constant_count(whole * columns), constant_count(whole * columns * lanes_)};
    }
    Term count = writer_.real(static_cast<double>(whole * columns));
    for (const Contribution& chunk : std::span(stretch).subspan(whole)) {
      const Term elements = writer_.real(static_cast<double>(columns));
      count = writer_.let("count", count + masked(chunk.is_in_row, elements));
    }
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
  int64_t lanes_;
  bool has_one_stretch_;
  RunningSum deviations_;
  RunningSum squares_;
  // Variables, unless there is one stretch.
  Term pivot_;
  Term count_;
  Term warp_count_;
};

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
    return std::make_unique<Moments>(writer, lanes, has_one_stretch);
  }
  if (kind == Kind::max_abs) {
    return std::make_unique<Largest>(writer, lanes);
  }
  return std::make_unique<Sum>(writer, lanes, has_one_stretch);
}

}  // namespace nj::cuda
