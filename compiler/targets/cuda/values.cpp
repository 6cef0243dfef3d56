#include "compiler/targets/cuda/values.h"

#include <fmt/core.h>

#include "compiler/targets/cuda/groups.h"
#include "compiler/targets/cuda/pairs.h"

namespace nj::cuda {

using ir::Kind;
using ir::Value;

RowValues::RowValues(KernelState& kernel)
    : kernel_(kernel), writer_(kernel.writer), program_(writer_.program()) {}

void RowValues::set_uniform(Value value, const Term& real) {
  uniforms_[value] = name(value, real);
}

void RowValues::set_reduced(Value value, const std::vector<Term>& results) {
  reduced_[value] = results;
  uniforms_[value] = results[0];
}

void RowValues::evaluate_uniform(Value value) {
  const ir::Node& node = program_[value];
  std::vector<Term> args;
  for (const Value arg : node.args) {
    args.push_back(uniforms_.at(arg));
  }
  switch (node.kind) {
    case Kind::constant:
      uniforms_[value] = writer_.real(node.constant);
      return;
    case Kind::epsilon:
      set_uniform(value, writer_.epsilon(node.part));
      return;
    case Kind::mean_high:
    case Kind::mean_low:
    case Kind::variance: {
      const size_t result = static_cast<size_t>(node.kind) - static_cast<size_t>(Kind::mean_high);
      set_uniform(value, reduced_.at(node.args[0]).at(result));
      return;
    }
    default:
      set_uniform(value, writer_.compute(node, args));
  }
}

void RowValues::evaluate_for_groups(Value value) {
  for (const std::span<Chunk> bundle : bundles_of(kernel_, program_[value], stretch_)) {
    if (!bundle.front().dealt.contains(value)) {
      evaluate_for_bundle(value, bundle);
    }
  }
}

const Term& RowValues::of(Value value, Chunk& chunk) {
  if (uniforms_.contains(value)) {
    return uniforms_.at(value);
  }
  if (!chunk.values.contains(value)) {
    evaluate(value, chunk);
  }
  return chunk.values.at(value);
}

void RowValues::set_packed(Value value, Chunk& chunk, const Term& packed) const {
  chunk.packed[value] = writer_.let(fmt::format("v{}_bits", value), packed);
  chunk.values[value] = name(value, writer_.widen(chunk.packed[value]));
}

std::vector<Term> RowValues::args_of(const ir::Node& node, Chunk& chunk) {
  std::vector<Term> args;
  for (const Value arg : node.args) {
    const bool stays_dealt = node.shape == ir::Shape::group && chunk.dealt.contains(arg);
    args.push_back(stays_dealt ? chunk.dealt.at(arg).value : of(arg, chunk));
  }
  return args;
}

Term RowValues::name(Value value, const Term& term) const {
  return writer_.let(fmt::format("v{}", value), term);
}

void RowValues::evaluate_for_bundle(Value value, std::span<Chunk> bundle) {
  const ir::Node& node = program_[value];
  Term result;
  if (node.kind == Kind::max_abs || node.kind == Kind::sum) {
    const Fold fold = node.kind == Kind::sum ? Fold::sum : Fold::max;
    std::vector<Term> reals;
    for (Chunk& chunk : bundle) {
      const std::vector<Term> args = args_of(node, chunk);
      const Term terms = fold == Fold::sum ? args[0] : writer_.arithmetic(Kind::abs, args);
      reals.push_back(writer_.let("of_chunk", writer_.fold(fold, terms)));
    }
    result = fold_bundle(kernel_, node, fold, std::move(reals));
  } else {
    result = writer_.compute(node, args_of(node, bundle.front()));
  }
  result = name(value, result);
  for (int64_t lane = 0; lane < std::ssize(bundle); ++lane) {
    bundle[lane].dealt[value] = {.value = result, .lane = lane, .lanes = std::ssize(bundle)};
  }
}

void RowValues::evaluate(Value value, Chunk& chunk) {
  const ir::Node& node = program_[value];
  if (node.shape == ir::Shape::group) {
    chunk.values[value] = spread_over_group(chunk.dealt.at(value));
  } else if (node.kind == Kind::load && !is_complex(node.dtype)) {
    set_packed(value, chunk, chunk.loaded.at(node.operand));
  } else if (node.kind == Kind::lookup &&
             chunk.entries.at(value).count == kernel_.schedule.chunk_columns) {
    set_packed(value, chunk, chunk.entries.at(value));
  } else if (node.kind == Kind::round) {
    const Term& exact = of(node.args[0], chunk);
    const std::optional<Term> pairs = round_in_pairs(writer_, node, chunk);
    set_packed(value, chunk, pairs ? *pairs : writer_.narrow(exact, node.dtype));
  } else {
    const Term term = name(value, compute(value, chunk));
    chunk.values[value] = term;
  }
}

Term RowValues::compute(Value value, Chunk& chunk) {
  const ir::Node& node = program_[value];
  const auto is_one_real = [&](size_t arg) {
    return program_[node.args[arg]].shape < ir::Shape::column;
  };
  if (node.kind == Kind::div && is_one_real(1)) {
    return divide(value, chunk);
  }
  const std::vector<Term> args = args_of(node, chunk);
  switch (node.kind) {
    case Kind::load:
      return writer_.part(writer_.widen(chunk.loaded.at(node.operand)), node.part);
    case Kind::lookup:
      return spread_entries(kernel_, chunk.entries.at(value));
    case Kind::column_number:
      return column_numbers(node.columns, chunk);
    case Kind::turn:
      return turn(kernel_, node.pairing, chunk.number,
                  [&](int64_t number) { return of(node.args[0], stretch_[number]); });
    case Kind::keep_first:
      return writer_.keep_first(args[0], writer_.index(node.columns) - chunk.place.column,
                                args.size() > 1 ? args[1] : writer_.real(0));
    case Kind::exp:
      return program_.arithmetic == DType::f32 ? quick_exp(args[0]) : writer_.compute(node, args);
    case Kind::if_negative:
      return compares_magnitude(program_, node)
                 ? choose_if_less(args_of(program_[node.args[0]], chunk), args[1], args[2])
                 : writer_.compute(node, args);
    case Kind::quick_div:
      // Rounding each quotient correctly would make a gated norm wait for arithmetic, not memory.
      if (!is_one_real(1) && program_.arithmetic == DType::f32) {
        return writer_.quick_divide(args[0], args[1]);
      }
      [[fallthrough]];
    default:
      return writer_.compute(node, args);
  }
}

// No period ends inside a chunk. Where it divides the span, all of a thread's chunks are alike.
Term RowValues::column_numbers(int64_t period, const Chunk& chunk) const {
  std::vector<Term> steps;
  for (int64_t position = 0; position < kernel_.schedule.chunk_columns; ++position) {
    steps.push_back(writer_.real(static_cast<double>(position)));
  }
  const Term& column =
      kernel_.schedule.span() % period == 0 ? kernel_.position.own_column : chunk.place.column;
  return writer_.gather(steps) + writer_.to_real(column % period);
}

Term RowValues::divide(Value value, Chunk& chunk) {
  const Value by = program_[value].args[1];
  const Term dividends = of(program_[value].args[0], chunk);
  const bool overflows = can_overflow(program_, value);
  if (uniforms_.contains(by)) {
    return divide_by_shared(dividends, prepare_divisor(uniforms_.at(by)), overflows);
  }
  const Dealt& dealt = chunk.dealt.at(by);
  if (dealt.lane == 0) {
    divisors_[by] = prepare_divisor(dealt.value);
  }
  const auto spread = [&](const Term& real) {
    return spread_over_group({.value = real, .lane = dealt.lane, .lanes = dealt.lanes});
  };
  const Divisor& divisor = divisors_.at(by);
  return divide_by_shared(
      dividends, {.value = spread(divisor.value), .reciprocal = spread(divisor.reciprocal)},
      overflows);
}

}  // namespace nj::cuda
