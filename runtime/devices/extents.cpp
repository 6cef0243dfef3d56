#include "runtime/devices/extents.h"

#include <span>

#include "runtime/core/numeric.h"

namespace nj {
namespace {

// Columns of 4-byte words then start at multiples of 16 bytes, as DeepGEMM's copies need.
constexpr int64_t kColumnRowMultiple = 4;

}  // namespace

const normjit_extent* find_extent(const normjit_launch_args& args, Operand slot) {
  for (const normjit_extent& extent : std::span(args.extents, args.extent_count)) {
    if (extent.operand == static_cast<normjit_operand>(slot)) {
      return &extent;
    }
  }
  return nullptr;
}

normjit_extent usual_extent(const OperandSpec& spec, int64_t rows) {
  const bool has_tiles = spec.addressing == Addressing::tiles;
  const int64_t count = round_up(rows, has_tiles ? kTileRows : kColumnRowMultiple);
  return {.operand = static_cast<normjit_operand>(spec.slot),
          .count = count,
          .stride = has_tiles ? kTileRows : count,
          .page_size = 0,
          .page_stride = 0};
}

normjit_extent extent_of(const OperandSpec& spec, const normjit_launch_args& args) {
  const normjit_extent* given = find_extent(args, spec.slot);
  return given != nullptr ? *given : usual_extent(spec, args.outer * args.inner);
}

}  // namespace nj
