#include "compiler/targets/ascend/plan.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <set>
#include <utility>

#include "compiler/targets/ascend/pairs.h"
#include "compiler/targets/ascend/resident_sweeps.h"
#include "runtime/core/error.h"

namespace nj::ascend {
namespace {

using ir::Kind;
using ir::Node;
using ir::Shape;
using ir::Value;

// The last arguments of a primitive that works on groups.
std::string groups_of(const Node& node) {
  return fmt::format("{}, {}.width", node.group, extent_of(count_of(node)));
}

class Planner {
 public:
  Planner(const ir::Program& program, const Chip& chip, Memory memory, Residence residence)
      : program_(program),
        chip_(chip),
        residence_(residence),
        transfers_(program, memory, residence, b_),
        held_(program.size()) {}

  Plan plan() && {
    if (keeps_rows(residence_)) {
      plan_columns();
    }
    for (const ir::Sweep& sweep :
         keeps_rows(residence_) ? resident_sweeps(program_) : ir::plan_sweeps(program_, {})) {
      plan_sweep(sweep);
    }
    return std::move(b_).take();
  }

 private:
  // A column's value is computed once a core, or whenever the weights that it is made of change.
  void plan_columns() {
    std::vector<Section::Kind> sections(program_.size());
    for (Value value = 0; value < program_.size(); ++value) {
      const Node& node = program_[value];
      sections[value] = node.kind == Kind::load ? Section::Kind::weights : Section::Kind::setup;
      for (const Value arg : node.args) {
        sections[value] = std::max(sections[value], sections[arg]);
      }
      for (const Value arg : node.args) {
        if (program_[arg].shape == Shape::column &&
            (node.shape != Shape::column || sections[arg] != sections[value])) {
          lines_.insert(arg);
        }
      }
    }
    for (Value value = 0; value < program_.size(); ++value) {
      if (program_[value].shape == Shape::column && !ir::is_effect(program_[value])) {
        b_.enter(sections[value]);
        evaluate(value);
        mark_if_condition(value);
      }
    }
  }

  void mark_if_condition(Value value) {
    if (std::ranges::any_of(program_.all(Kind::if_negative),
                            [&](Value user) { return program_[user].args[0] == value; })) {
      marks_[value] = b_.emit(Storage::line, {.callee = "mark_positive",
                                              .inputs = {held_[value]},
                                              .work = b_.temporary(Storage::line),
                                              .rest = "part"});
    }
  }

  void plan_sweep(const ir::Sweep& sweep) {
    b_.open(Section::Kind::values);
    for (const auto& [value, pending] : std::exchange(unfinished_, {})) {
      held_[value] =
          b_.emit(Storage::values, {.callee = generic("finish_chunks", program_[value].kind),
                                    .inputs = {pending},
                                    .rest = "kChunks"});
    }
    for (const Value value : sweep.before) {
      evaluate(value);
    }

    b_.open(Section::Kind::sweep);
    if (residence_ == Residence::staged) {
      lines_.insert(sweep.saved.begin(), sweep.saved.end());
    }
    std::vector<Value> work = sweep.body;
    for (const Value effect : sweep.effects) {
      work.insert(earliest_place(work, effect), effect);
    }
    for (size_t index = 0; index < work.size(); ++index) {
      if (index + 1 < work.size() && stores_as_rounded(work[index + 1], work[index])) {
        round_and_store(work[++index]);
      } else {
        evaluate(work[index]);
      }
    }
    for (const Value value : sweep.reductions) {
      reduce(value);
    }
  }

  // A store frees its value's buffer, so it goes early. It still follows every load of an input
  // that its output may replace.
  std::vector<Value>::iterator earliest_place(std::vector<Value>& work, Value store) const {
    const auto comes_first = [&](Value value) {
      const Node& node = program_[value];
      return value == program_[store].args[0] ||
             (node.kind == Kind::load && node.shape == Shape::element);
    };
    return std::find_if(work.rbegin(), work.rend(), comes_first).base();
  }

  bool stores_as_rounded(Value store, Value round) const {
    const Node& node = program_[store];
    return node.kind == Kind::store && node.shape == Shape::element && node.args[0] == round &&
           program_[round].kind == Kind::round && program_[round].dtype == node.dtype;
  }

  void round_and_store(Value store) {
    const Node& node = program_[store];
    const Value round = node.args[0];
    const Temporary a = held_[program_[round].args[0]];
    const auto uses = [&](const Node& user) { return std::ranges::count(user.args, round) > 0; };
    if (std::ranges::count_if(program_.nodes, uses) == 1) {
      transfers_.store(node, a);
    } else {
      hold(round, transfers_.round_and_store(node, a));
    }
  }

  void evaluate(Value value) {
    const Node& node = program_[value];
    if (node.kind == Kind::store) {
      transfers_.store(node, operand(node.args[0], count_of(node)));
    } else if (node.kind == Kind::column_sum) {
      transfers_.sum_columns(node, held_[node.args[0]]);
    } else if (!is_immediate(value)) {
      hold(value, compute(node));
    }
  }

  void hold(Value value, Temporary temporary) {
    held_[value] = temporary;
    if (lines_.contains(value)) {
      b_.keep_as_line(temporary);
    }
  }

  Temporary compute(const Node& node) {
    const Count count = count_of(node);
    const auto arg = [&](size_t index) { return operand(node.args[index], count); };
    switch (node.kind) {
      case Kind::load:
        return transfers_.load(node);
      case Kind::add:
      case Kind::sub:
      case Kind::mul:
      case Kind::div:
      case Kind::max:
        return binary(node);
      case Kind::quick_div:
        return chip_.saturates ? divide_unless_saturated(node) : binary(node);
      case Kind::mul_add: {
        const Temporary product = b_.combine(Kind::mul, count, {arg(0), arg(1)});
        return b_.combine(Kind::add, count, {product, arg(2)});
      }
      case Kind::abs:
        return b_.unary("magnitude", count, arg(0));
      case Kind::exp:
        return b_.unary("exponential", count, arg(0));
      case Kind::sqrt:
        return square_root(count, arg(0));
      case Kind::round:
        return b_.emit(storage_of(count),
                       {.callee = fmt::format("round_to<{}>", type_name(node.dtype)),
                        .inputs = {arg(0)},
                        .work = b_.temporary(storage_of(count)),
                        .rest = extent_of(count)});
      case Kind::max_abs:
        return b_.emit(Storage::values,
                       {.callee = "max_groups",
                        .inputs = {b_.unary("magnitude", kElements, held_[node.args[0]])},
                        .work = b_.temporary(Storage::blocks),
                        .rest = groups_of(node)});
      case Kind::keep_first:
        return keep_first(node);
      case Kind::lookup:
        return look_up(b_, transfers_, node);
      case Kind::turn:
        return turn(b_, node, arg(0));
      case Kind::column_number:
        return number_columns(node);
      case Kind::if_negative:
        return choose(node);
      default:
        refuse(node);
    }
  }

  [[noreturn]] static void refuse(const Node& node) {
    fail(NORMJIT_UNSUPPORTED, "the Ascend target has no such {}", ir::name_of(node.kind));
  }

  Temporary binary(const Node& node) {
    static const std::map<Kind, std::string_view> kWithScalar{
        {Kind::add, "add_scalar"}, {Kind::mul, "scale"}, {Kind::max, "at_least"}};
    const Count count = count_of(node);
    Value a = node.args[0];
    Value b = node.args[1];
    if (const auto form = kWithScalar.find(node.kind); form != kWithScalar.end()) {
      if (is_immediate(a)) {
        std::swap(a, b);  // All three commute.
      }
      if (is_immediate(b)) {
        return b_.unary(form->second, count, operand(a, count), immediate(b));
      }
    }
    return b_.combine(node.kind, count, {operand(a, count), operand(b, count)});
  }

  // These divisors are exponentials, which may overflow. The quotient must then be zero, however
  // large the dividend is.
  Temporary divide_unless_saturated(const Node& node) {
    const Count count = count_of(node);
    const Temporary quotient = binary(node);
    Temporary room = b_.unary("scale", count, operand(node.args[1], count), literal(-1));
    room = b_.unary("add_scalar", count, room, literal(std::numeric_limits<float>::max()));
    return b_.combine(Kind::mul, count, {quotient, b_.unary("at_most", count, room, literal(1))});
  }

  Temporary keep_first(const Node& node) {
    const Temporary a = operand(node.args[0], kElements);
    const Temporary kept =
        node.args.size() == 1
            ? b_.emit(Storage::tile, {.callee = "fill", .rest = "0.0f, part"})
            : b_.emit(Storage::tile, {.callee = "copy_masked",
                                      .inputs = {operand(node.args[1], kElements)},
                                      .rest = "part"});
    b_.add({.callee = "copy_first",
            .inputs = {kept, a},
            .rest = fmt::format("{}, {}, part", node.columns, first_column(residence_))});
    return kept;
  }

  Temporary number_columns(const Node& node) {
    if (!program_.has_pairs()) {
      refuse(node);
    }
    return b_.emit(Storage::tile,
                   {.callee = "list_numbers", .rest = fmt::format("{}, kWidth", node.columns)});
  }

  // Only the columns of a rotation choose.
  Temporary choose(const Node& node) {
    const auto has_row = [&](Value arg) { return has_columns(program_[arg].shape); };
    if (!program_.has_pairs() || !marks_.contains(node.args[0]) ||
        !std::ranges::all_of(node.args, has_row)) {
      refuse(node);
    }
    return b_.emit(Storage::tile,
                   {.callee = "choose",
                    .inputs = {marks_[node.args[0]], held_[node.args[2]], held_[node.args[1]]},
                    .rest = "part"});
  }

  // Where Sqrt is unspecified at zero, which eps = 0 allows, a zero gets the root of 1, times 0.
  Temporary square_root(Count count, Temporary a) {
    if (chip_.has_root_of_zero) {
      return b_.unary("square_root", count, a);
    }
    Temporary nonzero = b_.unary("scale", count, a, literal(0x1p100));
    nonzero = b_.unary("scale", count, nonzero, literal(0x1p100));
    nonzero = b_.unary("at_most", count, nonzero, literal(1));
    const Temporary positive =
        b_.combine(Kind::sub, count, {a, b_.unary("add_scalar", count, nonzero, literal(-1))});
    return b_.combine(Kind::mul, count, {b_.unary("square_root", count, positive), nonzero});
  }

  void reduce(Value value) {
    const Node& node = program_[value];
    Call call{.callee = "sum_rows", .inputs = {held_[node.args[0]]}, .rest = "part"};
    if (node.kind == Kind::max_abs) {
      call.callee = "max_rows";
      call.inputs = {b_.unary("magnitude", kElements, call.inputs[0])};
    } else if (node.args.size() == 2) {
      call.inputs = {b_.combine(Kind::mul, kElements, {call.inputs[0], held_[node.args[1]]})};
    }
    call.work = b_.temporary(node.kind == Kind::max_abs ? Storage::blocks : Storage::partials);
    held_[value] = b_.emit(Storage::values, std::move(call));
    if (residence_ != Residence::whole) {
      unfinished_[value] = b_.emit(Storage::pending, {.callee = generic("add_chunk", node.kind),
                                                      .inputs = {held_[value]},
                                                      .rest = "column / kChunk"});
    }
  }

  // A value in a form that an operation of this count can take.
  Temporary operand(Value value, Count count) {
    if (is_immediate(value) && has_columns(count.shape)) {
      return b_.emit(Storage::tile, {.callee = "fill", .rest = immediate(value) + ", part"});
    }
    if (is_immediate(value)) {
      return b_.once(Storage::values,
                     {.callee = "fill", .rest = immediate(value) + ", {1, kValues}"});
    }
    if (has_columns(count.shape) && ir::is_uniform(program_[value])) {
      return spread(value);
    }
    if (has_columns(count.shape) && program_[value].shape == Shape::group) {
      return b_.emit(Storage::tile, {.callee = "spread_groups",
                                     .inputs = {held_[value]},
                                     .work = b_.temporary(Storage::blocks),
                                     .rest = groups_of(program_[value])});
    }
    return held_[value];
  }

  // A row value is spread once, ahead of the first sweep that uses it.
  Temporary spread(Value value) {
    if (!spread_.contains(value)) {
      if (!b_.is_in_sweep()) {
        refuse(program_[value]);
      }
      spread_[value] = b_.temporary(Storage::blocks);
      b_.add_to(Section::Kind::values, {.callee = "spread",
                                        .result = spread_[value],
                                        .inputs = {held_[value]},
                                        .rest = "batch.rows"});
    }
    return spread_[value];
  }

  bool is_immediate(Value value) const {
    return program_[value].kind == Kind::constant || program_[value].kind == Kind::epsilon;
  }

  std::string immediate(Value value) const {
    const Node& node = program_[value];
    if (!std::isfinite(node.constant)) {
      fail(NORMJIT_UNSUPPORTED, "a constant of the op is too large for Ascend's f32 arithmetic");
    }
    return node.kind == Kind::epsilon ? eps_name(node.part) : literal(node.constant);
  }

  const ir::Program& program_;
  const Chip& chip_;
  Residence residence_;
  PlanBuilder b_;
  Transfers transfers_;
  std::set<Value> lines_;        // The values that are kept for a whole row.
  std::vector<Temporary> held_;  // Where each value is, once it has been evaluated.
  std::map<Value, Temporary> spread_;
  std::map<Value, Temporary> unfinished_;  // The last sweep's reductions over chunks.
  std::map<Value, Temporary> marks_;       // The signs of each condition.
};

}  // namespace

Plan make_plan(const ir::Program& program, const Chip& chip, Memory memory, Residence residence) {
  return Planner(program, chip, memory, residence).plan();
}

std::string eps_name(int index) {
  return fmt::format("eps{}", index);
}

std::string_view type_name(DType dtype) {
  static const std::map<DType, std::string_view> kNames{
      {DType::f16, "half"},  {DType::bf16, "bfloat16_t"}, {DType::f32, "float"},
      {DType::i8, "int8_t"}, {DType::i32, "int32_t"},     {DType::i64, "int64_t"}};
  return kNames.at(dtype);
}

}  // namespace nj::ascend
