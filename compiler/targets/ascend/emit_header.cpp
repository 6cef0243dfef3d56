#include <fmt/core.h>

#include "compiler/targets/ascend/body.h"
#include "compiler/targets/ascend/emit.h"
#include "compiler/targets/ascend/preamble.h"
#include "compiler/targets/template.h"
#include "embedded/templates/ascend/header.asc.h"
#include "runtime/core/cann.h"
#include "runtime/core/numeric.h"
#include "runtime/core/text.h"

namespace nj::ascend {
namespace {

// The elements from one row to the next in the caller's tensor.
int64_t pitch_of(const OperandType& type) {
  if (type.is_shared()) {
    return 0;
  }
  return type.is_wide() ? round_up(type.width, cann::kDataBlockBytes / size_of(type.dtype))
                        : type.width;
}

std::string describe(const OperandType& type) {
  if (type.is_shared()) {
    return fmt::format("[{}], for all the rows", type.width);
  }
  if (type.layout == Layout::row) {
    return "[rows]";
  }
  const int64_t pitch = pitch_of(type);
  return pitch == type.width
             ? fmt::format("[rows, {}]", pitch)
             : fmt::format("[rows, {}], of which {} columns are used", pitch, type.width);
}

}  // namespace

std::string emit_header(const ir::Program& program, const Chip& chip, const Tiling& tiling) {
  Json::Array operands;
  for (size_t operand = 0; operand < program.operands.size(); ++operand) {
    const OperandType& type = program.operands[operand];
    operands.emplace_back(Json::Object{{"name", program.operand_name(operand)},
                                       {"type", type_name(type.dtype)},
                                       {"pitch", pitch_of(type)},
                                       {"shape", describe(type)}});
  }
  Json::Array epsilons;
  for (const std::string& name : eps_names(program)) {
    epsilons.emplace_back(Json::Object{{"name", name}});
  }

  const Body body(program, tiling);
  Lines batch{fmt::format("const Batch batch{{first, smaller<uint32_t>(all_rows - first, {})}};",
                          tiling.rows)};
  append(batch, body.batch());
  Lines lines = body.start();
  append(lines,
         braced(fmt::format("for (uint32_t first = 0; first < all_rows; first += {})", tiling.rows),
                batch));
  return render(embedded::templates_ascend_header_asc,
                Json::Object{{"chip", chip.name},
                             {"tiling", describe_tiling(program, chip, tiling)},
                             {"primitives", primitives_for(program, chip, tiling)},
                             {"operands", std::move(operands)},
                             {"epsilons", std::move(epsilons)},
                             {"body", join(lines, "\n")},
                             {"width", program.width},
                             {"rows", tiling.rows},
                             {"bytes", bytes_of(program, chip, tiling)}});
}

}  // namespace nj::ascend
