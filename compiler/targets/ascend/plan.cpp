#include "compiler/targets/ascend/plan.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "compiler/ir/sweeps.h"
#include "runtime/core/error.h"

namespace nj::ascend {
namespace {

using ir::Kind;
using ir::Node;
using ir::Shape;
using ir::Value;

std::string literal(double value) {
  return fmt::format("{:#}f", static_cast<float>(value));
}

bool has_columns(Shape shape) {
  return shape == Shape::column || shape == Shape::element;
}

// How many of a value there are.
struct Count {
  Shape shape;
  int64_t group = 0;
};

constexpr Count kElements{.shape = Shape::element};

Count count_of(const Node& node) {
  return {.shape = node.shape, .group = node.group};
}

// The variable of generated code that holds their extent.
std::string extent_of(Count count) {
  if (has_columns(count.shape)) {
    return "part";
  }
  return count.shape == Shape::group ? fmt::format("groups{}", count.group) : "rows";
}

// The last arguments of a primitive that works on groups.
std::string groups_of(const Node& node) {
  return fmt::format("{}, {}.width", node.group, extent_of(count_of(node)));
}

std::string_view functor_of(Kind kind) {
  static const std::map<Kind, std::string_view> kFunctors{
      {Kind::add, "Plus"},   {Kind::sum, "Plus"},      {Kind::sub, "Minus"},
      {Kind::mul, "Times"},  {Kind::div, "Over"},      {Kind::quick_div, "Over"},
      {Kind::max, "Larger"}, {Kind::max_abs, "Larger"}};
  return kFunctors.at(kind);
}

class Planner {
 public:
  Planner(const ir::Program& program, const Chip& chip, Residence residence)
      : program_(program), chip_(chip), residence_(residence), held_(program.size()) {
    if (residence != Residence::streamed) {
      kept_ = ir::crossing_values(program);
    }
  }

  Plan plan() && {
    if (residence_ != Residence::streamed) {
      plan_weights();
    }
    for (const ir::Sweep& sweep : ir::plan_sweeps(program_, kept_)) {
      plan_sweep(sweep);
    }
    std::erase_if(plan_.sections, [](const Section& section) { return section.calls.empty(); });
    return std::move(plan_);
  }

 private:
  void plan_weights() {
    plan_.sections.push_back({Section::Kind::weights});
    for (Value value = 0; value < program_.size(); ++value) {
      if (program_[value].shape == Shape::column) {
        evaluate(value);
      }
    }
  }

  void plan_sweep(const ir::Sweep& sweep) {
    plan_.sections.push_back({Section::Kind::values});
    for (const auto& [value, pending] : std::exchange(unfinished_, {})) {
      held_[value] =
          emit(Storage::values, {.callee = generic("finish_chunks", program_[value].kind),
                                 .inputs = {pending},
                                 .rest = "kChunks"});
    }
    for (const Value value : sweep.before) {
      evaluate(value);
    }

    plan_.sections.push_back({Section::Kind::sweep});
    std::vector<Value> work = sweep.body;
    if (residence_ != Residence::streamed) {
      std::erase_if(work, [&](Value value) { return program_[value].shape == Shape::column; });
    }
    for (const Value store : sweep.effects) {
      work.insert(earliest_place(work, store), store);
    }
    for (const Value value : work) {
      evaluate(value);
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

  void evaluate(Value value) {
    const Node& node = program_[value];
    if (node.kind == Kind::store) {
      store(node);
    } else if (!is_immediate(value)) {
      held_[value] = compute(node);
      if (lasts_for_the_row(value)) {
        plan_.temporaries[held_[value]] = Storage::line;
      }
    }
  }

  bool lasts_for_the_row(Value value) const {
    if (program_[value].shape != Shape::column) {
      return residence_ == Residence::staged && std::ranges::count(kept_, value) > 0;
    }
    return residence_ != Residence::streamed &&
           std::ranges::any_of(program_.nodes, [&](const Node& user) {
             return user.shape != Shape::column && std::ranges::count(user.args, value) > 0;
           });
  }

  Temporary compute(const Node& node) {
    const Count count = count_of(node);
    const auto arg = [&](size_t index) { return operand(node.args[index], count); };
    switch (node.kind) {
      case Kind::load:
        return load(node);
      case Kind::add:
      case Kind::sub:
      case Kind::mul:
      case Kind::div:
      case Kind::quick_div:
      case Kind::max:
        return binary(node);
      case Kind::mul_add: {
        const Temporary product = combine(Kind::mul, count, {arg(0), arg(1)});
        return combine(Kind::add, count, {product, arg(2)});
      }
      case Kind::abs:
        return unary("magnitude", count, arg(0));
      case Kind::exp:
        return unary("exponential", count, arg(0));
      case Kind::sqrt:
        return square_root(count, arg(0));
      case Kind::round:
        return emit(storage_of(count),
                    {.callee = fmt::format("round_to<{}>", type_name(node.dtype)),
                     .inputs = {arg(0)},
                     .work = temporary(storage_of(count)),
                     .rest = extent_of(count)});
      case Kind::max_abs:
        return emit(Storage::values,
                    {.callee = "max_groups",
                     .inputs = {unary("magnitude", kElements, held_[node.args[0]])},
                     .work = temporary(Storage::blocks),
                     .rest = groups_of(node)});
      case Kind::keep_first:
        return keep_first(arg(0), node.columns);
      default:
        fail(NORMJIT_UNSUPPORTED, "the Ascend target has no {}", ir::name_of(node.kind));
    }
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
        return unary(form->second, count, operand(a, count), immediate(b));
      }
    }
    return combine(node.kind, count, {operand(a, count), operand(b, count)});
  }

  Temporary keep_first(Temporary a, int64_t columns) {
    const Temporary kept = emit(Storage::tile, {.callee = "fill", .rest = "0.0f, part"});
    const std::string_view column = residence_ == Residence::whole ? "0" : "column";
    plan_.sections.back().calls.push_back({.callee = "add_first",
                                           .inputs = {kept, a},
                                           .rest = fmt::format("{}, {}, part", columns, column)});
    return kept;
  }

  // Sqrt is unspecified at zero, which eps = 0 allows. So a zero gets the root of 1, times 0.
  Temporary square_root(Count count, Temporary a) {
    Temporary nonzero = unary("scale", count, a, literal(0x1p100));
    nonzero = unary("scale", count, nonzero, literal(0x1p100));
    nonzero = unary("at_most", count, nonzero, literal(1));
    const Temporary positive =
        combine(Kind::sub, count, {a, unary("add_scalar", count, nonzero, literal(-1))});
    return combine(Kind::mul, count, {unary("square_root", count, positive), nonzero});
  }

  // Neither chip casts float to int8. Adding 1.5 * 2^23 rounds to an integer instead.
  Temporary to_int8_range(Temporary a) {
    constexpr double kShift = 0x1.8p23;
    a = unary("at_least", kElements, a, literal(-128));
    a = unary("at_most", kElements, a, literal(127));
    a = unary("add_scalar", kElements, a, literal(kShift));
    return unary("add_scalar", kElements, a, literal(-kShift));
  }

  void reduce(Value value) {
    const Node& node = program_[value];
    Call call{.callee = "sum_rows", .inputs = {held_[node.args[0]]}, .rest = "part"};
    if (node.kind == Kind::max_abs) {
      call.callee = "max_rows";
      call.inputs = {unary("magnitude", kElements, call.inputs[0])};
    } else if (node.args.size() == 2) {
      call.inputs = {combine(Kind::mul, kElements, {call.inputs[0], held_[node.args[1]]})};
    }
    call.work = temporary(node.kind == Kind::max_abs ? Storage::blocks : Storage::partials);
    held_[value] = emit(Storage::values, std::move(call));
    if (residence_ != Residence::whole) {
      unfinished_[value] = emit(Storage::pending, {.callee = generic("add_chunk", node.kind),
                                                   .inputs = {held_[value]},
                                                   .rest = "column / kChunk"});
    }
  }

  Temporary load(const Node& node) {
    if (has_columns(node.shape)) {
      return emit(Storage::tile, {.callee = "load", .rest = place_of(node) + ", inputs, part"});
    }
    return emit(Storage::values, {.callee = "load_values",
                                  .work = temporary(Storage::values),
                                  .rest = place_of(node) + ", batch.rows"});
  }

  void store(const Node& node) {
    Call call{.callee = "store",
              .inputs = {operand(node.args[0], count_of(node))},
              .rest = fmt::format("{}, {}, {}", place_of(node),
                                  has_columns(node.shape) ? "outputs" : "value_outputs",
                                  extent_of(count_of(node)))};
    if (node.dtype == DType::i8) {
      call.callee = "store_int8";
      call.inputs = {to_int8_range(call.inputs[0])};
      call.work = temporary(Storage::tile);
    } else if (!has_columns(node.shape) && !chip_.has_padded_copy) {
      call.callee = fmt::format("{}_writer.write", program_.operand_name(node.operand));
      call.work = temporary(Storage::values);
      call.rest = fmt::format("{}, {}.width", place_of(node), extent_of(count_of(node)));
    }
    plan_.sections.back().calls.push_back(std::move(call));
  }

  std::string place_of(const Node& node) const {
    std::string column = "0";
    if (residence_ != Residence::whole && node.shape != Shape::row) {
      column = node.shape == Shape::group ? fmt::format("column / {}", node.group) : "column";
    }
    return fmt::format("{}.at(batch, {})", program_.operand_name(node.operand), column);
  }

  // A value in a form that an operation of this count can take.
  Temporary operand(Value value, Count count) {
    if (is_immediate(value)) {
      return emit(storage_of(count),
                  {.callee = "fill", .rest = immediate(value) + ", " + extent_of(count)});
    }
    if (has_columns(count.shape) && ir::is_uniform(program_[value])) {
      return spread(value);
    }
    if (has_columns(count.shape) && program_[value].shape == Shape::group) {
      return emit(Storage::tile, {.callee = "spread_groups",
                                  .inputs = {held_[value]},
                                  .work = temporary(Storage::blocks),
                                  .rest = groups_of(program_[value])});
    }
    return held_[value];
  }

  // A row value is spread once, ahead of the first sweep that uses it.
  Temporary spread(Value value) {
    if (!spread_.contains(value)) {
      spread_[value] = temporary(Storage::blocks);
      Section& before_sweep = plan_.sections[plan_.sections.size() - 2];
      before_sweep.calls.push_back({.callee = "spread",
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

  Temporary unary(std::string_view callee, Count count, Temporary a,
                  const std::string& scalar = "") {
    return emit(storage_of(count),
                {.callee = std::string(callee),
                 .inputs = {a},
                 .rest = (scalar.empty() ? "" : scalar + ", ") + extent_of(count)});
  }

  Temporary combine(Kind kind, Count count, std::vector<Temporary> inputs) {
    return emit(storage_of(count), {.callee = generic("combine", kind),
                                    .inputs = std::move(inputs),
                                    .rest = extent_of(count)});
  }

  static std::string generic(std::string_view callee, Kind kind) {
    return fmt::format("{}<{}>", callee, functor_of(kind));
  }

  static Storage storage_of(Count count) {
    return has_columns(count.shape) ? Storage::tile : Storage::values;
  }

  Temporary temporary(Storage storage) {
    plan_.temporaries.push_back(storage);
    return plan_.temporaries.size() - 1;
  }

  Temporary emit(Storage storage, Call call) {
    const Temporary result = temporary(storage);
    call.result = result;
    plan_.sections.back().calls.push_back(std::move(call));
    return result;
  }

  const ir::Program& program_;
  const Chip& chip_;
  Residence residence_;
  std::vector<Value> kept_;
  std::vector<Temporary> held_;  // Where each value is, once it has been evaluated.
  std::map<Value, Temporary> spread_;
  std::map<Value, Temporary> unfinished_;  // The last sweep's reductions over chunks.
  Plan plan_;
};

}  // namespace

Plan make_plan(const ir::Program& program, const Chip& chip, Residence residence) {
  return Planner(program, chip, residence).plan();
}

std::string eps_name(int index) {
  return fmt::format("eps{}", index);
}

std::string_view type_name(DType dtype) {
  static const std::map<DType, std::string_view> kNames{{DType::f16, "half"},
                                                        {DType::bf16, "bfloat16_t"},
                                                        {DType::f32, "float"},
                                                        {DType::i8, "int8_t"}};
  return kNames.at(dtype);
}

}  // namespace nj::ascend
