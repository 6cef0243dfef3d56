// Spells kernels in CUDA C++, as calls of the primitives in templates/cuda/kernel.cu.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "compiler/targets/cuda/cpp_accessors.h"
#include "compiler/targets/cuda/writers.h"
#include "compiler/targets/mlir/expressions.h"
#include "compiler/targets/template.h"
#include "embedded/templates/cuda/kernel.cu.h"
#include "runtime/core/cuda_abi.h"
#include "runtime/core/text.h"

namespace nj::cuda {
namespace {

using ir::Kind;

struct Operator {
  std::string_view symbol;
  int looseness;  // Zero for a function.
};

constexpr int kLoosest = 5;

constexpr auto kIntegerOperators = std::to_array<Operator>({{"+", 2},
                                                            {"-", 2},
                                                            {"*", 1},
                                                            {"/", 1},
                                                            {"%", 1},
                                                            {"min", 0},
                                                            {"<", 3},
                                                            {"&&", 4},
                                                            {"differ", 0}});

constexpr auto kArgumentNames = std::to_array<std::string_view>(
    {"rows", "inner", "inner_reciprocal", "workers", "eps", "workspace"});
constexpr auto kFieldNames =
    std::to_array<std::string_view>({"data", "outer_stride", "inner_stride"});

Operator operator_of(Kind kind) {
  switch (kind) {
    case Kind::add:
      return {"+", 2};
    case Kind::sub:
      return {"-", 2};
    case Kind::mul:
      return {"*", 1};
    case Kind::div:
    case Kind::quick_div:
      return {"/", 1};
    case Kind::max:
      return {"larger", 0};
    case Kind::min:
      return {"smaller", 0};
    case Kind::abs:
      return {"magnitude", 0};
    default:
      return {name_of(kind), 0};
  }
}

std::string operand_text(const Term& term, int loosest) {
  return term.looseness > loosest ? fmt::format("({})", term.text) : term.text;
}

std::string type_of(const Term& term) {
  switch (term.type) {
    case Type::flag:
      return "bool";
    case Type::index:
      return "int";
    case Type::offset:
      return "long long";
    case Type::real:
      return "real";
    case Type::reals:
      return fmt::format("real{}", term.count);
    default:
      return "auto";
  }
}

class CppWriter final : public Writer {
 public:
  using Writer::Writer;

  std::string finish() override {
    Json values = Json::Object{{"descriptions", describe_parts()},
                               {"accessors", accessors_.definitions()},
                               {"real", name_of(program().arithmetic)},
                               {"is_double", program().arithmetic == DType::f64},
                               {"kernels", join(kernels_, "\n")}};
    Json::Array parameters;
    for (const Part& part : parts()) {
      parameters.push_back(describe_parameter(*part.program, parameters.size()));
      // A section of the template is named after the type or the node that needs it.
      for (const ir::Node& node : part.program->nodes) {
        values.set(name_of(node.kind), true);
        values.set(name_of(node.dtype), true);
        if (is_complex(node.dtype)) {
          values.set("complex", true);
        }
      }
    }
    values.set("parameters", std::move(parameters));
    values.set("has_pair_conversion", capability() >= 80);
    values.set("has_nan_max", capability() >= 80 && program().arithmetic == DType::f32);
    return render(embedded::templates_cuda_kernel_cu, values);
  }

  void kernel(const KernelHead& head, const Body& body) override {
    comment(head.purpose);
    line(fmt::format("extern \"C\" __global__ void __launch_bounds__({}, {})", head.threads,
                     head.resident_blocks));
    std::vector<std::string> parameters;
    for (size_t part = 0; part < parts().size(); ++part) {
      parameters.push_back(fmt::format("const Arguments{0} args{0}", suffix_of(part)));
    }
    block(fmt::format("{}({})", head.name, join(parameters)), body);
    kernels_.push_back(std::exchange(lines_, {}));
    name_counts_.clear();
    variables_.clear();
  }

  void comment(std::string_view text) override {
    lines_ += lines_.ends_with("{\n") || lines_.empty() ? "" : "\n";
    line(fmt::format("// {}", text));
  }

  void meet(Meeting meeting) override {
    constexpr auto kCalls = std::to_array<std::string_view>(
        {"__syncwarp();", "__syncthreads();", "cluster_arrive();", "cluster_wait();"});
    line(kCalls.at(static_cast<size_t>(meeting)));
  }

  Term embed(const Ptx& ptx, const std::vector<Term>& inputs, const Term& result) override {
    accessors_.embed(ptx, inputs, result);
    Term value = call(ptx.name, result, inputs);
    if (result.type == Type::nothing) {
      line(value.text + ";");
    }
    return value;
  }

  void branch(const Term& flag, const Body& body) override {
    block(fmt::format("if ({})", flag.text), body);
  }

  void loop(std::string_view name, const Term& begin, const Term& end, const Term& step,
            const std::function<void(const Term&)>& body) override {
    const Term counter = like(begin, unique(name));
    line("#pragma unroll 1");
    block(fmt::format("for ({0} {1} = {2}; {1} < {3}; {1} += {4})", type_of(begin), counter.text,
                      begin.text, end.text, step.text),
          [&] { body(counter); });
  }

  Term let(std::string_view name, const Term& value) override {
    const bool is_named = value.looseness == 0 && value.text.find('(') == std::string::npos &&
                          std::ranges::count(variables_, value.text) == 0;
    return is_named ? value : declare("const ", name, value);
  }

  Term variable(std::string_view name, const Term& initial) override {
    Term named = declare("", name, initial);
    variables_.push_back(named.text);
    return named;
  }

  Term read(const Term& variable) override { return variable; }

  void assign(const Term& variable, const Term& value) override {
    line(fmt::format("{} = {};", variable.text, value.text));
  }

  Term argument(Argument argument) override {
    const std::string text =
        fmt::format("args{}.{}", suffix(), kArgumentNames.at(static_cast<size_t>(argument)));
    return term(argument == Argument::workspace ? Type::global : Type::offset, text,
                program().arithmetic);
  }

  Term epsilon(int index) override {
    const std::string field = index == 0 ? "eps" : fmt::format("more_eps[{}]", index - 1);
    return term(Type::real, fmt::format("real(args{}.{})", suffix(), field));
  }

  Term tail(size_t byte_offset) override {
    const size_t word = (byte_offset / sizeof(int64_t)) - KernelArguments::kMoreEps;
    return term(Type::offset, fmt::format("args{}.rest[{}]", suffix(), word));
  }

  Term field(size_t operand, Field field) override {
    return term(field == Field::data ? Type::global : Type::offset,
                fmt::format("args{}.{}.{}", suffix(), program().operand_name(operand),
                            kFieldNames.at(static_cast<size_t>(field))),
                real_type(program().operands[operand].dtype));
  }

  Term thread_index() override { return term(Type::index, "thread_index()"); }
  Term block_index() override { return term(Type::index, "block_index()"); }
  Term segment_index() override { return term(Type::index, "segment_index()"); }

  Term integer(int64_t value, Type type) override {
    Term constant = term(type, fmt::format("{}{}", value, type == Type::offset ? "LL" : ""));
    constant.known = value;
    return constant;
  }

  Term integer_op(IntegerOp op, const Term& a, const Term& b) override {
    Term result = apply(kIntegerOperators.at(static_cast<size_t>(op)), a, {a, b});
    result.type = op == IntegerOp::less ? Type::flag : a.type;
    return result;
  }

  Term to_offset(const Term& index) override {
    return index.known ? offset(*index.known) : call("to_offset", term(Type::offset, ""), {index});
  }

  Term select(const Term& flag, const Term& a, const Term& b) override {
    Term result = like(a, fmt::format("{} ? {} : {}", flag.text, a.text, b.text));
    result.looseness = kLoosest;
    return result;
  }

  Term real(double value) override {
    const bool is_double = program().arithmetic == DType::f64;
    std::string text =
        is_double ? fmt::format("{}", value) : fmt::format("{}", static_cast<float>(value));
    text += text.find_first_of(".e") == std::string::npos ? ".0" : "";
    return term(Type::real, is_double ? text : text + "f");
  }

  Term spread(const Term& real, int64_t count) override {
    return real.type == Type::reals ? real
                                    : call(accessors_.reals(count) + "::all", reals(count), {real});
  }

  Term to_real(const Term& index) override { return call("real", {}, {index}); }

  Term element(const Term& reals, int64_t index) override {
    return term(Type::real, fmt::format("{}.at[{}]", operand_text(reals, 0), index));
  }

  Term gather(const std::vector<Term>& all) override {
    const int64_t count = std::ssize(all);
    return call(accessors_.reals(count) + "::of", reals(count), all);
  }

  Term compute(const ir::Node& node, const std::vector<Term>& args) override {
    if (node.kind == Kind::power_of_two) {
      return call("power_of_two", args[0], {args[0], index(mlir_text::carry_from(node.constant))});
    }
    if (node.kind == Kind::round) {
      const Term rounded = widen(narrow(spread(args[0], 1), node.dtype));
      return args[0].type == Type::real ? element(rounded, 0) : rounded;
    }
    const std::vector<Term> alike = spread_alike(args);
    return apply(operator_of(node.kind), alike[0], alike);
  }

  Term quick_divide(const Term& a, const Term& b) override {
    return call("quick_divide", b, spread_alike({a, b}));
  }

  Term keep_first(const Term& reals, const Term& count, const Term& rest) override {
    return call("keep_first", reals, {reals, count, spread(rest, reals.count)});
  }

  Term unless_nan(const Term& value, const Term& fallback) override {
    return call("unless_nan", value, spread_alike({value, fallback}));
  }

  Term fold(Fold fold, const Term& reals) override {
    return call(fold == Fold::sum ? "sum_of" : "largest_of", {}, {reals});
  }

  Term dot(const Term& a, const Term& b) override { return call("dot", {}, {a, b}); }

  Term fold_lanes(Fold fold, const Term& real, int64_t lanes) override {
    const std::string_view name = fold == Fold::sum ? "sum_lanes" : "largest_lane";
    return call(fmt::format("{}<{}>", name, lanes), real, {real});
  }

  Term from_lane(const Term& real, int64_t lane, int64_t lanes) override {
    return lanes == 1 ? real : call(fmt::format("from_lane<{}>", lanes), real, {real, index(lane)});
  }

  Term other_lane(const Term& real, const Term& bits) override {
    return call("other_lane", real, {real, bits});
  }

  Term part(const Term& pairs, int part) override {
    const int64_t count = pairs.count / 2;
    return call(accessors_.reals(count) + "::part", reals(count), {pairs, index(part)});
  }

  Term interleave(const Term& real, const Term& imaginary) override {
    const int64_t count = real.count * 2;
    return call(accessors_.reals(count) + "::interleave", reals(count), {real, imaginary});
  }

  Term shared_pointer(int64_t byte_offset, DType dtype) override {
    return term(Type::shared, fmt::format("shared_at<{}>({})", name_of(dtype), byte_offset), dtype);
  }

  Term narrow(const Term& reals, DType dtype) override {
    return call(accessors_.narrow(dtype, reals.count), packed_type(dtype, reals.count), {reals});
  }

  Term singles(const Term& reals) override {
    return call(accessors_.singles(reals.count), packed_type(DType::f32, reals.count), {reals});
  }

  Term widen(const Term& packed) override {
    return call(accessors_.widen(packed.dtype, packed.count), reals(packed.count), {packed});
  }

  Term widen_index(const Term& packed) override {
    const std::string words = let("index_bits", packed).text + ".word";
    return term(Type::offset, packed.dtype == DType::i32
                                  ? fmt::format("from_i32({}[0])", words)
                                  : fmt::format("from_i64({0}[0], {0}[1])", words));
  }

 private:
  Json describe_parameter(const ir::Program& program, size_t part) const {
    Json::Array operands;
    for (size_t operand = 0; operand < program.operands.size(); ++operand) {
      operands.emplace_back(
          Json::Object{{"name", program.operand_name(operand)},
                       {"type", name_of(real_type(program.operands[operand].dtype))}});
    }
    const int64_t rest = tail_words(program) - int64_t{KernelArguments::kMoreEps};
    return Json::Object{{"suffix", suffix_of(part)},
                        {"operands", std::move(operands)},
                        {"has_more_eps", rest >= 0},
                        {"rest", rest > 0 ? Json(rest) : Json(false)}};
  }

  Term term(Type type, std::string text, DType dtype = DType::f32) {
    return {.writer = this, .text = std::move(text), .type = type, .dtype = dtype};
  }

  Term reals(int64_t count) { return {.writer = this, .type = Type::reals, .count = count}; }

  std::vector<Term> spread_alike(std::vector<Term> args) {
    const Term widest = *std::ranges::max_element(args, {}, &Term::type);
    for (Term& arg : args) {
      arg = widest.type == Type::reals ? spread(arg, widest.count) : arg;
    }
    return args;
  }

  // Another expression of the same type.
  Term like(const Term& model, std::string text) {
    Term result = term(model.type, std::move(text), model.dtype);
    result.count = model.count;
    return result;
  }

  Term call(std::string_view function, const Term& model, const std::vector<Term>& args) {
    std::vector<std::string> texts(args.size());
    std::ranges::transform(args, texts.begin(), &Term::text);
    return like(model, fmt::format("{}({})", function, join(texts)));
  }

  Term apply(Operator op, const Term& model, const std::vector<Term>& args) {
    if (op.looseness == 0) {
      return call(op.symbol, model, args);
    }
    Term result = like(model, fmt::format("{} {} {}", operand_text(args[0], op.looseness),
                                          op.symbol, operand_text(args[1], op.looseness - 1)));
    result.looseness = op.looseness;
    return result;
  }

  Term declare(std::string_view qualifier, std::string_view name, const Term& value) {
    Term named = like(value, unique(name));
    line(fmt::format("{}{} {} = {};", qualifier, type_of(value), named.text, value.text));
    return named;
  }

  void block(std::string_view head, const Body& body) {
    line(fmt::format("{} {{", head));
    indent_ += 2;
    body();
    indent_ -= 2;
    line("}");
  }

  void line(std::string_view text) { lines_.append(indent_, ' ').append(text).append("\n"); }

  std::string unique(std::string_view name) {
    const int earlier = name_counts_[std::string(name)]++;
    return earlier == 0 ? std::string(name) : fmt::format("{}_{}", name, earlier);
  }

  CppAccessors accessors_;
  std::vector<std::string> kernels_;
  // Of the kernel that is being written.
  std::string lines_;
  size_t indent_ = 0;
  std::map<std::string, int> name_counts_;
  std::vector<std::string> variables_;
};

}  // namespace

std::unique_ptr<Writer> make_cpp_writer(std::span<const Part> parts) {
  return std::make_unique<CppWriter>(parts);
}

}  // namespace nj::cuda
