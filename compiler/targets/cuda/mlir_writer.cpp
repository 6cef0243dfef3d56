// Spells kernels in MLIR, with the arithmetic of the printer that the CPU uses too. A real is a
// vector of one lane, and a variable is a stack slot that LLVM turns back into a value.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <numeric>
#include <utility>

#include "compiler/targets/cuda/transfer.h"
#include "compiler/targets/cuda/writers.h"
#include "compiler/targets/mlir/expressions.h"
#include "compiler/targets/template.h"
#include "embedded/templates/cuda/kernel.mlir.h"
#include "runtime/core/cuda_abi.h"
#include "runtime/core/text.h"

namespace nj::cuda {
namespace {

using ir::Kind;
using mlir_text::Val;

constexpr int64_t kWordBytes = sizeof(int64_t);
constexpr int64_t kHeaderWords = offsetof(KernelArguments, operands) / kWordBytes;
constexpr int64_t kBufferWords = sizeof(KernelArguments::Buffer) / kWordBytes;

// In the order of IntegerOp. Sums and products of indices never wrap, which lets LLVM fold constant
// offsets into addresses.
constexpr auto kIntegerOperations =
    std::to_array<std::string_view>({"arith.addi", "arith.subi", "arith.muli", "arith.divui",
                                     "arith.remui", "arith.minsi", "", "", "arith.andi"});

int64_t bits_of(const mlir_text::Type& vector) {
  return std::stoi(vector.element.substr(1)) * vector.lanes;
}

// An operation that embeds PTX. It has `outputs` words as its first operands, and then `inputs`.
std::string inline_ptx(const std::vector<std::string>& lines, int64_t outputs,
                       const mlir_text::Vals& inputs, std::string_view result) {
  std::vector<std::string> constraints(static_cast<size_t>(outputs), "=r");
  for (const Val& input : inputs) {
    constraints.emplace_back(input.type.element == "i64" ? "l" : "r");
  }
  return fmt::format(
      R"(llvm.inline_asm has_side_effects "{{ {} }}", "{},~{{memory}}" {} : ({}) -> {})",
      join(lines, " "), join(constraints, ","), names_of(inputs), types_of(inputs), result);
}

Val load_words(mlir_text::Writer& out, const std::vector<std::string>& lines,
               const mlir_text::Vals& inputs, int64_t count) {
  const std::vector<std::string> fields(static_cast<size_t>(count), "i32");
  const std::string type = count == 1 ? "i32" : fmt::format("!llvm.struct<({})>", join(fields));
  const Val loaded = out.define({type}, inline_ptx(lines, count, inputs, type));
  Val words = out.constant({"i32", count}, 0);
  for (int64_t index = 0; index < count; ++index) {
    const Val word = count == 1 ? loaded
                                : out.define({"i32"}, fmt::format("llvm.extractvalue {}[{}] : {}",
                                                                  loaded.name, index, type));
    words = out.define(words.type, fmt::format("vector.insert {}, {}[{}] : i32 into {}", word.name,
                                               words.name, index, words.type.text()));
  }
  return words;
}

void store_words(mlir_text::Writer& out, const std::vector<std::string>& lines, const Val& words,
                 const Val& address) {
  mlir_text::Vals inputs;
  for (int64_t index = 0; index < words.type.lanes; ++index) {
    inputs.push_back(out.define({"i32"}, fmt::format("vector.extract {}[{}] : i32 from {}",
                                                     words.name, index, words.type.text())));
  }
  inputs.push_back(address);
  out.line(inline_ptx(lines, 0, inputs, "()"));
}

class MlirWriter final : public Writer {
 public:
  MlirWriter(const ir::Program& program, const Schedule& schedule)
      : Writer(program),
        schedule_(schedule),
        expressions_(out_, program.arithmetic, {.native_bf16 = schedule.capability >= 80}),
        arguments_type_(
            fmt::format("!llvm.array<{} x i64>",
                        word_after_operands() + (program.eps_count() > 1 ? kBufferWords : 0))) {}

  std::string finish() override {
    return render(embedded::templates_cuda_kernel_mlir,
                  Json::Object{{"width", program().width},
                               {"schedule", describe(schedule_)},
                               {"is_double", program().arithmetic == DType::f64},
                               {"real", expressions_.type(1).text()},
                               {"quantized_floats",
                                converts_f8() ? quantized_floats(program()) : Json::Array()},
                               {"primitives", expressions_.primitives()},
                               {"arguments", arguments_type_},
                               {"kernels", kernels_}});
  }

  void kernel(const KernelHead& head, const Body& body) override {
    body();
    kernels_.emplace_back(Json::Object{
        {"name", head.name},
        {"purpose", head.purpose},
        {"threads", head.threads},
        {"resident", head.resident_blocks > 0 ? Json(head.resident_blocks) : Json(false)},
        {"variables", std::exchange(variables_, {})},
        {"body", out_.take_text()}});
  }

  void comment(std::string_view text) override { out_.comment(text); }

  void statement(Statement statement) override {
    out_.line(statement == Statement::barrier ? "nvvm.barrier0"
                                              : "llvm.call @follow_predecessor() : () -> ()");
  }

  void branch(const Term& flag, const Body& body) override { out_.when(val(flag), body); }

  void loop(std::string_view /*name*/, const Term& begin, const Term& end, const Term& step,
            const std::function<void(const Term&)>& body) override {
    out_.loop(val(begin), val(end), val(step), {}, [&](const Val& position, const auto& /*none*/) {
      body(like(begin, position));
      return mlir_text::Vals();
    });
  }

  Term let(std::string_view /*name*/, const Term& value) override { return value; }

  Term variable(std::string_view name, const Term& initial) override {
    Term slot = like(initial, {.name = fmt::format("%{}.{}", name, variable_count_++), .type = {}});
    variables_ += fmt::format("{} = llvm.alloca %one x {} : (i32) -> !llvm.ptr\n", slot.text,
                              type_of(initial).text());
    assign(slot, initial);
    return slot;
  }

  Term read(const Term& variable) override {
    return like(variable, out_.load(mlir_text::named_pointer(variable.text), type_of(variable), 4));
  }

  void assign(const Term& variable, const Term& value) override {
    out_.store(mlir_text::named_pointer(variable.text), val(value), 4);
  }

  Term argument(Argument argument) override {
    const Val bits = word(static_cast<int64_t>(argument));
    return argument == Argument::workspace ? global(bits, program().arithmetic)
                                           : term(Type::offset, bits);
  }

  Term epsilon(int index) override {
    const Val bits =
        word(index == 0 ? static_cast<int64_t>(Argument::eps) : word_after_operands() + index - 1);
    const Val eps = out_.cast("llvm.bitcast", bits, {"f64", 1});
    return term(Type::real, expressions_.convert(eps, program().arithmetic));
  }

  Term field(size_t operand, Field field) override {
    const Val bits = word(kHeaderWords + (static_cast<int64_t>(operand) * kBufferWords) +
                          static_cast<int64_t>(field));
    return field == Field::data ? global(bits, real_type(program().operands[operand].dtype))
                                : term(Type::offset, bits);
  }

  Term thread_index() override { return term(Type::index, {.name = "%thread", .type = {}}); }
  Term block_index() override {
    return to_offset(term(Type::index, {.name = "%block", .type = {}}));
  }

  Term segment_index() override {
    return to_offset(term(Type::index, out_.define({"i32"}, "nvvm.read.ptx.sreg.ctaid.y : i32")));
  }

  Term integer(int64_t value, Type type) override {
    const mlir_text::Type mlir_type = type_of({.type = type});
    Term constant = term(type, out_.define(mlir_type, fmt::format("arith.constant {} : {}", value,
                                                                  mlir_type.text())));
    constant.known = value;
    return constant;
  }

  Term integer_op(IntegerOp op, const Term& a, const Term& b) override {
    if (a.type == Type::global || a.type == Type::shared) {
      return like(a, out_.advance(val(a), val(b), size_of(a.dtype)));
    }
    if (op == IntegerOp::less) {
      return term(Type::flag, out_.compare("slt", val(a), val(b)));
    }
    if (op == IntegerOp::mul_high) {
      return like(a, out_.call("mul_high", {val(a), val(b)}, type_of(a)));
    }
    const bool never_wraps = a.type == Type::index && op <= IntegerOp::mul;
    return like(
        a, out_.define(type_of(a),
                       fmt::format("{} {}, {} {}: {}",
                                   kIntegerOperations.at(static_cast<size_t>(op)), a.text, b.text,
                                   never_wraps ? "overflow<nsw> " : "", type_of(a).text())));
  }

  Term to_offset(const Term& index) override {
    return index.known ? offset(*index.known)
                       : term(Type::offset, out_.cast("arith.extui", val(index), {"i64"}));
  }

  Term select(const Term& flag, const Term& a, const Term& b) override {
    return like(a, out_.select(val(flag), val(a), val(b)));
  }

  Term real(double value) override {
    return term(Type::real, out_.constant(expressions_.type(1), value));
  }

  Term spread(const Term& real, int64_t count) override {
    return reals(out_.splat(val(real), count));
  }

  Term compute(const ir::Node& node, const std::vector<Term>& args) override {
    if (node.kind == Kind::round) {
      return like(args[0], val(widen(narrow(args[0], node.dtype))));
    }
    const Term widest = *std::ranges::max_element(args, {}, &Term::type);
    mlir_text::Vals vals;
    for (const Term& arg : args) {
      vals.push_back(out_.splat(val(arg), widest.count));
    }
    // Reductions need a NaN on either side to win.
    return like(widest, node.kind == Kind::max ? out_.apply("arith.maximumf", vals)
                                               : expressions_.evaluate(node, vals));
  }

  Term quick_divide(const Term& a, const Term& b) override {
    const Term dividends = spread(a, b.count);
    return like(b, in_pieces(0, b.count, 1, [&](int64_t first) {
                  return out_.call("quick_divide",
                                   {val(lane(dividends, first)), val(lane(b, first))}, {"f32", 1});
                }));
  }

  Term keep_first(const Term& reals, const Term& count) override {
    std::vector<int64_t> places(static_cast<size_t>(reals.count));
    std::iota(places.begin(), places.end(), 0);
    const Val limit = out_.splat(out_.cast("llvm.bitcast", val(count), {"i32", 1}), reals.count);
    return like(reals, out_.select(out_.compare("slt", out_.integers(places), limit), val(reals),
                                   out_.constant(type_of(reals), 0)));
  }

  Term unless_nan(const Term& value, const Term& fallback) override {
    return like(value, out_.select(out_.compare("ord", val(value), val(value)), val(value),
                                   out_.splat(val(fallback), value.count)));
  }

  Term fold(Fold fold, const Term& reals) override {
    Term result = lane(reals, 0);
    for (int64_t index = 1; index < reals.count; ++index) {
      result = arithmetic(kind_of(fold), {result, lane(reals, index)});
    }
    return result;
  }

  Term dot(const Term& a, const Term& b) override {
    Term total = lane(a, 0) * lane(b, 0);
    for (int64_t index = 1; index < a.count; ++index) {
      total = arithmetic(Kind::mul_add, {lane(a, index), lane(b, index), total});
    }
    return total;
  }

  Term fold_lanes(Fold fold, const Term& real, int64_t lanes) override {
    Term result = real;
    for (int64_t mask = lanes / 2; mask > 0; mask /= 2) {
      const Val other = out_.call("from_lane", {val(result), val(index(mask))}, type_of(real));
      result = arithmetic(kind_of(fold), {result, like(real, other)});
    }
    return result;
  }

  Term first_lane(const Term& real, int64_t lanes) override {
    if (lanes == 1) {
      return real;
    }
    const Term own_lane = thread_index() % lanes;
    return like(real, out_.call("from_lane", {val(real), val(own_lane)}, type_of(real)));
  }

  Term part(const Term& pairs, int part) override {
    std::vector<int64_t> lanes;
    for (int64_t index = part; index < pairs.count; index += 2) {
      lanes.push_back(index);
    }
    return reals(out_.shuffle(val(pairs), val(pairs), lanes));
  }

  Term interleave(const Term& real, const Term& imaginary) override {
    std::vector<int64_t> lanes;
    for (int64_t index = 0; index < real.count; ++index) {
      lanes.insert(lanes.end(), {index, real.count + index});
    }
    return reals(out_.shuffle(val(real), val(imaginary), lanes));
  }

  Term shared_pointer(int64_t byte_offset, DType dtype) override {
    Term pointer = term(Type::shared, {.name = "%shared", .type = {}});
    pointer.dtype = dtype;
    return like(pointer, out_.advance(val(pointer), byte_offset));
  }

  Term load(const Term& pointer, Access access, const Term& wanted) override {
    const Term packed{.type = Type::packed, .dtype = pointer.dtype, .count = access.count};
    const Transfer transfer(pointer, access, '$');
    mlir_text::Vals operands = {address(pointer)};
    if (wanted.known != 1) {
      operands.push_back(out_.cast("arith.extui", val(wanted), {"i32"}));
    }
    return like(packed,
                load_words(out_, transfer.load(wanted.known != 1), operands, transfer.words()));
  }

  Term widen(const Term& packed) override {
    if (packed.dtype == DType::bf16 && packed.count > 1) {
      // One instruction for each element, where LLVM would take two for those in the upper halves.
      const auto half = [&](std::string_view operation, double operand) {
        const Val bits =
            out_.apply(operation, {val(packed), out_.constant(type_of(packed), operand)});
        return reals(expressions_.convert(reinterpret(bits, "f32"), program().arithmetic));
      };
      const Term lower = half("arith.shli", 16);
      return interleave(lower, half("arith.andi", -0x10000));
    }
    const Val elements = reinterpret(val(packed), mlir_text::storage_element(packed.dtype));
    return reals(expressions_.decode(out_.slice(elements, 0, packed.count), packed.dtype));
  }

  Term first(const Term& reals) override { return lane(reals, 0); }

  void store(const Term& pointer, Access access, const Term& reals) override {
    store_words(out_, Transfer(pointer, access, '$').store(), val(narrow(reals, pointer.dtype)),
                address(pointer));
  }

  void prefetch(const Term& pointer) override {
    out_.line(fmt::format("llvm.call @prefetch({}) : (!llvm.ptr<1>) -> ()", pointer.text));
  }

 private:
  static Kind kind_of(Fold fold) { return fold == Fold::sum ? Kind::add : Kind::max; }

  int64_t word_after_operands() const {
    return kHeaderWords + (kBufferWords * std::ssize(program().operands));
  }

  // sm_89 has the instruction too, but only from a later version of PTX than it otherwise needs.
  bool converts_f8() const { return schedule_.capability >= 90; }

  mlir_text::Type type_of(const Term& term) const {
    switch (term.type) {
      case Type::flag:
        return {"i1"};
      case Type::index:
        return {"i32"};
      case Type::offset:
        return {"i64"};
      case Type::packed:
        return {"i32", words_of(term.dtype, term.count)};
      case Type::global:
        return {"!llvm.ptr<1>"};
      case Type::shared:
        return {"!llvm.ptr<3>"};
      default:
        return expressions_.type(term.count);
    }
  }

  Val val(const Term& term) const { return {term.text, type_of(term)}; }
  Term term(Type type, const Val& value) {
    return {.writer = this, .text = value.name, .type = type};
  }

  Term like(const Term& model, const Val& value) {
    return {.writer = this,
            .text = value.name,
            .type = model.type,
            .dtype = model.dtype,
            .count = model.count};
  }

  Term reals(const Val& value) {
    return like({.type = Type::reals, .count = value.type.lanes}, value);
  }
  Term lane(const Term& reals, int64_t index) {
    return term(Type::real, out_.slice(val(reals), index, 1));
  }

  Val word(int64_t index) {
    return out_.define({"i64"},
                       fmt::format("llvm.extractvalue %args[{}] : {}", index, arguments_type_));
  }

  Term global(const Val& address, DType dtype) {
    return like({.type = Type::global, .dtype = dtype},
                out_.cast("llvm.inttoptr", address, {"!llvm.ptr<1>"}));
  }

  Val address(const Term& pointer) {
    return out_.cast("llvm.ptrtoint", val(pointer), {pointer.type == Type::shared ? "i32" : "i64"});
  }

  Val reinterpret(const Val& value, const std::string& element) {
    return out_.cast("llvm.bitcast", value, {element, bits_of(value.type) / bits_of({element, 1})});
  }

  // Joins what `piece` gives for each `size` of the lanes from `first` on.
  Val in_pieces(int64_t first, int64_t count, int64_t size,
                const std::function<Val(int64_t)>& piece) {
    if (count == size) {
      return piece(first);
    }
    const Val lower = in_pieces(first, count / 2, size, piece);
    return out_.concatenate(lower, in_pieces(first + (count / 2), count / 2, size, piece));
  }

  Val encode(const Val& values, DType dtype) {
    if (!is_quantized_float(dtype) || !converts_f8() || values.type.element != "f32" ||
        values.type.lanes == 1) {
      return expressions_.encode(values, dtype);
    }
    return in_pieces(0, values.type.lanes, 2, [&](int64_t first) {
      return out_.call(fmt::format("encode_{}_pair", name_of(dtype)),
                       {out_.slice(values, first, 2)}, {"i16", 1});
    });
  }

  Term narrow(const Term& reals, DType dtype) {
    Val elements = encode(val(reals), dtype);
    while (bits_of(elements.type) < 32) {
      elements = out_.concatenate(elements, elements);
    }
    return like({.type = Type::packed, .dtype = dtype, .count = reals.count},
                reinterpret(elements, "i32"));
  }

  const Schedule& schedule_;
  mlir_text::Writer out_;
  mlir_text::Expressions expressions_;
  std::string arguments_type_;
  Json::Array kernels_;
  std::string variables_;
  int variable_count_ = 0;
};

}  // namespace

std::unique_ptr<Writer> make_mlir_writer(const ir::Program& program, const Schedule& schedule) {
  return std::make_unique<MlirWriter>(program, schedule);
}

}  // namespace nj::cuda
