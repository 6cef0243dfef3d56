#include "compiler/targets/cpu/effects.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>

#include "compiler/targets/cpu/stretch.h"
#include "runtime/core/cpu_abi.h"

namespace nj::cpu {
namespace {

class Effects {
 public:
  Effects(Emission& emission, const Row& row, Stretch& stretch)
      : emission_(emission),
        writer_(emission.writer),
        program_(emission.program),
        row_(row),
        stretch_(stretch) {}

  // An output may be written in the place of an input, so every load comes before every store. That
  // also keeps each output's stores together, which non-temporal ones need to fill whole lines.
  void write(const std::vector<ir::Value>& effects) {
    std::map<ir::Value, Vals> encoded;
    for (size_t chunk = 0; chunk < stretch_.chunk_count(); ++chunk) {
      for (const ir::Value effect : effects) {
        const ir::Node& node = program_[effect];
        if (node.kind == ir::Kind::column_sum && row_.scratch.contains(effect)) {
          add_to_column_sum(effect, chunk);
        } else if (node.kind == ir::Kind::column_sum) {
          const Val zeros =
              writer_.constant(emission_.expressions.type(emission_.schedule.chunk_lanes), 0);
          encoded[effect].push_back(
              emission_.chunks.encode({add_term(node, chunk, zeros)}, node.dtype));
        } else if (node.shape != ir::Shape::group) {
          encoded[effect].push_back(encode_chunk(node, chunk));
        } else if (chunk == 0) {
          encoded[effect] = {
              emission_.expressions.encode(stretch_.of_groups(node.args[0]), node.dtype)};
        }
      }
    }
    for (const auto& entry : encoded) {
      const ir::Node& node = program_[entry.first];
      when_stored(writer_, row_, node.operand, [&] { store(node, entry.second); });
    }
  }

 private:
  Val encode_chunk(const ir::Node& store, size_t chunk) {
    const ir::Node& source = program_[store.args[0]];
    if (source.dtype == store.dtype && rounds_by_packing(emission_.schedule, source)) {
      return stretch_.packed(store.args[0], chunk);
    }
    Vals parts;
    for (const ir::Value arg : store.args) {
      parts.push_back(stretch_.value(arg, chunk));
    }
    return emission_.chunks.encode(parts, store.dtype, store.bounded);
  }

  Val add_term(const ir::Node& column_sum, size_t chunk, const Val& total) {
    const ir::Value term = column_sum.args[0];
    if (const ir::Node& node = program_[term]; node.kind == ir::Kind::mul) {
      const Val first = stretch_.value(node.args[0], chunk);
      return emission_.expressions.mul_add(first, stretch_.value(node.args[1], chunk), total);
    }
    return writer_.apply("arith.addf", {total, stretch_.value(term, chunk)});
  }

  void add_to_column_sum(ir::Value column_sum, size_t chunk) {
    const Val& sums = row_.scratch.at(column_sum);
    const Val total = emission_.load_scratch(sums, stretch_.chunk(chunk), program_.arithmetic);
    emission_.store_scratch(sums, stretch_.chunk(chunk),
                            add_term(program_[column_sum], chunk, total));
  }

  void store(const ir::Node& node, const Vals& encoded) {
    if (program_.operands[node.operand].block.columns > 0) {
      store_field(node, encoded);
    } else if (node.shape == ir::Shape::group) {
      store_scales(node, encoded.front());
    } else {
      store_chunks(node, encoded);
    }
  }

  // How many times `columns` come before the stretch.
  Val count_before(int64_t columns) {
    return writer_.apply("arith.divui", {stretch_.chunk(0).stretch_column, writer_.index(columns)});
  }

  void store_field(const ir::Node& node, const Vals& encoded) {
    const Block& block = program_.operands[node.operand].block;
    const Val first_block =
        writer_.advance(row_.pointers.at(node.operand), count_before(block.columns), block.bytes);
    const auto store_at = [&](int64_t column, const Val& values) {
      const int64_t within = bytes_of(node.dtype, column % block.columns);
      const int64_t offset = (column / block.columns * block.bytes) + node.offset + within;
      writer_.store(writer_.advance(first_block, offset), values, 1);
    };
    if (node.shape == ir::Shape::group) {
      const int64_t in_block = block.columns / node.group;
      for (int64_t first = 0; first < encoded.front().type.lanes; first += in_block) {
        store_at(first * node.group, writer_.slice(encoded.front(), first, in_block));
      }
      return;
    }
    for (size_t index = 0; index < encoded.size(); ++index) {
      const Chunk& chunk = stretch_.chunk(index);
      store_at(chunk.offset, writer_.slice(encoded[index], 0, bytes_of(node.dtype, chunk.count)));
    }
  }

  // A stretch starts at a multiple of its own count of groups, so it splits no run unevenly.
  void store_scales(const ir::Node& node, const Val& encoded) {
    const OperandType& type = program_.operands[node.operand];
    const Val& pointer = row_.pointers.at(node.operand);
    const int64_t size = size_of(node.dtype);
    const Val first_group = count_before(node.group);
    if (!type.is_arranged()) {
      writer_.store(writer_.advance(pointer, first_group, size), encoded, size);
      return;
    }
    const Val run_scales = writer_.index(type.run_scales());
    for (int64_t first = 0; first < encoded.type.lanes; first += type.run_scales()) {
      const Val group = writer_.apply("arith.addi", {first_group, writer_.index(first)});
      const Val run = writer_.apply("arith.divui", {group, run_scales});
      const Val start = writer_.advance(
          pointer, writer_.apply("arith.muli", {run, row_.run_strides.at(node.operand)}));
      const int64_t count = std::min(type.run_scales(), encoded.type.lanes - first);
      writer_.store(writer_.advance(start, writer_.apply("arith.remui", {group, run_scales}), size),
                    writer_.slice(encoded, first, count), size);
    }
  }

  // A non-temporal store is slow however few bytes it has, so they are as wide as the rows allow.
  // The choice is made inside the loop, since a loop for each would multiply the time to compile.
  void store_chunks(const ir::Node& node, const Vals& encoded) {
    const auto store_all = [&](int64_t stream_alignment) {
      for (size_t chunk = 0; chunk < encoded.size(); ++chunk) {
        emission_.chunks.store(row_.pointers.at(node.operand), stretch_.chunk(chunk), node.dtype,
                               encoded[chunk], stream_alignment);
      }
    };
    const auto through_cache = [&] {
      stretch_.prefetch(node.operand);
      store_all(0);
    };
    if (!row_.stream_alignments.contains(node.operand)) {
      through_cache();
      return;
    }
    const Val& alignment = row_.stream_alignments.at(node.operand);
    const auto stream_if_aligned = [&](int64_t bytes, const std::function<void()>& otherwise) {
      const Val least = writer_.define({"i8"}, fmt::format("arith.constant {} : i8", bytes));
      writer_.choose(
          writer_.compare("uge", alignment, least), [&] { store_all(bytes); }, otherwise);
    };
    const auto stream_narrowly = [&] { stream_if_aligned(kStreamAlignment, through_cache); };
    const int64_t widest = std::min(emission_.processor.vector_bytes, encoded.front().type.bytes());
    if (widest > kStreamAlignment) {
      stream_if_aligned(widest, stream_narrowly);
    } else {
      stream_narrowly();
    }
  }

  Emission& emission_;
  mlir_text::Writer& writer_;
  const ir::Program& program_;
  const Row& row_;
  Stretch& stretch_;
};

}  // namespace

void write_effects(Emission& emission, const Row& row, const ir::Sweep& sweep,
                   const Val& first_column, int64_t columns) {
  Stretch stretch(emission, row, sweep, first_column, columns);
  Effects(emission, row, stretch).write(sweep.effects);
}

void write_all_effects(Emission& emission, const Row& row, const ir::Sweep& sweep,
                       const std::optional<Columns>& columns) {
  if (sweep.effects.empty()) {
    return;
  }
  emission.for_each_stretch(columns, {}, [&](const Val& column, int64_t count, const Vals& none) {
    write_effects(emission, row, sweep, column, count);
    return none;
  });
}

}  // namespace nj::cpu
