#include "compiler/targets/cpu/stretch.h"

#include <fmt/core.h>

#include <algorithm>

#include "compiler/targets/cpu/pairs.h"
#include "runtime/core/cpu_abi.h"

namespace nj::cpu {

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
  const int64_t lanes = emission_.schedule.chunk_lanes;
  const int64_t group = emission_.program[value].group;
  const Val narrow = narrow_value(value, chunk);
  if (group == 0) {
    return emission_.writer.splat(narrow, lanes);
  }
  const auto group_of = [&](int64_t lane) {
    const int64_t column = chunks_[chunk].offset + emission_.chunks.column_of(lane);
    return std::min(column, columns_ - 1) / group;
  };
  return emission_.writer.shuffle(narrow, narrow, lanes_from(lanes, group_of));
}

// Leaves a uniform value with a single lane, and a group's with one for each group.
Val Stretch::narrow_value(ir::Value value, size_t chunk) {
  const ir::Node& node = emission_.program[value];
  if (is_uniform(node)) {
    return row_.uniforms.at(value);
  }
  const std::pair key(value, node.shape == ir::Shape::group ? 0 : chunk);
  if (!known_.contains(key)) {
    known_.emplace(key, evaluate(value, key.second));
  }
  return known_.at(key);
}

Val Stretch::evaluate(ir::Value value, size_t chunk) {
  const ir::Node& node = emission_.program[value];
  if (rounds_by_packing(emission_.schedule, node)) {
    return emission_.chunks.decode(packed(value, chunk), node.dtype);
  }
  if (std::ranges::count(sweep_.restored, value) > 0) {
    if (node.shape == ir::Shape::group) {
      const mlir_text::Type type = emission_.expressions.type(columns_ / node.group);
      return emission_.writer.load(staged_groups(value), type, type.with_lanes(1).bytes());
    }
    return emission_.load_scratch(row_.scratch.at(value), chunks_[chunk],
                                  emission_.program.arithmetic);
  }
  switch (node.kind) {
    case ir::Kind::load:
      return emission_.chunks.load(row_.pointers.at(node.operand), chunks_[chunk], node.dtype,
                                   node.part);
    case ir::Kind::lookup:
      return look_up(emission_, node, row_.table_rows.at(node.operand).at(node.plane),
                     chunks_[chunk]);
    case ir::Kind::column_number:
      return column_numbers(node.columns, chunk);
    case ir::Kind::turn:
      return turn(emission_, node.pairing, chunks_[chunk],
                  [&](size_t other) { return this->value(node.args[0], other); });
    case ir::Kind::exp:
      return exp_of_neighbours(value, chunk);
    case ir::Kind::max_abs:
    case ir::Kind::sum:
      return fold_groups(node);
    default:
      break;
  }
  Vals args;
  for (const ir::Value arg : node.args) {
    args.push_back(node.shape == ir::Shape::group ? narrow_value(arg, chunk)
                                                  : this->value(arg, chunk));
  }
  if (node.kind == ir::Kind::keep_first) {
    const Val rest = args.size() > 1 ? args[1] : emission_.writer.constant(args[0].type, 0);
    return emission_.chunks.keep_first(args[0], chunks_[chunk], node.columns, rest);
  }
  const auto is_exp = [&](ir::Value arg) { return emission_.program[arg].kind == ir::Kind::exp; };
  if (node.kind == ir::Kind::add && std::ranges::any_of(node.args, is_exp)) {
    // It may fuse with exp's last product, and with no other.
    return emission_.writer.define(
        args[0].type,
        fmt::format("arith.addf {} fastmath<contract> : {}", names_of(args), args[0].type.text()));
  }
  return emission_.expressions.evaluate(node, args);
}

// Each operation of exp waits for the one before. The processor keeps busy only if the chains of
// several vectors take turns in the code.
Val Stretch::exp_of_neighbours(ir::Value exp, size_t chunk) {
  constexpr size_t kChunksTogether = 2;
  const ir::Node& node = emission_.program[exp];
  const size_t first = chunk / kChunksTogether * kChunksTogether;
  Vals args;
  for (size_t other = first; other < std::min(first + kChunksTogether, chunks_.size()); ++other) {
    args.push_back(value(node.args[0], other));
  }
  const Val all = emission_.expressions.evaluate(node, {emission_.writer.concatenate(args)});
  const int64_t lanes = emission_.schedule.chunk_lanes;
  for (int64_t index = 0; index < std::ssize(args); ++index) {
    known_.emplace(std::pair(exp, first + index),
                   emission_.writer.slice(all, index * lanes, lanes));
  }
  return known_.at({exp, chunk});
}

// Each group first gets neighbouring lanes of one long vector, and then all are folded together.
Val Stretch::fold_groups(const ir::Node& node) {
  mlir_text::Writer& writer = emission_.writer;
  const ir::Node& source = emission_.program[node.args[0]];
  const bool is_max = node.kind == ir::Kind::max_abs;
  const bool is_packed = is_max && rounds_by_packing(emission_.schedule, source);
  const std::string_view operation = is_max ? "arith.maxsi" : "arith.addf";
  const int64_t lanes = emission_.schedule.chunk_lanes;
  const auto lanes_of = [&](size_t chunk) {
    if (is_packed) {
      return packed_magnitudes(node.args[0], chunk);
    }
    const Val plain = value(node.args[0], chunk);
    Val all = is_max ? magnitude_bits(writer, plain) : plain;
    if (!emission_.schedule.paired) {
      return all;
    }
    return writer.apply(operation,
                        {writer.slice(all, 0, lanes / 2), writer.slice(all, lanes / 2, lanes / 2)});
  };
  const auto chunks_in_group = static_cast<size_t>(std::max<int64_t>(node.group / lanes, 1));
  Vals parts;
  for (size_t chunk = 0; chunk < chunks_.size(); ++chunk) {
    const Val next = lanes_of(chunk);
    if (chunk % chunks_in_group == 0) {
      parts.push_back(next);
    } else {
      parts.back() = writer.apply(operation, {parts.back(), next});
    }
  }
  const int64_t groups = std::ssize(chunks_) * lanes / node.group;
  const Val folded = writer.slice(fold_lanes(writer, operation, writer.concatenate(parts), groups),
                                  0, columns_ / node.group);
  return is_packed
             ? emission_.expressions.decode(folded, source.dtype)
             : writer.cast("arith.bitcast", folded, emission_.expressions.type(folded.type.lanes));
}

// Every stretch starts at a multiple of the period.
Val Stretch::column_numbers(int64_t period, size_t chunk) {
  const int64_t lanes = emission_.schedule.chunk_lanes;
  const Val numbers = emission_.writer.integers(lanes_from(lanes, [&](int64_t lane) {
    return (chunks_[chunk].offset + emission_.chunks.column_of(lane)) % period;
  }));
  return emission_.writer.cast("arith.sitofp", numbers, emission_.expressions.type(lanes));
}

Val Stretch::packed(ir::Value round, size_t chunk) {
  const std::pair key(round, chunk);
  if (!packed_.contains(key)) {
    const ir::Node& node = emission_.program[round];
    packed_.emplace(key,
                    std::ranges::count(sweep_.restored, round) > 0
                        ? emission_.load_scratch(row_.scratch.at(round), chunks_[chunk], node.dtype)
                        : encode(node.args[0], chunk, node.dtype));
  }
  return packed_.at(key);
}

// Arithmetic makes a NaN quiet, which packing relies on. A value as it was loaded has met none.
Val Stretch::encode(ir::Value value, size_t chunk, DType dtype) {
  const ir::Node& node = emission_.program[value];
  const Val lanes = this->value(value, chunk);
  const bool may_signal = emission_.schedule.paired && has_operand(node) && node.dtype != dtype;
  return emission_.chunks.encode(
      {may_signal ? emission_.expressions.without_payload(lanes) : lanes}, dtype);
}

Val Stretch::packed_magnitudes(ir::Value round, size_t chunk) {
  mlir_text::Writer& writer = emission_.writer;
  const Val bits = packed(round, chunk);
  const Val masks = writer.integers(lanes_from(
      bits.type.lanes, [&](int64_t column) { return column < chunks_[chunk].count ? 0x7FFF : 0; }));
  return writer.apply("arith.andi", {bits, writer.cast("arith.trunci", masks, bits.type)});
}

// Where the stretch's first group lies in a staged value.
Val Stretch::staged_groups(ir::Value value) {
  mlir_text::Writer& writer = emission_.writer;
  const Val first = writer.apply("arith.divui", {chunks_.front().stretch_column,
                                                 writer.index(emission_.program[value].group)});
  return writer.advance(row_.scratch.at(value), first, size_of(emission_.program.arithmetic));
}

void Stretch::save(size_t chunk) {
  for (const ir::Value saved : sweep_.saved) {
    const ir::Node& node = emission_.program[saved];
    if (node.shape != ir::Shape::group) {
      const bool is_packed = rounds_by_packing(emission_.schedule, node);
      emission_.store_scratch(row_.scratch.at(saved), chunks_[chunk],
                              is_packed ? packed(saved, chunk) : value(saved, chunk));
    } else if (chunk + 1 == chunks_.size()) {
      emission_.writer.store(staged_groups(saved), of_groups(saved),
                             size_of(emission_.program.arithmetic));
    }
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
