#include "compiler/targets/cuda/writer.h"

#include <fmt/core.h>

#include <algorithm>

#include "runtime/core/cuda_abi.h"
#include "runtime/core/numeric.h"

namespace nj::cuda {
namespace {

bool is_real(const Term& term) {
  return term.type == Type::real || term.type == Type::reals;
}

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
  return first(widen(load(pointer, {.count = 1, .bytes = size_of(pointer.dtype)}, wanted)));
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

Json::Array quantized_floats(const ir::Program& program) {
  Json::Array formats;
  for (const OperandType& type : program.operands) {
    const Format& format = format_of(type.dtype);
    const int exponent_bits = format.bits - 1 - format.mantissa_bits;
    const Json entry =
        Json::Object{{"name", format.name},
                     {"ptx_name", fmt::format("e{}m{}", exponent_bits, format.mantissa_bits)},
                     {"mantissa_bits", format.mantissa_bits},
                     {"exponent_bias", format.exponent_bias},
                     {"largest", format.largest}};
    if (is_quantized_float(type.dtype) && std::ranges::count(formats, entry) == 0) {
      formats.push_back(entry);
    }
  }
  return formats;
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
