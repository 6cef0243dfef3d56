#include "compiler/targets/cpu/stretch.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>

#include "runtime/core/cpu_abi.h"

namespace nj::cpu {

Val fold_lanes(mlir_text::Writer& writer, std::string_view operation, Val value, int64_t parts) {
  for (int64_t half = value.type.lanes / parts / 2; half > 0; half /= 2) {
    const auto halves = [&](int64_t first) {
      const auto source_of = [&](int64_t lane) {
        return (lane / half * 2 * half) + first + (lane % half);
      };
      return writer.shuffle(value, value, lanes_from(parts * half, source_of));
    };
    value = writer.apply(operation, {halves(0), halves(half)});
  }
  return value;
}

Val magnitude_bits(mlir_text::Writer& writer, const Val& value) {
  return writer.cast("arith.bitcast", writer.apply("math.absf", {value}),
                     value.type.with_element(value.type.element == "f64" ? "i64" : "i32"));
}

void store_single(Emission& emission, const Val& pointer, const Val& value, DType dtype) {
  emission.writer.store(pointer, emission.expressions.encode(value, dtype), size_of(dtype));
}

Stretch::Stretch(Emission& emission, const Row& row, const ir::Sweep& sweep,
                 const Val& first_column, int64_t columns)
    : emission_(emission), row_(row), sweep_(sweep), columns_(columns) {
  const int64_t lanes = emission.schedule.chunk_lanes;
  for (int64_t offset = 0; offset < columns; offset += lanes) {
    chunks_.push_back({.stretch_column = first_column,
                       .offset = offset,
                       .count = std::min(lanes, columns - offset)});
  }
  for (size_t operand = 0; !emission.program.operands[operand].is_output; ++operand) {
    prefetch(operand);
  }
}

Val Stretch::value(ir::Value value, size_t chunk) {
  return emission_.writer.splat(narrow_value(value, chunk), emission_.schedule.chunk_lanes);
}

// Leaves a value that is the same in all lanes with a single one.
Val Stretch::narrow_value(ir::Value value, size_t chunk) {
  const ir::Node& node = emission_.program[value];
  if (is_uniform(node)) {
    return row_.uniforms.at(value);
  }
  // A group's value belongs to its first chunk.
  const std::pair key(value, chunk - (chunk % chunks_in_group(node)));
  if (!known_.contains(key)) {
    known_.emplace(key, evaluate(value, key.second));
  }
  return known_.at(key);
}

// A stretch that has groups is exactly the largest of them.
size_t Stretch::chunks_in_group(const ir::Node& node) const {
  return static_cast<size_t>(std::max<int64_t>(node.group / emission_.schedule.chunk_lanes, 1));
}

Val Stretch::evaluate(ir::Value value, size_t chunk) {
  mlir_text::Writer& writer = emission_.writer;
  const ir::Node& node = emission_.program[value];
  if (rounds_by_packing(emission_.schedule, node)) {
    return emission_.chunks.decode(packed(value, chunk), node.dtype);
  }
  if (std::ranges::count(sweep_.restored, value) > 0) {
    return emission_.load_scratch(row_.scratch.at(value), chunks_[chunk],
                                  emission_.program.arithmetic);
  }
  if (node.kind == ir::Kind::load) {
    return emission_.chunks.load(row_.pointers.at(node.operand), chunks_[chunk], node.dtype,
                                 node.part);
  }
  if (node.kind == ir::Kind::max_abs) {
    Val largest = magnitude_bits(writer, this->value(node.args[0], chunk));
    for (size_t other = chunk + 1; other < chunk + chunks_in_group(node); ++other) {
      const Val next = magnitude_bits(writer, this->value(node.args[0], other));
      largest = writer.apply("arith.maxsi", {largest, next});
    }
    return writer.cast("arith.bitcast", fold_lanes(writer, "arith.maxsi", largest),
                       emission_.expressions.type(1));
  }
  if (node.kind == ir::Kind::keep_first) {
    return emission_.chunks.keep_first(this->value(node.args[0], chunk), chunks_[chunk],
                                       node.columns);
  }
  Vals args;
  for (const ir::Value arg : node.args) {
    args.push_back(narrow_value(arg, chunk));
  }
  return emission_.expressions.evaluate(node, args);
}

// A rounded value as memory holds it.
Val Stretch::packed(ir::Value round, size_t chunk) {
  const std::pair key(round, chunk);
  if (!packed_.contains(key)) {
    const ir::Node& node = emission_.program[round];
    packed_.emplace(key,
                    std::ranges::count(sweep_.restored, round) > 0
                        ? emission_.load_scratch(row_.scratch.at(round), chunks_[chunk], node.dtype)
                        : emission_.chunks.encode({value(node.args[0], chunk)}, node.dtype));
  }
  return packed_.at(key);
}

void Stretch::save(size_t chunk) {
  for (const ir::Value saved : sweep_.saved) {
    const bool is_packed = rounds_by_packing(emission_.schedule, emission_.program[saved]);
    emission_.store_scratch(row_.scratch.at(saved), chunks_[chunk],
                            is_packed ? packed(saved, chunk) : value(saved, chunk));
  }
}

void Stretch::write_effects() {
  // An output may be written in the place of an input, so every load comes before every store. That
  // also keeps each output's stores together, which non-temporal ones need to fill whole lines.
  const ir::Program& program = emission_.program;
  std::map<ir::Value, Vals> encoded;
  for (size_t chunk = 0; chunk < chunks_.size(); ++chunk) {
    for (const ir::Value effect : sweep_.effects) {
      const ir::Node& node = program[effect];
      if (node.kind == ir::Kind::column_sum) {
        add_to_column_sum(effect, chunk);
      } else if (node.shape != ir::Shape::group) {
        encoded[effect].push_back(encode_for(node, chunk));
      }
    }
  }
  for (const ir::Value effect : sweep_.effects) {
    if (const ir::Node& node = program[effect]; node.shape == ir::Shape::group) {
      store_groups(node);
    }
  }
  for (const auto& [effect, vectors] : encoded) {
    store(program[effect], vectors);
  }
}

// A non-temporal store is slow however few bytes it has, so they are as wide as the rows allow. The
// choice is made inside the loop, since a loop for each would multiply the time to compile.
void Stretch::store(const ir::Node& node, const Vals& encoded) {
  const auto store_chunks = [&](int64_t stream_alignment) {
    for (size_t chunk = 0; chunk < chunks_.size(); ++chunk) {
      emission_.chunks.store(row_.pointers.at(node.operand), chunks_[chunk], node.dtype,
                             encoded[chunk], stream_alignment);
    }
  };
  const auto through_cache = [&] {
    prefetch(node.operand);
    store_chunks(0);
  };
  if (!row_.stream_alignments.contains(node.operand)) {
    through_cache();
    return;
  }
  mlir_text::Writer& writer = emission_.writer;
  const Val& alignment = row_.stream_alignments.at(node.operand);
  const auto stream_if_aligned = [&](int64_t bytes, const std::function<void()>& otherwise) {
    const Val least = writer.define({"i8"}, fmt::format("arith.constant {} : i8", bytes));
    writer.choose(writer.compare("uge", alignment, least), [&] { store_chunks(bytes); }, otherwise);
  };
  stream_if_aligned(emission_.processor.vector_bytes,
                    [&] { stream_if_aligned(kStreamAlignment, through_cache); });
}

Val Stretch::encode_for(const ir::Node& store, size_t chunk) {
  const ir::Node& source = emission_.program[store.args[0]];
  if (source.dtype == store.dtype && rounds_by_packing(emission_.schedule, source)) {
    return packed(store.args[0], chunk);
  }
  Vals parts;
  for (const ir::Value arg : store.args) {
    parts.push_back(value(arg, chunk));
  }
  return emission_.chunks.encode(parts, store.dtype);
}

void Stretch::add_to_column_sum(ir::Value column_sum, size_t chunk) {
  const ir::Program& program = emission_.program;
  const ir::Value term = program[column_sum].args[0];
  const Val& sums = row_.scratch.at(column_sum);
  Val total = emission_.load_scratch(sums, chunks_[chunk], program.arithmetic);
  if (const ir::Node& node = program[term]; node.kind == ir::Kind::mul) {
    const Val first = value(node.args[0], chunk);
    total = emission_.expressions.mul_add(first, value(node.args[1], chunk), total);
  } else {
    total = emission_.writer.apply("arith.addf", {total, value(term, chunk)});
  }
  emission_.store_scratch(sums, chunks_[chunk], total);
}

void Stretch::store_groups(const ir::Node& store) {
  mlir_text::Writer& writer = emission_.writer;
  const int64_t size = size_of(store.dtype);
  const Val first =
      writer.apply("arith.divui", {chunks_.front().stretch_column, writer.index(store.group)});
  const Val pointer = writer.advance(row_.pointers.at(store.operand), first, size);
  for (size_t chunk = 0; chunk < chunks_.size(); chunk += chunks_in_group(store)) {
    store_single(emission_, writer.advance(pointer, chunks_[chunk].offset / store.group * size),
                 narrow_value(store.args[0], chunk), store.dtype);
  }
}

void Stretch::prefetch(size_t operand) {
  if (!row_.upcoming.contains(operand)) {
    return;
  }
  mlir_text::Writer& writer = emission_.writer;
  const int64_t size = size_of(emission_.program.operands[operand].dtype);
  const Row::Upcoming& upcoming = row_.upcoming.at(operand);
  const Val start = address_of(writer, upcoming.row, chunks_.front(), size);
  for (int64_t offset = 0; offset < columns_ * size; offset += kCacheLineBytes) {
    writer.line(fmt::format(
        R"("llvm.intr.prefetch"({}) <{{rw = 0 : i32, hint = 3 : i32, cache = 1 : i32}}> : (!llvm.ptr) -> ())",
        writer.advance(start, upcoming.bytes_ahead + offset).name));
  }
}

}  // namespace nj::cpu
