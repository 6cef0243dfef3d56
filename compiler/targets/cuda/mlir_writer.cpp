// Spells kernels in MLIR, with the arithmetic of the printer that the CPU uses too. A real is a
// vector of one lane, and a variable is a stack slot that LLVM turns back into a value.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <numeric>
#include <utility>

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

constexpr int64_t kFieldBytes = sizeof(int64_t);
constexpr int64_t kHeaderWords = offsetof(KernelArguments, operands) / kFieldBytes;
constexpr int64_t kBufferWords = sizeof(KernelArguments::Buffer) / kFieldBytes;

// In the order of IntegerOp. Sums and products of indices never wrap, which lets LLVM fold constant
// offsets into addresses.
constexpr auto kIntegerOperations =
    std::to_array<std::string_view>({"arith.addi", "arith.subi", "arith.muli", "arith.divui",
                                     "arith.remui", "arith.minsi", "", "arith.andi", "arith.xori"});

// `constraints` are those of the results.
std::string inline_asm(const Ptx& ptx, std::vector<std::string> constraints,
                       const mlir_text::Vals& operands, std::string_view result_type) {
  for (const Val& operand : operands) {
    constraints.emplace_back(operand.type.element == "i64" ? "l" : "r");
  }
  if (ptx.has_effects) {
    constraints.emplace_back("~{memory}");
  }
  return fmt::format(R"(llvm.inline_asm {}"{{ {} }}", "{}" {} : ({}) -> {})",
                     ptx.has_effects ? "has_side_effects " : "", join(ptx.lines, " "),
                     join(constraints, ","), names_of(operands), types_of(operands), result_type);
}

class MlirWriter final : public Writer {
 public:
  explicit MlirWriter(std::span<const Part> parts)
      : Writer(parts),
        expressions_(out_, program().arithmetic, {.native_bf16 = capability() >= 80}) {}

  std::string finish() override {
    std::vector<std::string> parameters;
    for (const Part& part : parts()) {
      parameters.push_back(
          fmt::format("%args{}: {}", suffix_of(parameters.size()), parameter_type(*part.program)));
    }
    return render(embedded::templates_cuda_kernel_mlir,
                  Json::Object{{"descriptions", describe_parts()},
                               {"is_double", program().arithmetic == DType::f64},
                               {"real", expressions_.type(1).text()},
                               {"shuffles", Json::Array{Json::Object{{"mode", "bfly"}},
                                                        Json::Object{{"mode", "idx"}}}},
                               {"primitives", expressions_.primitives()},
                               {"parameters", join(parameters)},
                               {"kernels", kernels_}});
  }

  void kernel(const KernelHead& head, const Body& body) override {
    body();
    kernels_.emplace_back(Json::Object{{"name", head.name},
                                       {"purpose", head.purpose},
                                       {"threads", head.threads},
                                       {"resident", head.resident_blocks},
                                       {"variables", std::exchange(variables_, {})},
                                       {"body", out_.take_text()}});
  }

  void comment(std::string_view text) override { out_.comment(text); }

  void meet(Meeting meeting) override {
    constexpr auto kOperations =
        std::to_array<std::string_view>({"nvvm.bar.warp.sync %everyone : i32", "nvvm.barrier0",
                                         "nvvm.cluster.arrive", "nvvm.cluster.wait"});
    out_.line(kOperations.at(static_cast<size_t>(meeting)));
  }

  Term embed(const Ptx& ptx, const std::vector<Term>& inputs, const Term& result) override {
    mlir_text::Vals operands;
    for (const Term& input : inputs) {
      add_operands(input, operands);
    }
    if (result.type == Type::nothing) {
      out_.line(inline_asm(ptx, {}, operands, "()"));
      return result;
    }
    if (result.type == Type::packed) {
      return like(result, embed_words(ptx, operands, words_of(result)));
    }
    const std::string type = result.type == Type::index ? "i32" : "i64";
    const Val value =
        out_.define({type}, inline_asm(ptx, {type == "i32" ? "=r" : "=l"}, operands, type));
    return result.type == Type::global ? global(value, result.dtype) : like(result, value);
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
    const Val bits = word(index == 0 ? static_cast<int64_t>(Argument::eps)
                                     : word_after_operands(program()) + index - 1);
    const Val eps = out_.cast("llvm.bitcast", bits, {"f64", 1});
    return term(Type::real, expressions_.convert(eps, program().arithmetic));
  }

  Term field(size_t operand, Field field) override {
    const Val bits = word(kHeaderWords + (static_cast<int64_t>(operand) * kBufferWords) +
                          static_cast<int64_t>(field));
    return field == Field::data ? global(bits, real_type(program().operands[operand].dtype))
                                : term(Type::offset, bits);
  }

  Term tail(size_t byte_offset) override {
    const int64_t index = static_cast<int64_t>(byte_offset) / kFieldBytes;
    return term(Type::offset, word(word_after_operands(program()) + index));
  }

  Term thread_index() override { return term(Type::index, {.name = "%thread", .type = {}}); }
  Term block_index() override { return term(Type::index, {.name = "%block", .type = {}}); }

  Term segment_index() override {
    return term(Type::index, out_.define({"i32"}, "nvvm.read.ptx.sreg.ctaid.y : i32"));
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
    if (op == IntegerOp::less && a.type == Type::real) {
      return term(Type::flag, out_.extract(out_.compare("olt", val(a), val(b)), out_.index(0)));
    }
    if (op == IntegerOp::less) {
      return term(Type::flag, out_.compare("slt", val(a), val(b)));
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

  Term to_real(const Term& index) override {
    const Val lane = out_.cast("llvm.bitcast", val(index), {"i32", 1});
    return term(Type::real, out_.cast("arith.sitofp", lane, expressions_.type(1)));
  }

  Term element(const Term& reals, int64_t index) override {
    return term(Type::real, out_.slice(val(reals), index, 1));
  }

  Term gather(const std::vector<Term>& all) override {
    mlir_text::Vals vals;
    for (const Term& each : all) {
      vals.push_back(val(each));
    }
    return reals(out_.concatenate(vals));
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
    if (node.kind == Kind::max || node.kind == Kind::min) {
      return like(widest,
                  out_.apply(node.kind == Kind::max ? "arith.maximumf" : "arith.minimumf", vals));
    }
    return like(widest, expressions_.evaluate(node, vals));
  }

  Term quick_divide(const Term& a, const Term& b) override {
    const Term dividends = spread(a, b.count);
    return like(b, in_pieces(b.count, 1, [&](int64_t first) {
                  return out_.call("quick_divide",
                                   {val(element(dividends, first)), val(element(b, first))},
                                   {"f32", 1});
                }));
  }

  Term keep_first(const Term& reals, const Term& count, const Term& rest) override {
    std::vector<int64_t> places(static_cast<size_t>(reals.count));
    std::iota(places.begin(), places.end(), 0);
    const Val limit = out_.splat(out_.cast("llvm.bitcast", val(count), {"i32", 1}), reals.count);
    return like(reals, out_.select(out_.compare("slt", out_.integers(places), limit), val(reals),
                                   out_.splat(val(rest), reals.count)));
  }

  Term unless_nan(const Term& value, const Term& fallback) override {
    return like(value, out_.select(out_.compare("ord", val(value), val(value)), val(value),
                                   out_.splat(val(fallback), value.count)));
  }

  Term fold(Fold fold, const Term& reals) override {
    Term result = element(reals, 0);
    for (int64_t index = 1; index < reals.count; ++index) {
      result = arithmetic(kind_of(fold), {result, element(reals, index)});
    }
    return result;
  }

  Term dot(const Term& a, const Term& b) override {
    Term total = element(a, 0) * element(b, 0);
    for (int64_t index = 1; index < a.count; ++index) {
      total = arithmetic(Kind::mul_add, {element(a, index), element(b, index), total});
    }
    return total;
  }

  Term fold_lanes(Fold fold, const Term& real, int64_t lanes) override {
    Term result = real;
    for (int64_t mask = lanes / 2; mask > 0; mask /= 2) {
      result = arithmetic(kind_of(fold), {result, other_lane(result, index(mask))});
    }
    return result;
  }

  Term from_lane(const Term& real, int64_t lane, int64_t lanes) override {
    const int64_t control = ((kWarpThreads - lanes) << 8) | (kWarpThreads - 1);
    return lanes == 1 ? real : shuffle("idx", real, index(lane), control);
  }

  Term other_lane(const Term& real, const Term& bits) override {
    return shuffle("bfly", real, bits, kWarpThreads - 1);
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

  Term narrow(const Term& reals, DType dtype) override {
    Val elements = expressions_.encode(val(reals), dtype);
    if (elements.type.bytes() < kWordBytes) {
      elements = out_.concatenate(elements, elements);
    }
    return like(packed_type(dtype, reals.count), reinterpret(elements, "i32"));
  }

  Term singles(const Term& reals) override {
    const bool is_double = program().arithmetic == DType::f64;
    const Val floats = is_double ? expressions_.round_to_odd(val(reals)) : val(reals);
    return like(packed_type(DType::f32, reals.count), reinterpret(floats, "i32"));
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

  Term widen_index(const Term& packed) override {
    const Val index = out_.cast("llvm.bitcast", val(packed), {std::string(name_of(packed.dtype))});
    return term(Type::offset, out_.cast("arith.extsi", index, {"i64"}));
  }

 private:
  static Kind kind_of(Fold fold) { return fold == Fold::sum ? Kind::add : Kind::max; }

  static int64_t word_after_operands(const ir::Program& program) {
    return kHeaderWords + (kBufferWords * std::ssize(program.operands));
  }

  std::string parameter_type(const ir::Program& program) const {
    return fmt::format("!llvm.array<{} x i64>", word_after_operands(program) + tail_words(program));
  }

  mlir_text::Type type_of(const Term& term) const {
    switch (term.type) {
      case Type::flag:
        return {"i1"};
      case Type::index:
        return {"i32"};
      case Type::offset:
        return {"i64"};
      case Type::packed:
        return {"i32", words_of(term)};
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

  Val word(int64_t index) {
    return out_.define({"i64"}, fmt::format("llvm.extractvalue %args{}[{}] : {}", suffix(), index,
                                            parameter_type(program())));
  }

  Term global(const Val& address, DType dtype) {
    return like({.type = Type::global, .dtype = dtype},
                out_.cast("llvm.inttoptr", address, {"!llvm.ptr<1>"}));
  }

  void add_operands(const Term& input, mlir_text::Vals& operands) {
    const Val value = val(input);
    if (input.type == Type::packed) {
      for (int64_t index = 0; index < value.type.lanes; ++index) {
        operands.push_back(out_.define({"i32"}, fmt::format("vector.extract {}[{}] : i32 from {}",
                                                            value.name, index, value.type.text())));
      }
    } else if (input.type == Type::global || input.type == Type::shared) {
      operands.push_back(
          out_.cast("llvm.ptrtoint", value, {input.type == Type::shared ? "i32" : "i64"}));
    } else {
      operands.push_back(input.type == Type::flag ? out_.cast("arith.extui", value, {"i32"})
                                                  : value);
    }
  }

  Val embed_words(const Ptx& ptx, const mlir_text::Vals& operands, int64_t count) {
    const std::vector<std::string> fields(static_cast<size_t>(count), "i32");
    const std::string type = count == 1 ? "i32" : fmt::format("!llvm.struct<({})>", join(fields));
    const Val all = out_.define(
        {type}, inline_asm(ptx, std::vector<std::string>(fields.size(), "=r"), operands, type));
    Val words = out_.constant({"i32", count}, 0);
    for (int64_t index = 0; index < count; ++index) {
      const Val one = count == 1 ? all
                                 : out_.define({"i32"}, fmt::format("llvm.extractvalue {}[{}] : {}",
                                                                    all.name, index, type));
      words = out_.define(words.type, fmt::format("vector.insert {}, {}[{}] : i32 into {}",
                                                  one.name, words.name, index, words.type.text()));
    }
    return words;
  }

  // `control` is the last operand of shfl but one.
  Term shuffle(std::string_view mode, const Term& real, const Term& lane, int64_t control) {
    return like(real, out_.call(fmt::format("shuffle_{}", mode),
                                {val(real), val(lane), val(index(control))}, type_of(real)));
  }

  Val reinterpret(const Val& value, const std::string& element) {
    return out_.cast("llvm.bitcast", value,
                     {element, value.type.bytes() / mlir_text::Type{element, 1}.bytes()});
  }

  // Joins what `piece` gives for each `size` of so many lanes.
  Val in_pieces(int64_t count, int64_t size, const std::function<Val(int64_t)>& piece) {
    mlir_text::Vals pieces;
    for (int64_t first = 0; first < count; first += size) {
      pieces.push_back(piece(first));
    }
    return out_.concatenate(pieces);
  }

  mlir_text::Writer out_;
  mlir_text::Expressions expressions_;
  Json::Array kernels_;
  std::string variables_;
  int variable_count_ = 0;
};

}  // namespace

std::unique_ptr<Writer> make_mlir_writer(std::span<const Part> parts) {
  return std::make_unique<MlirWriter>(parts);
}

}  // namespace nj::cuda
