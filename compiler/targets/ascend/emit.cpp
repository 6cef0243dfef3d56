#include "compiler/targets/ascend/emit.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "compiler/targets/template.h"
#include "embedded/templates/ascend/block_writer.asc.h"
#include "embedded/templates/ascend/chunks.asc.h"
#include "embedded/templates/ascend/convert.asc.h"
#include "embedded/templates/ascend/copy_blocks.asc.h"
#include "embedded/templates/ascend/copy_padded.asc.h"
#include "embedded/templates/ascend/groups.asc.h"
#include "embedded/templates/ascend/kernel.asc.h"
#include "embedded/templates/ascend/reduce.asc.h"
#include "embedded/templates/ascend/rows.asc.h"
#include "embedded/templates/ascend/tiles.asc.h"
#include "embedded/templates/ascend/transfer.asc.h"
#include "runtime/core/ascend_abi.h"
#include "runtime/core/cann.h"
#include "runtime/core/numeric.h"
#include "runtime/core/text.h"

namespace nj::ascend {
namespace {

using Lines = std::vector<std::string>;

void append(Lines& lines, const Lines& more) {
  lines.insert(lines.end(), more.begin(), more.end());
}

Lines braced(const std::string& head, const Lines& body) {
  Lines lines{head + " {"};
  for (const std::string& line : body) {
    lines.push_back("  " + line);
  }
  lines.emplace_back("}");
  return lines;
}

class Emitter {
 public:
  Emitter(const ir::Program& program, const Chip& chip, const Tiling& tiling)
      : program_(program),
        chip_(chip),
        tiling_(tiling),
        writers_(block_written_outputs(program, chip)) {}

  std::string source() const {
    Json::Array operands;
    for (size_t operand = 0; operand < program_.operands.size(); ++operand) {
      operands.emplace_back(Json::Object{{"name", program_.operand_name(operand)},
                                         {"type", type_name(program_.operands[operand].dtype)}});
    }
    Json::Array epsilons;
    for (int index = 0; index < std::max(program_.eps_count(), 1); ++index) {
      epsilons.emplace_back(Json::Object{{"name", eps_name(index)}});
    }
    Lines finish;
    for (const size_t operand : writers_) {
      finish.push_back(fmt::format("{}_writer.finish();", program_.operand_name(operand)));
    }
    return render(embedded::templates_ascend_kernel_asc,
                  Json::Object{{"chip", chip_.name},
                               {"task_type", chip_.task_type},
                               {"entry", kEntryName},
                               {"tiling", join(summary(), "\n")},
                               {"primitives", primitives()},
                               {"operands", std::move(operands)},
                               {"epsilons", std::move(epsilons)},
                               {"most_rows", join(most_rows(), "\n")},
                               {"buffers", join(buffers(), "\n")},
                               {"batch", join(batch(), "\n")},
                               {"finish", join(finish, "\n")}});
  }

 private:
  bool in_chunks() const { return tiling_.residence != Residence::whole; }

  Lines summary() const {
    std::string batch = tiling_.rows == 1 ? "one row" : fmt::format("{} rows", tiling_.rows);
    if (in_chunks()) {
      batch += fmt::format(" in {} chunks of {} columns", ceil_div(program_.width, tiling_.chunk),
                           tiling_.chunk);
    }
    const bool aligned = std::ranges::all_of(program_.operands, [](const OperandType& spec) {
      return !spec.is_wide() || spec.row_bytes() % cann::kDataBlockBytes == 0;
    });
    return {"// Tiling",
            "//   cores:   equal shares of consecutive rows",
            "//   batch:   " + batch,
            fmt::format("//   inputs:  {}", tiling_.residence == Residence::streamed
                                                ? "read in each sweep"
                                                : "read once; weights once a core"),
            fmt::format("//   blocks:  {}", aligned ? "aligned" : "ragged at the end of a row"),
            fmt::format("//   buffer:  {} of {} bytes, with {} scratch buffers for {} values",
                        bytes_of(program_, chip_, tiling_), chip_.buffer_bytes,
                        tiling_.scratch.buffers.size(), tiling_.plan.temporaries.size())};
  }

  Json::Array primitives() const {
    Json::Array parts;
    const auto add = [&](std::string_view text) {
      parts.emplace_back(
          Json::Object{{"text", render(text, Json::Object{{"has_bf16", chip_.has_bf16}})}});
    };
    add(embedded::templates_ascend_rows_asc);
    add(embedded::templates_ascend_tiles_asc);
    add(embedded::templates_ascend_convert_asc);
    add(embedded::templates_ascend_reduce_asc);
    if (in_chunks()) {
      add(embedded::templates_ascend_chunks_asc);
    }
    if (!program_.groups().empty()) {
      add(embedded::templates_ascend_groups_asc);
    }
    add(chip_.has_padded_copy ? embedded::templates_ascend_copy_padded_asc
                              : embedded::templates_ascend_copy_blocks_asc);
    add(embedded::templates_ascend_transfer_asc);
    if (!writers_.empty()) {
      add(embedded::templates_ascend_block_writer_asc);
    }
    return parts;
  }

  Lines most_rows() const {
    Lines conditions;
    for (size_t operand = 0; operand < program_.operands.size(); ++operand) {
      const OperandType& type = program_.operands[operand];
      if (type.is_shared() || (type.is_output && !type.is_wide())) {
        conditions.push_back(fmt::format("{}_inner == {}", program_.operand_name(operand),
                                         type.is_output ? type.width : 0));
      }
    }
    if (tiling_.rows == 1 || conditions.empty()) {
      return {fmt::format("const uint32_t most_rows = {};", tiling_.rows)};
    }
    return {
        "// Rows go together if they share their weights and their statistics lie side by side.",
        fmt::format("const uint32_t most_rows = {} ? {} : 1;", join(conditions, " && "),
                    tiling_.rows)};
  }

  Lines buffers() const {
    Lines lines;
    for (const Queue& queue : queues_of(program_, chip_, tiling_)) {
      lines.push_back(fmt::format("{} {};", queue.type, queue.name));
      lines.push_back(
          fmt::format("pipe.InitBuffer({}, {}, {});", queue.name, queue.buffers, queue.bytes));
    }
    for (const size_t operand : writers_) {
      lines.push_back(fmt::format("BlockWriter<{}> {}_writer(pipe);",
                                  type_name(program_.operands[operand].dtype),
                                  program_.operand_name(operand)));
    }

    const std::vector<Storage>& storages = tiling_.scratch.buffers;
    lines.push_back(fmt::format("Scratch scratch[{}];", storages.size()));
    Lines clearing{"// Padding is computed on with the rest, so it needs some value."};
    const bool padded_rows = tiling_.rows > 1 && tiling_.pitch != tiling_.chunk;
    for (size_t buffer = 0; buffer < storages.size(); ++buffer) {
      const TileLayout layout = layout_of(storages[buffer], program_, tiling_);
      lines.push_back(fmt::format("const Tile {} = scratch[{}].take(pipe, {}, {}, {});",
                                  buffer_name(buffer), buffer, layout.floats, layout.pitch,
                                  layout.advance));
      if (storages[buffer] == Storage::values ||
          (storages[buffer] == Storage::tile && padded_rows)) {
        clearing.push_back(
            fmt::format("fill({}, 0.0f, {{1, {}}});", buffer_name(buffer), layout.floats));
      }
    }
    append(lines, clearing);
    lines.emplace_back();
    append(lines, constants());
    return lines;
  }

  Lines constants() const {
    Lines lines{fmt::format("constexpr uint32_t kWidth = {};", program_.width)};
    if (in_chunks()) {
      lines.push_back(fmt::format("constexpr uint32_t kChunk = {};", tiling_.chunk));
      lines.emplace_back("constexpr uint32_t kChunks = (kWidth + kChunk - 1) / kChunk;");
    }
    return lines;
  }

  Lines batch() const {
    Lines lines{"const Extent rows{1, batch.rows};"};
    for (const Section& section : tiling_.plan.sections) {
      lines.emplace_back();
      switch (section.kind) {
        case Section::Kind::weights:
          append(lines, braced(fmt::format("if ({} > 0)", count_of_moved_weights()),
                               in_chunks() ? chunk_loop(section) : pass(section, "1, kWidth")));
          break;
        case Section::Kind::values:
          append(lines, calls(section));
          break;
        case Section::Kind::sweep:
          append(lines, in_chunks() ? chunk_loop(section)
                                    : braced("/* Sweep. */", pass(section, "batch.rows, kWidth")));
          break;
      }
    }
    return lines;
  }

  // A sum, because each operand must see each batch, and || would skip some.
  std::string count_of_moved_weights() const {
    Lines terms;
    for (size_t operand = 0; operand < program_.operands.size(); ++operand) {
      if (program_.operands[operand].is_shared()) {
        terms.push_back(fmt::format("{}.moved(batch)", program_.operand_name(operand)));
      }
    }
    return join(terms, " + ");
  }

  Lines chunk_loop(const Section& section) const {
    return braced("for (uint32_t column = 0; column < kWidth; column += kChunk)",
                  pass(section, "1, smaller(kWidth - column, kChunk)"));
  }

  Lines pass(const Section& section, std::string_view extent) const {
    Lines lines{fmt::format("const Extent part{{{}}};", extent)};
    if (std::ranges::count(section.calls, "max_groups", &Call::callee) > 0) {
      for (const int64_t group : program_.groups()) {
        lines.push_back(
            fmt::format("const Extent groups{0}{{1, part.rows * part.width / {0}}};", group));
      }
    }
    append(lines, calls(section));
    return lines;
  }

  Lines calls(const Section& section) const {
    Lines lines;
    for (const Call& call : section.calls) {
      Lines arguments;
      if (call.result) {
        arguments.push_back(argument(*call.result));
      }
      for (const Temporary input : call.inputs) {
        arguments.push_back(argument(input));
      }
      if (call.work) {
        arguments.push_back(argument(*call.work));
      }
      lines.push_back(fmt::format("{}({}, {});", call.callee, join(arguments), call.rest));
    }
    return lines;
  }

  std::string argument(Temporary temporary) const {
    const bool sliced = in_chunks() && tiling_.plan.temporaries[temporary] == Storage::line;
    return buffer_name(tiling_.scratch.buffer_of[temporary]) + (sliced ? ".from(column)" : "");
  }

  std::string buffer_name(size_t buffer) const {
    constexpr std::array kNames{"tile", "line", "values", "blocks", "partials", "pending"};
    const std::span before = std::span(tiling_.scratch.buffers).first(buffer);
    const Storage storage = tiling_.scratch.buffers[buffer];
    return fmt::format("{}{}", kNames.at(static_cast<size_t>(storage)),
                       std::ranges::count(before, storage));
  }

  const ir::Program& program_;
  const Chip& chip_;
  const Tiling& tiling_;
  std::vector<size_t> writers_;
};

}  // namespace

std::string emit_source(const ir::Program& program, const Chip& chip, const Tiling& tiling) {
  return Emitter(program, chip, tiling).source();
}

}  // namespace nj::ascend
