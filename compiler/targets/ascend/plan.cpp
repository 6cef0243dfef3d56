#include "compiler/targets/ascend/plan.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <set>
#include <utility>

#include "compiler/targets/ascend/resident_sweeps.h"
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

std::string pairing_of(const Node& node) {
  return fmt::format("{{{}, {}}}", node.pairing.width, node.pairing.distance);
}

// Whether a pair's two columns lie alike in their data blocks.
bool has_aligned_halves(const Node& node) {
  return node.pairing.distance % kDataBlockFloats == 0;
}

// The first sections of every plan.
constexpr size_t kSetup = 0;
constexpr size_t kClear = 1;
constexpr size_t kWeights = 2;

class Planner {
 public:
  Planner(const ir::Program& program, const Chip& chip, Memory memory, Residence residence)
      : program_(program),
        chip_(chip),
        memory_(memory),
        residence_(residence),
        held_(program.size()) {}

  Plan plan() && {
    plan_.sections = {{Section::Kind::setup}, {Section::Kind::clear}, {Section::Kind::weights}};
    if (keeps_rows(residence_)) {
      plan_columns();
    }
    for (const ir::Sweep& sweep :
         keeps_rows(residence_) ? resident_sweeps(program_) : ir::plan_sweeps(program_, {})) {
      plan_sweep(sweep);
    }
    plan_.sections.push_back(std::move(save_));
    std::erase_if(plan_.sections, [](const Section& section) { return section.calls.empty(); });
    return std::move(plan_);
  }

 private:
  // A column's value is computed once a core, or whenever the weights that it is made of change.
  void plan_columns() {
    std::vector<size_t> sections(program_.size(), kSetup);
    for (Value value = 0; value < program_.size(); ++value) {
      const Node& node = program_[value];
      sections[value] = node.kind == Kind::load ? kWeights : kSetup;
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
        section_ = sections[value];
        evaluate(value);
        mark_if_condition(value);
      }
    }
  }

  void mark_if_condition(Value value) {
    if (std::ranges::any_of(program_.all(Kind::if_negative),
                            [&](Value user) { return program_[user].args[0] == value; })) {
      marks_[value] = emit(Storage::line, {.callee = "mark_positive",
                                           .inputs = {held_[value]},
                                           .work = temporary(Storage::line),
                                           .rest = "part"});
    }
  }

  void open_section(Section::Kind kind) {
    section_ = plan_.sections.size();
    plan_.sections.push_back({kind});
  }

  void plan_sweep(const ir::Sweep& sweep) {
    open_section(Section::Kind::values);
    for (const auto& [value, pending] : std::exchange(unfinished_, {})) {
      held_[value] =
          emit(Storage::values, {.callee = generic("finish_chunks", program_[value].kind),
                                 .inputs = {pending},
                                 .rest = "kChunks"});
    }
    for (const Value value : sweep.before) {
      evaluate(value);
    }

    open_section(Section::Kind::sweep);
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
    Call call = transfer("store", node, "part");
    call.inputs = {held_[program_[round].args[0]]};
    const auto uses = [&](const Node& user) { return std::ranges::count(user.args, round) > 0; };
    if (std::ranges::count_if(program_.nodes, uses) == 1) {
      add(std::move(call));
    } else {
      call.callee = "round_and_store";
      hold(round, emit(Storage::tile, std::move(call)));
    }
  }

  void evaluate(Value value) {
    const Node& node = program_[value];
    if (node.kind == Kind::store) {
      store(node);
    } else if (node.kind == Kind::column_sum) {
      sum_columns(node);
    } else if (!is_immediate(value)) {
      hold(value, compute(node));
    }
  }

  void hold(Value value, Temporary temporary) {
    held_[value] = temporary;
    if (lines_.contains(value)) {
      plan_.temporaries[temporary] = Storage::line;
    }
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
      case Kind::max:
        return binary(node);
      case Kind::quick_div:
        return chip_.saturates ? divide_unless_saturated(node) : binary(node);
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
        return keep_first(node);
      case Kind::lookup:
        return look_up(node);
      case Kind::turn:
        return turn(node);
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
        return unary(form->second, count, operand(a, count), immediate(b));
      }
    }
    return combine(node.kind, count, {operand(a, count), operand(b, count)});
  }

  // These divisors are exponentials, which may overflow. The quotient must then be zero, however
  // large the dividend is.
  Temporary divide_unless_saturated(const Node& node) {
    const Count count = count_of(node);
    const Temporary quotient = binary(node);
    Temporary room = unary("scale", count, operand(node.args[1], count), literal(-1));
    room = unary("add_scalar", count, room, literal(std::numeric_limits<float>::max()));
    return combine(Kind::mul, count, {quotient, unary("at_most", count, room, literal(1))});
  }

  Temporary keep_first(const Node& node) {
    const Temporary a = operand(node.args[0], kElements);
    const Temporary kept = node.args.size() == 1
                               ? emit(Storage::tile, {.callee = "fill", .rest = "0.0f, part"})
                               : emit(Storage::tile, {.callee = "copy_masked",
                                                      .inputs = {operand(node.args[1], kElements)},
                                                      .rest = "part"});
    add({.callee = "copy_first",
         .inputs = {kept, a},
         .rest = fmt::format("{}, {}, part", node.columns, first_column())});
    return kept;
  }

  Temporary look_up(const Node& node) {
    Call call = transfer("look_up", node, pairing_of(node) + ", batch.rows");
    call.work = temporary(Storage::tile);
    if (!has_aligned_halves(node)) {
      call.inputs = {listed("list_pairs", node)};
    }
    return emit(Storage::tile, std::move(call));
  }

  Temporary turn(const Node& node) {
    Call call{.callee = "turn",
              .inputs = {held_[node.args[0]], listed("list_signs", node)},
              .rest = pairing_of(node) + ", batch.rows",
              .in_place = false};
    if (!has_aligned_halves(node)) {
      call.inputs.push_back(listed("list_partners", node));
    }
    return emit(Storage::tile, std::move(call));
  }

  // A line that describes the node's pairs.
  Temporary listed(const std::string& callee, const Node& node) {
    return once(Storage::line, {.callee = callee, .rest = pairing_of(node)});
  }

  Temporary number_columns(const Node& node) {
    if (!program_.has_pairs()) {
      refuse(node);
    }
    return emit(Storage::tile,
                {.callee = "list_numbers", .rest = fmt::format("{}, kWidth", node.columns)});
  }

  // Only the columns of a rotation choose.
  Temporary choose(const Node& node) {
    const auto has_row = [&](Value arg) { return has_columns(program_[arg].shape); };
    if (!program_.has_pairs() || !marks_.contains(node.args[0]) ||
        !std::ranges::all_of(node.args, has_row)) {
      refuse(node);
    }
    return emit(Storage::tile,
                {.callee = "choose",
                 .inputs = {marks_[node.args[0]], held_[node.args[2]], held_[node.args[1]]},
                 .rest = "part"});
  }

  // Where Sqrt is unspecified at zero, which eps = 0 allows, a zero gets the root of 1, times 0.
  Temporary square_root(Count count, Temporary a) {
    if (chip_.has_root_of_zero) {
      return unary("square_root", count, a);
    }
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
      return emit(Storage::tile, transfer("load", node, "part"));
    }
    return emit(Storage::values, {.callee = "load_values",
                                  .work = temporary(Storage::values),
                                  .rest = place_of(node) + ", batch.rows"});
  }

  void store(const Node& node) {
    const Temporary a = operand(node.args[0], count_of(node));
    if (!has_columns(node.shape)) {
      const std::string sink =
          memory_ == Memory::global ? program_.operand_name(node.operand) + "_sink, " : "";
      add({.callee = "store_values",
           .inputs = {a},
           .work = temporary(Storage::values),
           .rest = fmt::format("{}, {}{}.width", place_of(node), sink, extent_of(count_of(node)))});
      return;
    }
    Call call = transfer("store", node, "part");
    call.inputs = {a};
    if (node.dtype == DType::i8) {
      call.callee = "store_int8";
      call.inputs = {to_int8_range(a)};
      call.work = temporary(Storage::tile);
    }
    add(std::move(call));
  }

  void sum_columns(const Node& node) {
    const auto save = [&](Temporary sum, std::string_view column, std::string_view extent) {
      return Call{.callee = "save_sum",
                  .inputs = {sum},
                  .rest = fmt::format("{}_sum, run, {}, inputs, outputs, kPiece, {}",
                                      program_.operand_name(node.operand), column, extent)};
    };
    const Temporary a = held_[node.args[0]];
    if (residence_ == Residence::spilled) {
      add(save(unary("copy_masked", kElements, a), "column", "part"));
      return;
    }
    const Temporary sum = temporary(Storage::line);
    plan_.sections[kClear].calls.push_back(
        {.callee = "fill", .result = sum, .rest = "0.0f, {1, kWidth}"});
    add({.callee = "add_rows", .inputs = {sum, a}, .rest = "part"});
    save_.calls.push_back(save(sum, "0", "{1, kWidth}"));
  }

  // A call that moves the columns of the node's operand. `rest` follows its place and its queue.
  Call transfer(const std::string& callee, const Node& node, const std::string& rest) const {
    if (memory_ == Memory::local) {
      return {.callee = callee, .rest = place_of(node) + ", " + rest};
    }
    const bool is_store = node.kind == Kind::store;
    return {
        .callee = callee,
        .rest = fmt::format("{}, {}, {}", place_of(node), is_store ? "outputs" : "inputs", rest),
        .transfer = is_store ? Transfer::out : Transfer::in,
        .only_copies = node.dtype == DType::f32 && node.kind != Kind::lookup};
  }

  std::string first_column() const { return residence_ == Residence::whole ? "0" : "column"; }

  std::string place_of(const Node& node) const {
    std::string column = node.shape == Shape::row ? "0" : first_column();
    if (node.kind == Kind::lookup) {
      column = std::to_string(node.part * node.pairing.width / 2);
    } else if (node.shape == Shape::group && residence_ != Residence::whole) {
      column = fmt::format("column / {}", node.group);
    }
    const std::string name = program_.operand_name(node.operand);
    std::string place = fmt::format("{}.at(batch, {})", name, column);
    const OperandType& type = program_.operands[node.operand];
    if (type.addressing != Addressing::indexed) {
      return place;
    }
    const std::string index = program_.operand_name(type.index);
    const std::string plane =
        node.plane == 0 ? "0" : fmt::format("{} * {}_axis.stride", node.plane, index);
    return fmt::format("indexed({}, {}.at(batch, {}), {}_axis)", place, index, plane, name);
  }

  // A value in a form that an operation of this count can take.
  Temporary operand(Value value, Count count) {
    if (is_immediate(value) && has_columns(count.shape)) {
      return emit(Storage::tile, {.callee = "fill", .rest = immediate(value) + ", part"});
    }
    if (is_immediate(value)) {
      return once(Storage::values, {.callee = "fill", .rest = immediate(value) + ", {1, kValues}"});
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
      if (section_ <= kWeights) {
        refuse(program_[value]);
      }
      Section& before_sweep = plan_.sections[section_ - 1];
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
    add(std::move(call));
    return result;
  }

  void add(Call call) { plan_.sections[section_].calls.push_back(std::move(call)); }

  // The result of a call without inputs, which the core makes as it starts.
  Temporary once(Storage storage, Call call) {
    std::vector<Call>& calls = plan_.sections[kSetup].calls;
    const auto same = std::ranges::find_if(calls, [&](const Call& other) {
      return other.callee == call.callee && other.rest == call.rest;
    });
    if (same != calls.end()) {
      return same->result.value_or(0);
    }
    const Temporary result = temporary(storage);
    call.result = result;
    calls.push_back(std::move(call));
    return result;
  }

  const ir::Program& program_;
  const Chip& chip_;
  Memory memory_;
  Residence residence_;
  std::set<Value> lines_;        // The values that are kept for a whole row.
  std::vector<Temporary> held_;  // Where each value is, once it has been evaluated.
  std::map<Value, Temporary> spread_;
  std::map<Value, Temporary> unfinished_;  // The last sweep's reductions over chunks.
  std::map<Value, Temporary> marks_;       // The signs of each condition.
  Plan plan_;
  size_t section_ = kSetup;  // The one that takes the next call.
  Section save_{Section::Kind::save};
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
