#include "compiler/targets/ascend/preamble.h"

#include <fmt/core.h>

#include <algorithm>

#include "compiler/targets/template.h"
#include "embedded/templates/ascend/basics.asc.h"
#include "embedded/templates/ascend/block_writer.asc.h"
#include "embedded/templates/ascend/chunks.asc.h"
#include "embedded/templates/ascend/convert.asc.h"
#include "embedded/templates/ascend/copy_blocks.asc.h"
#include "embedded/templates/ascend/copy_padded.asc.h"
#include "embedded/templates/ascend/gatherer.asc.h"
#include "embedded/templates/ascend/groups.asc.h"
#include "embedded/templates/ascend/indexed.asc.h"
#include "embedded/templates/ascend/local.asc.h"
#include "embedded/templates/ascend/pairs.asc.h"
#include "embedded/templates/ascend/reduce.asc.h"
#include "embedded/templates/ascend/rows.asc.h"
#include "embedded/templates/ascend/sums.asc.h"
#include "embedded/templates/ascend/tiles.asc.h"
#include "embedded/templates/ascend/transfer.asc.h"
#include "runtime/core/cann.h"
#include "runtime/core/numeric.h"
#include "runtime/core/text.h"

namespace nj::ascend {

std::string describe_tiling(const ir::Program& program, const Chip& chip, const Tiling& tiling) {
  const bool is_kernel = tiling.memory == Memory::global;
  const bool has_sums = std::ranges::any_of(program.operands, &OperandType::is_column_sum);
  std::vector<std::string> lines{"// Tiling"};
  const auto add = [&](std::string_view name, std::string_view text) {
    lines.push_back(fmt::format("//   {:<9}{}", name, text));
  };
  if (is_kernel) {
    add("cores:",
        has_sums ? "slices of consecutive rows, in turn" : "equal shares of consecutive rows");
  }
  std::string batch = tiling.rows == 1 ? "one row" : fmt::format("{} rows", tiling.rows);
  if (tiling.residence != Residence::whole) {
    batch += fmt::format(" in {} chunks of {} columns", ceil_div(program.width, tiling.chunk),
                         tiling.chunk);
  }
  add("batch:", batch);
  add("inputs:", keeps_rows(tiling.residence)
                     ? fmt::format("read once; weights once a {}", is_kernel ? "core" : "call")
                     : "read in each sweep");
  if (has_sums) {
    add("sums:", tiling.residence == Residence::spilled ? "added to the workspace after each row"
                                                        : "kept for runs of 64 rows or more");
  }
  const bool is_aligned = std::ranges::all_of(program.operands, [](const OperandType& spec) {
    return !spec.is_wide() || spec.row_bytes() % cann::kDataBlockBytes == 0;
  });
  add("blocks:", is_aligned ? "aligned" : "ragged at the end of a row");
  add("buffer:", fmt::format("{} of {} bytes, with {} scratch buffers for {} values",
                             bytes_of(program, chip, tiling), chip.buffer_bytes,
                             tiling.scratch.buffers.size(), tiling.plan.temporaries.size()));
  return join(lines, "\n");
}

std::string primitives_for(const ir::Program& program, const Chip& chip, const Tiling& tiling) {
  std::string text;
  const auto add = [&](std::string_view file, bool is_needed = true) {
    if (is_needed) {
      text += render(file, Json::Object{{"has_bf16", chip.has_bf16}}) + "\n";
    }
  };
  add(embedded::templates_ascend_basics_asc);
  add(embedded::templates_ascend_tiles_asc);
  add(embedded::templates_ascend_convert_asc);
  add(embedded::templates_ascend_reduce_asc);
  add(embedded::templates_ascend_chunks_asc, tiling.residence != Residence::whole);
  add(embedded::templates_ascend_groups_asc, !program.groups().empty());
  if (tiling.memory == Memory::local) {
    add(embedded::templates_ascend_local_asc);
    return text;
  }

  const std::vector<Sink> sinks = sinks_of(program, chip, tiling);
  const auto has_sink = [&](Sink::Kind kind) {
    return std::ranges::count(sinks, kind, &Sink::kind) > 0;
  };
  add(embedded::templates_ascend_rows_asc);
  add(chip.has_padded_copy ? embedded::templates_ascend_copy_padded_asc
                           : embedded::templates_ascend_copy_blocks_asc);
  add(embedded::templates_ascend_indexed_asc,
      std::ranges::any_of(program.operands, &OperandType::has_extent));
  add(embedded::templates_ascend_transfer_asc);
  add(embedded::templates_ascend_gatherer_asc, has_sink(Sink::Kind::gatherer));
  add(embedded::templates_ascend_block_writer_asc, has_sink(Sink::Kind::block_writer));
  add(embedded::templates_ascend_pairs_asc, program.has_pairs());
  add(embedded::templates_ascend_sums_asc,
      std::ranges::any_of(program.operands, &OperandType::is_column_sum));
  return text;
}

std::vector<std::string> eps_names(const ir::Program& program) {
  std::vector<std::string> names(static_cast<size_t>(std::max(program.eps_count(), 1)));
  std::ranges::generate(names, [index = 0]() mutable { return eps_name(index++); });
  return names;
}

}  // namespace nj::ascend
