#include "compiler/targets/cpu/emission.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <numeric>

#include "runtime/core/cpu_abi.h"
#include "runtime/core/numeric.h"

namespace nj::cpu {
namespace {

// The API promises no more of a workspace.
int64_t scratch_alignment(const mlir_text::Type& chunk) {
  return std::min<int64_t>(16, chunk.bytes());
}

}  // namespace

int64_t Emission::padded_width() const {
  return round_up(program.width, schedule.chunk_lanes);
}

int64_t Emission::slice_count() const {
  return schedule.slice_columns > 0 ? ceil_div(program.width, schedule.slice_columns) : 0;
}

Columns Emission::slice_columns(const Val& slice) {
  const Val length = writer.index(schedule.slice_columns);
  const Val begin = writer.apply("arith.muli", {slice, length});
  const Val limit = writer.apply("arith.addi", {begin, length});
  return {.begin = begin, .end = writer.apply("arith.minsi", {limit, writer.index(program.width)})};
}

Vals Emission::for_each_stretch(const std::optional<Columns>& columns, Vals initial,
                                const StretchBody& body) {
  const int64_t length = schedule.stretch_columns;
  const int64_t rest = program.width % length;
  const Val whole_end = writer.index(program.width - rest);
  if (program.width > rest) {
    const Val begin = columns ? columns->begin : writer.index(0);
    const Val end = columns ? writer.apply("arith.minsi", {columns->end, whole_end}) : whole_end;
    initial = writer.loop(begin, end, length, initial, [&](const Val& column, const Vals& carried) {
      return body(column, length, carried);
    });
  }
  if (rest == 0) {
    return initial;
  }
  const auto write_rest = [&](const Val& /*column*/, const Vals& carried) {
    return body(whole_end, rest, carried);
  };
  // That loop runs once if the columns reach the end of the row.
  return columns ? writer.loop(whole_end, columns->end, length, initial, write_rest)
                 : write_rest(whole_end, initial);
}

void Emission::pin(const Val& chunk) {
  const int64_t half = chunk.type.lanes / 2;
  for (const int64_t first : {int64_t{0}, half}) {
    // Naming the start of a register is enough, and fits one of any size.
    const Val vector = writer.slice(chunk, first, 16 / chunk.type.with_lanes(1).bytes());
    writer.line(fmt::format(R"(llvm.inline_asm has_side_effects "", "{}" {} : ({}) -> ())",
                            processor.vector_registers, vector.name, vector.type.text()));
  }
}

Val Emission::allocate(int64_t bytes) {
  return writer.define(
      {"!llvm.ptr"},
      fmt::format("llvm.alloca %one x !llvm.array<{} x i8> {{alignment = {}}} : (i64) -> !llvm.ptr",
                  bytes, std::min<uint64_t>(std::bit_ceil<uint64_t>(bytes), kCacheLineBytes)));
}

Val Emission::load_scratch(const Val& row, const Chunk& chunk, DType dtype) {
  const mlir_text::Type type{mlir_text::storage_element(dtype), schedule.chunk_lanes};
  return writer.load(address_of(writer, row, chunk, size_of(dtype)), type, scratch_alignment(type));
}

void Emission::store_scratch(const Val& row, const Chunk& chunk, const Val& value) {
  const int64_t size = value.type.with_lanes(1).bytes();
  writer.store(address_of(writer, row, chunk, size), value, scratch_alignment(value.type));
}

Val Emission::load_argument(size_t offset, const mlir_text::Type& type) {
  const Val arguments = mlir_text::named_pointer("%arguments");
  return writer.load(writer.advance(arguments, static_cast<int64_t>(offset)), type,
                     std::gcd(static_cast<int64_t>(offset), 8));
}

Val Emission::load_buffer_field(size_t operand, size_t offset, const mlir_text::Type& type) {
  return load_argument(offset_of_operand(operand) + offset, type);
}

void when_stored(mlir_text::Writer& writer, const Row& row, size_t operand,
                 const std::function<void()>& stores) {
  if (row.has_place.contains(operand)) {
    writer.when(row.has_place.at(operand), stores);
  } else {
    stores();
  }
}

}  // namespace nj::cpu
