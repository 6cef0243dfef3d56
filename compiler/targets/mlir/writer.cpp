#include "compiler/targets/mlir/writer.h"

#include <fmt/core.h>

#include <bit>
#include <numeric>
#include <utility>

#include "runtime/core/text.h"

namespace nj::mlir_text {
namespace {

std::vector<int64_t> lane_range(int64_t first, int64_t count) {
  std::vector<int64_t> lanes(static_cast<size_t>(count));
  std::iota(lanes.begin(), lanes.end(), first);
  return lanes;
}

std::string list_of(const std::vector<int64_t>& numbers) {
  std::vector<std::string> items;
  items.reserve(numbers.size());
  for (const int64_t number : numbers) {
    items.push_back(std::to_string(number));
  }
  return join(items);
}

}  // namespace

std::string Type::text() const {
  return lanes == 0 ? element : fmt::format("vector<{}x{}>", lanes, element);
}

int64_t Type::bytes() const {
  return lanes * std::stoi(element.substr(1)) / 8;
}

std::string names_of(const Vals& values) {
  std::vector<std::string> names;
  for (const Val& value : values) {
    names.push_back(value.name);
  }
  return join(names);
}

std::string types_of(const Vals& values) {
  std::vector<std::string> types;
  for (const Val& value : values) {
    types.push_back(value.type.text());
  }
  return join(types);
}

std::string float_literal(double value, std::string_view element) {
  if (element == "f64") {
    return fmt::format("0x{:016X}", std::bit_cast<uint64_t>(value));
  }
  return fmt::format("0x{:08X}", std::bit_cast<uint32_t>(static_cast<float>(value)));
}

std::string Writer::take_text() {
  return std::exchange(text_, {});
}

void Writer::line(std::string_view text) {
  text_.append(2 * depth_, ' ');
  text_ += text;
  text_ += '\n';
}

void Writer::comment(std::string_view text) {
  line(fmt::format("// {}", text));
}

Val Writer::fresh(const Type& type) {
  return {fmt::format("%v{}", next_name_++), type};
}

Val Writer::define(const Type& type, std::string_view operation) {
  Val result = fresh(type);
  line(fmt::format("{} = {}", result.name, operation));
  return result;
}

Val Writer::index(int64_t value) {
  return define({"i64"}, fmt::format("arith.constant {} : i64", value));
}

Val Writer::constant(const Type& type, double value) {
  if (!type.element.starts_with('f')) {
    return define(type, fmt::format("arith.constant dense<{}> : {}", static_cast<int64_t>(value),
                                    type.text()));
  }
  return define(type, fmt::format("arith.constant dense<{}> : {}  // {}",
                                  float_literal(value, type.element), type.text(), value));
}

Val Writer::integers(const std::vector<int64_t>& lanes) {
  const Type type{"i32", std::ssize(lanes)};
  return define(type, fmt::format("arith.constant dense<[{}]> : {}", list_of(lanes), type.text()));
}

Val Writer::apply(std::string_view operation, const Vals& operands) {
  const Type& type = operands.front().type;
  return define(type, fmt::format("{} {} : {}", operation, names_of(operands), type.text()));
}

Val Writer::intrinsic(std::string_view name, const Vals& operands) {
  const Type& type = operands.front().type;
  return define(type, fmt::format("llvm.intr.{}({}) : ({}) -> {}", name, names_of(operands),
                                  types_of(operands), type.text()));
}

Val Writer::cast(std::string_view operation, const Val& value, const Type& type) {
  if (value.type.text() == type.text()) {
    return value;
  }
  return define(
      type, fmt::format("{} {} : {} to {}", operation, value.name, value.type.text(), type.text()));
}

Val Writer::call(std::string_view function, const Vals& arguments, const Type& result) {
  return define(result, fmt::format("llvm.call @{}({}) : ({}) -> {}", function, names_of(arguments),
                                    types_of(arguments), result.text()));
}

Val Writer::compare(std::string_view predicate, const Val& a, const Val& b) {
  return define(a.type.with_element("i1"),
                fmt::format("arith.cmp{} {}, {}, {} : {}", a.type.element.front(), predicate,
                            a.name, b.name, a.type.text()));
}

Val Writer::select(const Val& condition, const Val& a, const Val& b) {
  return define(a.type, fmt::format("arith.select {} : {}", names_of({condition, a, b}),
                                    types_of({condition, a})));
}

Val Writer::shuffle(const Val& a, const Val& b, const std::vector<int64_t>& lanes) {
  return define(a.type.with_lanes(std::ssize(lanes)),
                fmt::format("llvm.shufflevector {}, {} [{}] : {}", a.name, b.name, list_of(lanes),
                            a.type.text()));
}

Val Writer::slice(const Val& value, int64_t first, int64_t count) {
  return count == value.type.lanes ? value : shuffle(value, value, lane_range(first, count));
}

Val Writer::concatenate(const Val& a, const Val& b) {
  return shuffle(a, b, lane_range(0, 2 * a.type.lanes));
}

Val Writer::concatenate(const Vals& all) {
  Vals level = all;
  while (level.size() > 1) {
    Vals next;
    for (size_t index = 0; index < level.size(); index += 2) {
      next.push_back(concatenate(level[index], level[std::min(index + 1, level.size() - 1)]));
    }
    level = next;
  }
  return slice(level.front(), 0, std::ssize(all) * all.front().type.lanes);
}

Val Writer::extract(const Val& value, const Val& lane) {
  return define({value.type.element}, fmt::format("llvm.extractelement {}[{} : i64] : {}",
                                                  value.name, lane.name, value.type.text()));
}

Val Writer::is_under(const std::vector<int64_t>& numbers, const Val& limit) {
  const Val bound = cast("llvm.bitcast", cast("arith.trunci", limit, {"i32"}), {"i32", 1});
  const Val own = integers(numbers);
  return compare("slt", own, splat(bound, own.type.lanes));
}

Val Writer::any_lane(const Val& flags) {
  return define(
      {"i1"}, fmt::format("vector.reduction <or>, {} : {} into i1", flags.name, flags.type.text()));
}

Val Writer::splat(const Val& value, int64_t lanes) {
  if (value.type.lanes != 1 || lanes == 1) {
    return value;
  }
  return shuffle(value, value, std::vector<int64_t>(static_cast<size_t>(lanes), 0));
}

Val Writer::advance(const Val& pointer, const Val& count, int64_t size) {
  return define(
      pointer.type,
      fmt::format("llvm.getelementptr {0}[{1}] : ({2}, {3}) -> {2}, !llvm.array<{4} x i8>",
                  pointer.name, count.name, pointer.type.text(), count.type.text(), size));
}

Val Writer::advance(const Val& pointer, int64_t bytes) {
  return bytes == 0 ? pointer : advance(pointer, index(bytes));
}

Val Writer::load(const Val& pointer, const Type& type, int64_t alignment) {
  return define(type, fmt::format("llvm.load {} {{alignment = {}}} : {} -> {}", pointer.name,
                                  alignment, pointer.type.text(), type.text()));
}

void Writer::store(const Val& pointer, const Val& value, int64_t alignment, bool nontemporal) {
  line(fmt::format("llvm.store {}, {} {{alignment = {}{}}} : {}", value.name, pointer.name,
                   alignment, nontemporal ? ", nontemporal" : "", types_of({value, pointer})));
}

Val Writer::masked_load(const Val& pointer, const Type& type, int64_t alignment, const Val& flags) {
  const Vals operands = {pointer, flags, constant(type, 0)};
  return define(type, fmt::format("llvm.intr.masked.load {} {{alignment = {} : i32}} : ({}) -> {}",
                                  names_of(operands), alignment, types_of(operands), type.text()));
}

void Writer::masked_store(const Val& pointer, const Val& value, int64_t alignment,
                          const Val& flags) {
  line(fmt::format("llvm.intr.masked.store {} {{alignment = {} : i32}} : {} into {}",
                   names_of({value, pointer, flags}), alignment, types_of({value, flags}),
                   pointer.type.text()));
}

Vals Writer::open(const Vals& like, const std::string& head) {
  Vals results;
  for (const Val& value : like) {
    results.push_back(fresh(value.type));
  }
  line(results.empty() ? head : fmt::format("{} = {}", names_of(results), head));
  return results;
}

Vals Writer::loop(const Val& begin, const Val& end, int64_t step, const Vals& initial,
                  const LoopBody& body) {
  const Val stride =
      define(begin.type, fmt::format("arith.constant {} : {}", step, begin.type.text()));
  return loop(begin, end, stride, initial, body);
}

Vals Writer::loop(const Val& begin, const Val& end, const Val& step, const Vals& initial,
                  const LoopBody& body) {
  const Val position = fresh(begin.type);
  Vals carried;
  std::vector<std::string> bindings;
  for (const Val& value : initial) {
    carried.push_back(fresh(value.type));
    bindings.push_back(fmt::format("{} = {}", carried.back().name, value.name));
  }
  const std::string carries =
      initial.empty() ? ""
                      : fmt::format("iter_args({}) -> ({}) ", join(bindings), types_of(initial));
  Vals results =
      open(initial, fmt::format("scf.for {} = {} to {} step {} {}: {} {{", position.name,
                                begin.name, end.name, step.name, carries, begin.type.text()));
  indented([&] {
    if (const Vals next = body(position, carried); !next.empty()) {
      line(fmt::format("scf.yield {} : {}", names_of(next), types_of(next)));
    }
  });
  line("}");
  return results;
}

void Writer::loop(const Val& begin, const Val& end, int64_t step,
                  const std::function<void(const Val& position)>& body) {
  loop(begin, end, step, {}, [&](const Val& position, const Vals& /*carried*/) {
    body(position);
    return Vals();
  });
}

void Writer::repeat(const Vals& initial,
                    const std::function<Repetition(const Vals& carried)>& body) {
  Vals carried;
  Vals passed_on;
  std::vector<std::string> bindings;
  std::vector<std::string> parameters;
  for (const Val& value : initial) {
    carried.push_back(fresh(value.type));
    passed_on.push_back(fresh(value.type));
    bindings.push_back(fmt::format("{} = {}", carried.back().name, value.name));
    parameters.push_back(fmt::format("{}: {}", passed_on.back().name, value.type.text()));
  }
  const std::string types = types_of(initial);
  open(initial, fmt::format("scf.while ({0}) : ({1}) -> ({1}) {{", join(bindings), types));
  indented([&] {
    const Repetition turn = body(carried);
    line(fmt::format("scf.condition({}) {} : {}", turn.again.name, names_of(turn.next), types));
  });
  line("} do {");
  line(fmt::format("^bb0({}):", join(parameters)));
  indented([&] { line(fmt::format("scf.yield {} : {}", names_of(passed_on), types)); });
  line("}");
}

void Writer::indented(const std::function<void()>& body) {
  ++depth_;
  body();
  --depth_;
}

void Writer::choose(const Val& condition, const std::function<void()>& if_true,
                    const std::function<void()>& if_false) {
  line(fmt::format("scf.if {} {{", condition.name));
  indented(if_true);
  line("} else {");
  indented(if_false);
  line("}");
}

void Writer::when(const Val& condition, const std::function<void()>& body) {
  line(fmt::format("scf.if {} {{", condition.name));
  indented(body);
  line("}");
}

}  // namespace nj::mlir_text
