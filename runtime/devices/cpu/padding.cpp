#include "runtime/devices/cpu/padding.h"

#include <cstring>

#include "runtime/devices/extents.h"

namespace nj::cpu {

void clear_padding(const OperandSpec& spec, const normjit_launch_args& args) {
  char* const data = static_cast<char*>(const_cast<void*>(args.operands[index_of(spec.slot)].data));
  const normjit_extent extent = extent_of(spec, args);
  const int64_t rows = args.outer * args.inner;
  const auto first_padded_row = [&](int64_t run) {
    return (run + 1) * spec.run_scales() > spec.width ? 0 : rows;
  };
  for (int64_t run = 0; run < spec.runs(); ++run) {
    const int64_t first = first_padded_row(run);
    if (spec.addressing != Addressing::tiles) {
      std::memset(data + (((run * extent.stride) + first) * spec.run_bytes()), 0,
                  static_cast<size_t>((extent.count - first) * spec.run_bytes()));
      continue;
    }
    for (int64_t band = first / kTileRows; band < extent.count / kTileRows; ++band) {
      std::memset(data + (((band * spec.runs()) + run) * kTileBytes), 0, kTileBytes);
    }
  }
}

}  // namespace nj::cpu
