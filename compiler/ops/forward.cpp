#include "compiler/ops/forward.h"

#include "compiler/ops/activations.h"
#include "compiler/ops/quantize.h"
#include "compiler/ops/rope.h"

namespace nj::ops {

using ir::Value;

Value Forward::before(size_t position) {
  return position == 0 ? load(chain_.from) : after(position - 1);
}

Value Forward::after(size_t position) {
  if (!results_.contains(position)) {
    const Value v = std::visit([&](const auto& step) { return this->apply(step, position); },
                               chain_.steps[position]);
    results_[position] = v;
  }
  return results_[position];
}

// ---- norm ----

bool Forward::reads_statistics(const step::Norm& norm) const {
  return norm.stats != Stats::none && chain_.reads("rstd");
}

// What goes under the root, before eps is added.
Value Forward::second_moment(const step::Norm& norm, size_t position) {
  const int64_t columns = chain_.columns_of(norm);
  if (norm.norm == Norm::layer) {
    return b_.moments(before(position), columns).variance;
  }
  const Value counted = b_.keep_first(before(position), columns);
  const Value squares = b_.sum_of_products(counted, counted);
  return norm.norm == Norm::rms ? b_.average(squares, columns) : squares;
}

Value Forward::rstd(const step::Norm& norm, size_t position) {
  if (reads_statistics(norm)) {
    return load("rstd");
  }
  const Value moment = second_moment(norm, position);
  const Value root = b_.sqrt(b_.add(moment, b_.epsilon(chain_.eps_index(position))));
  return b_.div(b_.constant(1), root);
}

Value Forward::apply(const step::Norm& norm, size_t position) {
  const Value v = before(position);
  const Value scale = rstd(norm, position);
  if (norm.norm != Norm::layer) {
    return b_.mul(v, scale);
  }
  if (reads_statistics(norm)) {
    return b_.mul(b_.sub(v, load("mean")), scale);
  }
  const ir::Moments moments = b_.moments(v, chain_.columns_of(norm));
  const Value low_part = b_.negate(b_.mul(moments.mean_low, scale));
  return b_.mul_add(b_.sub(v, moments.mean_high), scale, low_part);
}

void Forward::store_statistics(const step::Norm& norm, size_t position) {
  if (norm.norm == Norm::layer) {
    const ir::Moments moments = b_.moments(before(position), chain_.columns_of(norm));
    b_.store(chain_.index_of("mean"), b_.add(moments.mean_high, moments.mean_low));
  }
  b_.store(chain_.index_of("rstd"),
           norm.stats == Stats::partial ? second_moment(norm, position) : rstd(norm, position));
}

// ---- add and mul ----

Value Forward::shifted(const std::string& name, double offset, OffsetRounding rounding) {
  const Value operand = load(name);
  if (offset == 0) {
    return operand;
  }
  const Value sum = b_.add(operand, b_.constant(offset));
  if (rounding == OffsetRounding::stored) {
    return b_.round(sum, chain_.operand(name).dtype);
  }
  // Where the operand all but cancels the offset, the digits that the constant lost are what is
  // left.
  const double lost = offset - b_.rounded(offset);
  return b_.rounded(lost) == 0 ? sum : b_.add(sum, b_.constant(lost));
}

template <step::Operation kOperation>
Forward::Term Forward::term(const step::Combine<kOperation>& combine) {
  const auto* name = std::get_if<std::string>(&combine.operand);
  const Value argument = name == nullptr ? b_.constant(std::get<double>(combine.operand))
                                         : shifted(*name, combine.offset, combine.offset_rounding);
  return {.value = combine.through ? activate(b_, *combine.through, argument).value : argument,
          .argument = argument};
}

template Forward::Term Forward::term(const step::Add& combine);
template Forward::Term Forward::term(const step::Mul& combine);

Value Forward::apply(const step::Add& add, size_t position) {
  const Value v = before(position);
  const Value addend = term(add).value;
  // A weight and a bias, say, are one operation. A product with a number is rounded by itself.
  const Step* previous = position == 0 ? nullptr : &chain_.steps[position - 1];
  const bool follows_product = previous != nullptr &&
                               std::holds_alternative<step::Mul>(*previous) &&
                               input_of(*previous) != nullptr;
  return follows_product ? b_.add_fused(v, addend) : b_.add(v, addend);
}

Value Forward::apply(const step::Mul& mul, size_t position) {
  const Value v = before(position);
  return b_.mul(v, term(mul).value);
}

// ---- act, round and rope ----

Value Forward::apply(const step::Act& act, size_t position) {
  return activate(b_, act.act, before(position)).value;
}

Value Forward::apply(const step::Round& round, size_t position) {
  const auto* norm = position == 0 ? nullptr : std::get_if<step::Norm>(&chain_.steps[position - 1]);
  // A row's own statistics keep |v| within the root of the width; others need not. The quicker way
  // to round keeps a few digits too many of a subnormal number, which a store would round again.
  const bool is_bounded = norm != nullptr && !reads_statistics(*norm) &&
                          chain_.columns_of(*norm) == chain_.hidden &&
                          input_of(chain_.steps.at(position + 1)) != nullptr;
  const Value v = before(position);
  return is_bounded ? b_.round_bounded(v, round.dtype) : b_.round(v, round.dtype);
}

Value Forward::apply(const step::Rope& rope, size_t position) {
  return rotate(chain_, b_, rope, before(position));
}

// ---- store and quant ----

Value Forward::apply(const step::Store& store, size_t position) {
  return chain_.reads(store.name) ? load(store.name) : before(position);
}

Value Forward::apply(const step::Quant& /*quant*/, size_t position) {
  return before(position);
}

void Forward::store_outputs() {
  for (size_t position = 0; position < chain_.steps.size(); ++position) {
    const Step& step = chain_.steps[position];
    const auto* norm = std::get_if<step::Norm>(&step);
    if (norm != nullptr && (norm->stats == Stats::output || norm->stats == Stats::partial)) {
      store_statistics(*norm, position);
    } else if (const auto* store = std::get_if<step::Store>(&step)) {
      b_.store(chain_.index_of(store->name), before(position));
    } else if (const auto* quant = std::get_if<step::Quant>(&step)) {
      store_quantized(chain_, b_, *quant, before(position));
    }
  }
}

}  // namespace nj::ops
