#include "compiler/targets/cuda/writer.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <utility>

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
  if (!is_real(a) && a.known && b.known && (op == IntegerOp::add || op == IntegerOp::mul)) {
    return constant_for(a, op == IntegerOp::add ? *a.known + *b.known : *a.known * *b.known);
  }
  return is_real(a) ? a.writer->arithmetic(kind, {a, b}) : a.writer->integer_op(op, a, b);
}

}  // namespace

Term Writer::arithmetic(ir::Kind kind, const std::vector<Term>& args) {
  return compute({.kind = kind}, args);
}

void Writer::execute(std::string name, std::vector<std::string> lines,
                     const std::vector<Term>& inputs) {
  embed({.name = std::move(name), .lines = std::move(lines), .has_effects = true}, inputs,
        {.type = Type::nothing});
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
  return b.known == 0 ? a : apply(ir::Kind::sub, IntegerOp::sub, a, b);
}

Term operator*(const Term& a, const Term& b) {
  return a.known == 0 || b.known == 1 ? a : apply(ir::Kind::mul, IntegerOp::mul, a, b);
}

Term operator/(const Term& a, const Term& b) {
  if (!is_real(a) && a.known && b.known) {
    return constant_for(a, *a.known / *b.known);
  }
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
  if (a.known) {
    return constant_for(a, *a.known % b);
  }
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
    all.emplace_back(Json::Object{{"width", part.program->width},
                                  {"schedule", describe(*part.program, part.schedule)}});
  }
  return all;
}

Term packed_type(DType dtype, int64_t count) {
  return {.type = Type::packed, .dtype = dtype, .count = count};
}

int64_t words_of(const Term& packed) {
  return ceil_div(bytes_of(packed.dtype, packed.count), kWordBytes);
}

std::string ptx_literal(double value) {
  return fmt::format("0f{:08X}", std::bit_cast<uint32_t>(static_cast<float>(value)));
}

Term word_of(const Term& wide, int word) {
  const Ptx ptx{.name = word == 0 ? "lower_word" : "upper_word",
                .lines = {word == 0 ? "cvt.u32.u64 $0, $1;" : ".reg .b32 t; mov.b64 {t, $0}, $1;"}};
  return wide.writer->embed(ptx, {wide}, {.type = Type::index});
}

int64_t SharedMemory::reserve(int64_t bytes) {
  return std::exchange(bytes_, bytes_ + round_up(bytes, kWidestAccess));
}

Term SharedMemory::allocate(Writer& writer, std::string_view name, int64_t count, DType dtype) {
  return writer.let(name, writer.shared_pointer(reserve(count * size_of(dtype)), dtype));
}

}  // namespace nj::cuda
