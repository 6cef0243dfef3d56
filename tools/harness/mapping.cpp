#include "tools/harness/mapping.h"

#include "runtime/core/numeric.h"

namespace nj {
namespace {

normjit_extent extent_for(const OperandSpec& spec, int64_t count, int64_t stride) {
  return {.operand = static_cast<normjit_operand>(spec.slot),
          .count = count,
          .stride = stride,
          .page_size = 0,
          .page_stride = 0};
}

Mapping map_table(const OperandSpec& spec, int64_t count, int64_t gap) {
  const int64_t stride = spec.width + gap;
  return {.size = std::max<int64_t>((count * stride) - gap, 0),
          .rows = count,
          .extent = extent_for(spec, count, stride),
          .offset = [=](int64_t row, int64_t column) { return (row * stride) + column; }};
}

Mapping map_planes(const OperandSpec& spec, const MappedRows& rows) {
  const int64_t stride = rows.outer + rows.gap;
  return {
      .size = spec.width * stride,
      .rows = rows.outer * rows.inner,
      .outer_stride = 1,
      .extent = extent_for(spec, spec.width, stride),
      .offset = [=](int64_t row, int64_t plane) { return (plane * stride) + (row / rows.inner); }};
}

Mapping map_cache(const OperandSpec& spec, const MappedRows& rows, const Matrix& index) {
  const int64_t count = slot_count(index);
  const int64_t page = rows.paging.page_size > 0 ? rows.paging.page_size : count;
  const int64_t pitch = spec.width + rows.gap;
  const int64_t head_stride = rows.paging.heads_first ? page * pitch : pitch;
  normjit_extent extent =
      extent_for(spec, count, rows.paging.heads_first ? pitch : rows.inner * pitch);
  extent.page_size = rows.paging.page_size;
  extent.page_stride = page * rows.inner * pitch;
  // A part's index has no row for each head.
  const int64_t heads_in_row = spec.inner > 0 ? rows.inner : 1;
  const auto offset = [=](int64_t row, int64_t column) -> int64_t {
    const double given = index.row(row / heads_in_row)[0];
    if (given < 0 || given >= static_cast<double>(count)) {
      return -1;
    }
    const auto slot = static_cast<int64_t>(given);
    return (slot / page * extent.page_stride) + (slot % page * extent.stride) +
           (row % rows.inner * head_stride) + column;
  };
  return {.size = (count * rows.inner * pitch) - rows.gap,
          .rows = rows.outer * rows.inner,
          .inner_stride = head_stride,
          .extent = extent,
          .offset = offset};
}

Mapping map_scales(const OperandSpec& spec, int64_t rows) {
  const int64_t words = ceil_div(spec.width, 4);
  const int64_t pitch = round_up(rows, 4);
  Mapping mapping{.rows = rows, .has_zeros_between = rows > 0};
  if (spec.addressing == Addressing::tiles) {
    mapping.size = round_up(rows, 128) * words * 4;
    mapping.offset = [=](int64_t r, int64_t c) {
      return (((r / 128 * words) + (c / 4)) * 512) + (r % 32 * 16) + (r % 128 / 32 * 4) + (c % 4);
    };
  } else if (spec.addressing == Addressing::packed) {
    mapping.size = words * pitch * 4;
    mapping.offset = [=](int64_t r, int64_t g) { return (((g / 4 * pitch) + r) * 4) + (g % 4); };
  } else {
    mapping.size = spec.width * pitch;
    mapping.offset = [=](int64_t r, int64_t g) { return (g * pitch) + r; };
  }
  return mapping;
}

}  // namespace

Mapping map_operand(const OperandSpec& spec, const MappedRows& rows, const Matrix* values) {
  if (spec.is_arranged()) {
    return map_scales(spec, rows.outer * rows.inner);
  }
  if (spec.addressing == Addressing::planes) {
    return map_planes(spec, rows);
  }
  return spec.is_output ? map_cache(spec, rows, *values)
                        : map_table(spec, values->rows(), rows.gap);
}

}  // namespace nj
