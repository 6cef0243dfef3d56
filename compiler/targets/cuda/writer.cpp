#include "compiler/targets/cuda/writer.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstddef>

#include "runtime/core/cuda_abi.h"
#include "runtime/core/numeric.h"

namespace nj::cuda {
namespace {

bool is_real(const Term& term) {
  return term.type == Type::real || term.type == Type::reals;
}

constexpr int kFirstFp4Capability = 100;

Term constant_for(const Term& other, int64_t value) {
  return other.writer->integer(value, other.type == Type::offset ? Type::offset : Type::index);
}

Term apply(ir::Kind kind, IntegerOp op, const Term& a, const Term& b) {
  return is_real(a) ? a.writer->arithmetic(kind, {a, b}) : a.writer->integer_op(op, a, b);
}

}  // namespace

Term Writer::arithmetic(ir::Kind kind, const std::vector<Term>& args) {
  return compute({.kind = kind}, args);
}

Term Writer::load_one(const Term& pointer, const Term& wanted) {
  return element(widen(load(pointer, {.count = 1, .bytes = size_of(pointer.dtype)}, wanted)), 0);
}

void Writer::store_one(const Term& pointer, const Term& real) {
  store(pointer, {.count = 1, .bytes = size_of(pointer.dtype)}, spread(real, 1));
}

void Writer::when(const Term& flag, const Body& body) {
  if (flag.known == 1) {
    body();
  } else {
    branch(flag, body);
  }
}

Term operator+(const Term& a, const Term& b) {
  if (a.known == 0 || b.known == 0) {
    return b.known == 0 ? a : b;
  }
  return apply(ir::Kind::add, IntegerOp::add, a, b);
}

Term operator-(const Term& a, const Term& b) {
  return apply(ir::Kind::sub, IntegerOp::sub, a, b);
}

Term operator*(const Term& a, const Term& b) {
  return a.known == 0 || b.known == 1 ? a : apply(ir::Kind::mul, IntegerOp::mul, a, b);
}

Term operator/(const Term& a, const Term& b) {
  return b.known == 1 ? a : apply(ir::Kind::div, IntegerOp::div, a, b);
}

Term operator+(const Term& a, int64_t b) {
  return a + constant_for(a, b);
}

Term operator*(const Term& a, int64_t b) {
  return a * constant_for(a, b);
}

Term operator/(const Term& a, int64_t b) {
  return a / constant_for(a, b);
}

Term operator%(const Term& a, int64_t b) {
  return b == 1 ? constant_for(a, 0) : a.writer->integer_op(IntegerOp::rem, a, constant_for(a, b));
}

Term operator<(const Term& a, const Term& b) {
  return a.writer->integer_op(IntegerOp::less, a, b);
}

Term operator<(const Term& a, int64_t b) {
  return a.known && *a.known < b ? a.writer->always() : a < constant_for(a, b);
}

Term both(const Term& a, const Term& b) {
  if (a.known == 1 || b.known == 1) {
    return b.known == 1 ? a : b;
  }
  return a.writer->integer_op(IntegerOp::both, a, b);
}

Term masked(const Term& flag, const Term& value) {
  return flag.known == 1 ? value : flag.writer->select(flag, value, flag.writer->real(0));
}

int64_t Writer::tail_words(const ir::Program& program) const {
  using Tail = KernelArguments::Tail;
  const int64_t extents = std::ranges::count_if(program.operands, &OperandType::has_extent);
  size_t bytes = program.eps_count() > 1 ? sizeof(Tail::more_eps) : 0;
  if (extents > 0 || parts_.size() > 1) {
    bytes = offsetof(Tail, extents) + (extents * sizeof(KernelArguments::Extent));
  }
  return static_cast<int64_t>(bytes / sizeof(int64_t));
}

Json::Array Writer::describe_parts() const {
  Json::Array all;
  for (const Part& part : parts_) {
    all.emplace_back(
        Json::Object{{"width", part.program->width}, {"schedule", describe(part.schedule)}});
  }
  return all;
}

Json::Array Writer::quantized_floats(int first_fp8_capability) const {
  Json::Array formats;
  for (const Part& part : parts_) {
    for (const ir::Node& node : part.program->nodes) {
      const Format& format = format_of(node.dtype);
      const int exponent_bits = format.bits - 1 - format.mantissa_bits;
      const bool is_fp8 = format.bits == 8;
      const Json entry = Json::Object{
          {"name", format.name},
          {"ptx_name", fmt::format("e{}m{}", exponent_bits, format.mantissa_bits)},
          {"bits", format.bits},
          {"is_fp8", is_fp8},
          {"has_conversion", capability() >= (is_fp8 ? first_fp8_capability : kFirstFp4Capability)},
          {"mantissa_bits", format.mantissa_bits},
          {"exponent_bias", format.exponent_bias},
          {"largest", format.largest}};
      if (is_quantized_float(node.dtype) && std::ranges::count(formats, entry) == 0) {
        formats.push_back(entry);
      }
    }
  }
  return formats;
}

bool converts_to_fp4(std::span<const Part> parts) {
  return std::ranges::any_of(parts, [](const Part& part) {
    return part.schedule.capability >= kFirstFp4Capability &&
           std::ranges::count(part.program->nodes, DType::f4e2m1, &ir::Node::dtype) > 0;
  });
}

void follow_predecessor(Writer& writer, int capability) {
  if (capability >= kDependentLaunchCapability) {
    writer.statement(Statement::follow_predecessor);
  }
}

Term SharedMemory::allocate(Writer& writer, std::string_view name, int64_t count, DType dtype) {
  const int64_t start = bytes_;
  bytes_ += round_up(count * size_of(dtype), kWidestAccess);
  return writer.let(name, writer.shared_pointer(start, dtype));
}

}  // namespace nj::cuda
