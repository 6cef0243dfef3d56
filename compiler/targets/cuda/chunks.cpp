#include "compiler/targets/cuda/chunks.h"

namespace nj::cuda {

Position position_in(Writer& writer, const Term& block) {
  const Schedule& schedule = writer.schedule();
  const bool has_one_row = schedule.block_rows == 1;
  const Term thread = writer.thread_index();
  const Term lane = writer.let("lane", has_one_row ? thread : thread % schedule.row_threads);
  const Term rank = writer.let("rank", block % schedule.cluster_blocks);
  const Term first = writer.let("first_column", rank * schedule.slice_columns);
  Term end = first + schedule.slice_columns;
  if (schedule.last_slice_columns < schedule.slice_columns) {
    end = writer.integer_op(IntegerOp::min, end, writer.index(writer.program().width));
  }
  return {.lane = lane,
          .block_row = has_one_row ? writer.index(0)
                                   : writer.let("block_row", thread / schedule.row_threads),
          .rank = rank,
          .first_column = first,
          .end_column = writer.let("end_column", end),
          .own_column = writer.let("own_column", first + (lane * schedule.chunk_columns)),
          .turn = writer.index(0)};
}

Term is_in_slice(const KernelState& kernel, const Term& column, int64_t reach) {
  return reach <= kernel.schedule.last_slice_columns
             ? kernel.writer.always()
             : kernel.writer.let("is_in_row", column < kernel.position.end_column);
}

Place place_of_chunk(const KernelState& kernel, int64_t chunk) {
  const int64_t offset = chunk * kernel.schedule.span();
  const Term column = kernel.position.own_column + offset;
  return {.turn = kernel.writer.index(0),
          .offset = kernel.writer.index(offset),
          .column = column,
          .is_in_row = is_in_slice(kernel, column, offset + kernel.schedule.span())};
}

}  // namespace nj::cuda
