#include "compiler/targets/ascend/body.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <span>

#include "runtime/core/text.h"

namespace nj::ascend {

void append(Lines& lines, const Lines& more) {
  lines.insert(lines.end(), more.begin(), more.end());
}

Lines braced(const std::string& head, const Lines& body) {
  Lines lines{head + " {"};
  for (const std::string& line : body) {
    lines.push_back(line.empty() ? line : "  " + line);
  }
  lines.emplace_back("}");
  return lines;
}

Lines Body::start() const {
  Lines lines{fmt::format("constexpr uint32_t kWidth = {};", program_.width),
              fmt::format("constexpr uint32_t kValues = {};",
                          layout_of(Storage::values, program_, tiling_).floats)};
  if (tiling_.residence != Residence::whole) {
    lines.push_back(fmt::format("constexpr uint32_t kChunk = {};", tiling_.chunk));
    lines.emplace_back("constexpr uint32_t kChunks = (kWidth + kChunk - 1) / kChunk;");
  }
  append(lines, tiles());
  if (const Section& first = tiling_.plan.sections.front(); first.kind == Section::Kind::setup) {
    append(lines, pass("/* Setup. */", first, "1"));
  }
  return lines;
}

// Padding is computed on with the rest, so it needs some value. The buffers that have any come
// first, for one instruction to clear.
Lines Body::tiles() const {
  const std::vector<Storage>& storages = tiling_.scratch.buffers;
  const auto has_padding = [&](size_t buffer) {
    const Storage storage = storages[buffer];
    if (program_.has_pairs() && (storage == Storage::tile || storage == Storage::line)) {
      return true;  // The columns that are not rotated.
    }
    return storage == Storage::values ||
           (storage == Storage::tile && tiling_.rows > 1 && tiling_.pitch != tiling_.chunk);
  };
  std::vector<size_t> order(storages.size());
  std::iota(order.begin(), order.end(), size_t{0});
  std::ranges::stable_partition(order, has_padding);

  Lines lines;
  int64_t offset = 0;
  int64_t cleared = 0;
  for (const size_t buffer : order) {
    const auto [floats, pitch, advance] = layout_of(storages[buffer], program_, tiling_);
    lines.push_back(floats == 0 ? fmt::format("Tile {}{{LocalTensor<float>(), {}, {}}};",
                                              buffer_name(buffer), pitch, advance)
                                : fmt::format("const Tile {} = carve(scratch, {}, {}, {}, {});",
                                              buffer_name(buffer), offset, floats, pitch, advance));
    offset += floats;
    cleared = has_padding(buffer) ? offset : cleared;
  }
  if (cleared > 0) {
    lines.push_back(fmt::format("fill({{scratch, 0, 1}}, 0.0f, {{1, {}}});", cleared));
  }
  return lines;
}

Lines Body::batch() const {
  Lines lines{"const Extent rows{1, batch.rows};"};
  for (const Section& section : tiling_.plan.sections) {
    if (section.kind == Section::Kind::weights) {
      append(lines, pass(fmt::format("if ({} > 0)", count_of_moved_weights()), section, "1"));
    } else if (section.kind == Section::Kind::values) {
      append(lines, calls(section));
    } else if (section.kind == Section::Kind::sweep) {
      append(lines, pass("/* Sweep. */", section, "batch.rows"));
    }
  }
  return lines;
}

Lines Body::section(Section::Kind kind) const {
  const auto found = std::ranges::find(tiling_.plan.sections, kind, &Section::kind);
  return found == tiling_.plan.sections.end() ? Lines() : calls(*found);
}

// A sum, because each operand must see each batch, and || would skip some.
std::string Body::count_of_moved_weights() const {
  Lines terms;
  for (size_t operand = 0; operand < program_.operands.size(); ++operand) {
    if (is_weight(program_.operands[operand])) {
      terms.push_back(fmt::format("{}.moved(batch)", program_.operand_name(operand)));
    }
  }
  return join(terms, " + ");
}

// Goes over the columns of so many rows.
Lines Body::pass(const std::string& head, const Section& section, std::string_view rows) const {
  const bool in_chunks = runs_in_chunks(section, tiling_.residence);
  Lines lines{in_chunks ? "const Extent part{1, smaller(kWidth - column, kChunk)};"
                        : fmt::format("const Extent part{{{}, kWidth}};", rows)};
  if (std::ranges::count(section.calls, "max_groups", &Call::callee) > 0) {
    for (const int64_t group : program_.groups()) {
      lines.push_back(
          fmt::format("const Extent groups{0}{{1, part.rows * part.width / {0}}};", group));
    }
  }
  append(lines, calls(section));
  if (in_chunks) {
    lines = braced("for (uint32_t column = 0; column < kWidth; column += kChunk)", lines);
  }
  return in_chunks && section.kind == Section::Kind::sweep ? lines : braced(head, lines);
}

Lines Body::calls(const Section& section) const {
  const auto argument = [&](Temporary temporary) {
    const bool is_sliced = runs_in_chunks(section, tiling_.residence) &&
                           tiling_.plan.temporaries[temporary] == Storage::line;
    return buffer_name(tiling_.scratch.buffer_of[temporary]) + (is_sliced ? ".from(column)" : "");
  };
  Lines lines;
  for (const Call& call : section.calls) {
    Lines arguments;
    if (call.result) {
      arguments.push_back(argument(*call.result));
    }
    std::ranges::transform(call.inputs, std::back_inserter(arguments), argument);
    if (call.work) {
      arguments.push_back(argument(*call.work));
    }
    lines.push_back(fmt::format("{}({}, {});", call.callee, join(arguments), call.rest));
  }
  return lines;
}

std::string Body::buffer_name(size_t buffer) const {
  constexpr std::array kNames{"tile",     "line",    "values",   "blocks",
                              "partials", "pending", "incoming", "outgoing"};
  const std::span before = std::span(tiling_.scratch.buffers).first(buffer);
  const Storage storage = tiling_.scratch.buffers[buffer];
  return fmt::format("{}{}", kNames.at(static_cast<size_t>(storage)),
                     std::ranges::count(before, storage));
}

}  // namespace nj::ascend
