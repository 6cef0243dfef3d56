#include "compiler/targets/cuda/windows.h"

#include <fmt/core.h>

#include <bit>
#include <utility>

#include "compiler/targets/cuda/transfer.h"
#include "runtime/core/cuda_abi.h"
#include "runtime/core/numeric.h"

namespace nj::cuda {
namespace {

int64_t vector_elements(const Term& pointer) {
  return kWidestAccess / size_of(pointer.dtype);
}

// The elements by which a global pointer lies past a multiple of the widest access.
Term skew_of(const Term& pointer) {
  const int bits = std::countr_zero(static_cast<uint64_t>(size_of(pointer.dtype)));
  const Ptx ptx{
      .name = fmt::format("skew_{}", name_of(pointer.dtype)),
      .lines = {fmt::format(".reg .b32 t; cvt.u32.u64 t, $1; and.b32 t, t, {};", kWidestAccess - 1),
                fmt::format("shr.u32 $0, t, {};", bits)}};
  return pointer.writer->embed(ptx, {pointer}, {.type = Type::index});
}

}  // namespace

Windows::Windows(KernelState& kernel, RowAddresses& addresses, Term is_active)
    : kernel_(kernel),
      writer_(kernel.writer),
      addresses_(addresses),
      is_active_(std::move(is_active)),
      is_in_use_(kernel.schedule.is_persistent() || kernel.schedule.looped_chunks > 0) {
  if (const int64_t bytes = kernel.footprint.window_bytes; bytes > 0) {
    first_byte_ = kernel.shared.reserve(kernel.schedule.block_rows * bytes);
  }
}

bool Windows::has(size_t operand) const {
  return kernel_.footprint.window_bytes > 0 &&
         window_bytes(writer_.program().operands[operand], kernel_.schedule, kernel_.is_aligned) >
             0;
}

void Windows::open(const std::vector<const ir::Node*>& nodes, std::span<const Chunk> stretch) {
  open_.clear();
  if (nodes.empty()) {
    return;
  }
  if (std::exchange(is_in_use_, true)) {
    meet();
  }
  const Schedule& schedule = kernel_.schedule;
  const Position& position = kernel_.position;
  first_chunk_ = stretch.front().number;
  const auto columns_within = [&](int64_t slice) {
    return std::clamp<int64_t>(slice - (first_chunk_ * schedule.span()), 0,
                               std::ssize(stretch) * schedule.span());
  };
  const Term least = writer_.index(columns_within(schedule.last_slice_columns));
  const Term most = writer_.index(columns_within(schedule.slice_columns));
  const Term columns =
      least.known == most.known
          ? most
          : writer_.select(position.rank < schedule.cluster_blocks - 1, most, least);
  // Every stretch has the same skews and edges, which ptxas would keep for a worker's whole loop.
  const Term zero = schedule.is_persistent() ? hidden_zero() : writer_.index(0);
  const Term first_column = position.first_column + zero;
  lane_ = position.lane + zero;
  int64_t byte = first_byte_;
  for (const ir::Node* node : nodes) {
    const OperandType& type = writer_.program().operands[node->operand];
    const Address row = addresses_.start(node->operand);
    const Term start = writer_.let(
        "start", row.pointer + elements_before(*node, first_column + stretch.front().place.turn +
                                                          stretch.front().place.offset));
    const Term begin = writer_.let("begin", skew_of(start));
    const Term shared = writer_.let(
        "window",
        writer_.shared_pointer(byte, start.dtype) +
            (position.block_row * (kernel_.footprint.window_bytes / size_of(start.dtype))));
    open_[node->operand] = {
        .global = writer_.let("aligned", start + (writer_.index(0) - begin)),
        .shared = shared,
        .begin = begin,
        .end = writer_.let("end", begin + elements_before(*node, columns)),
        .exists = both(is_active_, row.exists),
        .own = writer_.let(
            "own", shared + (begin + elements_before(*node, lane_ * schedule.chunk_columns))),
        .least = *elements_before(*node, least).known,
        .most = *elements_before(*node, most).known};
    byte += window_bytes(type, schedule, kernel_.is_aligned);
  }
}

void Windows::start_filling() {
  for (const auto& [operand, window] : open_) {
    for_each_vector(window, start_copy);
    for_each_edge(window, [&](const Term& shared, const Term& global, const Term& wanted) {
      const Access access = whole_access(global, 1);
      const Term element = writer_.let("edge", load(global, access, wanted));
      pending_.emplace_back(
          [=, this] { writer_.when(wanted, [&] { store(shared, access, element); }); });
    });
  }
}

void Windows::finish_filling() {
  if (open_.empty()) {
    return;
  }
  for (const auto& finish : std::exchange(pending_, {})) {
    finish();
  }
  finish_copies(writer_);
  meet();
}

void Windows::drain() {
  if (open_.empty()) {
    return;
  }
  meet();
  const auto move = [&](int64_t count) {
    return [this, count](const Term& shared, const Term& global, const Term& wanted) {
      const Access access = whole_access(global, count);
      writer_.when(wanted, [&] { store(global, access, load(shared, access, writer_.always())); });
    };
  };
  for (const auto& [operand, window] : open_) {
    for_each_vector(window, move(vector_elements(window.global)));
    for_each_edge(window, move(1));
  }
}

Term Windows::at(const ir::Node& node, const Chunk& chunk) const {
  const Term offset = writer_.index((chunk.number - first_chunk_) * kernel_.schedule.span());
  return open_.at(node.operand).own + elements_before(node, offset);
}

// A turn is 0 or 1, but ptxas cannot see that, nor take this zero for an earlier one. What depends
// on it is worked out afresh, and holds no register until then.
Term Windows::hidden_zero() {
  constexpr int64_t kLongestShift = 31;
  const Term bits = writer_.index(1 + (hidden_zeros_++ % kLongestShift));
  const Ptx shift{.name = "shift_right", .lines = {"shr.u32 $0, $1, $2;"}};
  return writer_.let("zero",
                     writer_.embed(shift, {kernel_.position.turn, bits}, {.type = Type::index}));
}

// The first 16 bytes count as an edge, at any alignment.
void Windows::for_each_vector(const Window& window, const Move& move) const {
  const int64_t size = vector_elements(window.global);
  const int64_t step = kernel_.schedule.row_threads * size;
  const Term first = writer_.let("first_vector", (lane_ * size) + size);
  const Term global = writer_.let("vectors", fixed(window.global + as_offset(first)));
  for (int64_t offset = 0; offset + size < window.most; offset += step) {
    const Term is_whole = offset + step + size <= window.least
                              ? writer_.always()
                              : first + (offset + size - 1) < window.end;
    move(window.shared + first + offset, global + offset, both(window.exists, is_whole));
  }
}

// The first few threads take the first 16 bytes, and the next few what follows the last whole 16.
void Windows::for_each_edge(const Window& window, const Move& move) const {
  const int64_t size = vector_elements(window.global);
  Term skipped = (window.end - (window.end % size)) + -size;
  if (window.least < size) {
    skipped = writer_.select(window.end < size, writer_.index(0), skipped);
  }
  for (int64_t first = 0; first < 2 * size; first += kernel_.schedule.row_threads) {
    const Term slot = lane_ + first;
    const Term place = writer_.let("place", writer_.select(slot < size, slot, slot + skipped));
    const Term is_inside = both(window.begin + -1 < place, place < window.end);
    move(window.shared + place, window.global + as_offset(place),
         writer_.let("is_edge", both(window.exists, is_inside)));
  }
}

void Windows::meet() const {
  writer_.meet(kernel_.schedule.row_threads > kWarpThreads ? Meeting::block : Meeting::warp);
}

}  // namespace nj::cuda
