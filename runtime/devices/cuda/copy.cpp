#include "runtime/devices/cuda/copy.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>

#include "embedded/runtime/devices/cuda/copy.ptx.h"
#include "runtime/core/numeric.h"
#include "runtime/core/text.h"
#include "runtime/devices/cuda/context.h"
#include "runtime/devices/cuda/library.h"

namespace nj::cuda {
namespace {

using Axis = BlockCopy::Axis;

constexpr uint32_t kThreads = 128;
constexpr uint32_t kTurns = 32;
constexpr uint32_t kTileElements = kThreads * kTurns;
constexpr uint32_t kSquareSide = 64;

// The tile's two axes, and the two others.
enum AxisName : uint8_t { kU, kV, kZ, kW };

// Some bits of a number.
struct Bits {
  uint32_t shift;
  uint32_t mask;
};

// How threads go through a tile of the source, or of the destination.
struct Side {
  const void* data;
  std::array<int64_t, 4> strides;
  int64_t turn_stride;
  Bits u;  // Of the thread's index.
  Bits v;
  uint32_t turns_along_v;
  uint32_t turn_shared_bytes;
  uint32_t turn_shift;  // A turn moves on by 2 to this power.
};

struct Parameter {
  uint64_t fill;
  Bits tile_u;  // `mask` picks it from the grid's first index, and `shift` leaves w.
  std::array<uint32_t, 2> tile;
  std::array<uint32_t, 2> counts;
  uint32_t pitch;  // In shared memory.
  Side from;
  Side to;
};

static_assert(offsetof(Parameter, from) == 40 && sizeof(Side) == 80, "copy.ptx reads these");

std::string replaced(std::string text, std::string_view word, int64_t number) {
  for (size_t at = text.find(word); at != std::string::npos; at = text.find(word, at)) {
    text.replace(at, word.size(), std::to_string(number));
  }
  return text;
}

std::string ptx_for(int64_t element_size) {
  const std::string text(embedded::runtime_devices_cuda_copy_ptx);
  std::string ptx;
  for (const std::string& line :
       split(replaced(replaced(text, "BITS", 8 * element_size), "BYTES", element_size), '\n')) {
    for (uint32_t turn = 0; turn < (line.find("TURN") == std::string::npos ? 1 : kTurns); ++turn) {
      ptx += replaced(line, "TURN", turn) + "\n";
    }
  }
  return ptx;
}

template <int64_t kElementSize>
KernelHandle load_kernel() {
  // Never destroyed: at exit, the driver may already be gone.
  static const auto* const kLibrary = new Library(ptx_for(kElementSize));
  static auto* const kKernel = kLibrary->kernel("normjit_copy");
  kLibrary->load_now(kKernel);
  return kKernel;
}

uint32_t power_of_two_above(int64_t count) {
  return std::bit_ceil(static_cast<uint32_t>(count));
}

// Neighbours along an axis of one element, or of a source that repeats, say nothing of memory.
int64_t distance(const Axis& axis, int64_t Axis::* stride) {
  return axis.count == 1 || axis.*stride == 0 ? INT64_MAX : std::abs(axis.*stride);
}

// A tile takes the axis that is densest in the destination, and of the rest that which is densest
// in the source, or else the longest. The longer of the two is u.
void order_axes(std::array<Axis, 4>& axes) {
  const auto densest = [](int64_t Axis::* stride) {
    return [stride](const Axis& axis) { return distance(axis, stride); };
  };
  std::ranges::sort(axes, {}, densest(&Axis::to_stride));
  std::ranges::sort(axes.begin() + kV, axes.end(), {}, densest(&Axis::from_stride));
  if (axes[kU].count * axes[kV].count < kTileElements / 4) {
    std::ranges::sort(axes.begin() + kV, axes.end(), std::greater(), &Axis::count);
  }
  std::ranges::sort(axes.begin(), axes.begin() + kZ, std::greater(), &Axis::count);
  std::ranges::sort(axes.begin() + kZ, axes.end(), {}, &Axis::count);
}

// Neighbouring threads go along the denser axis. Their turns go along the other, if it has room.
Side plan_side(const BlockCopy& block, const Parameter& tiles, const void* data,
               int64_t Axis::* stride) {
  const auto& axes = block.axes;
  const bool runs_along_v = distance(axes[kV], stride) < distance(axes[kU], stride);
  const bool turns_along_v = !runs_along_v && tiles.tile[kV] >= kTurns;
  const uint32_t u_threads = tiles.tile[kU] / (turns_along_v ? 1 : kTurns);
  const uint32_t v_threads = kThreads / u_threads;
  const auto log2 = [](uint32_t power) { return static_cast<uint32_t>(std::countr_zero(power)); };
  const uint32_t turn = turns_along_v ? v_threads : u_threads;
  return {.data = data,
          .strides = {axes[kU].*stride, axes[kV].*stride, axes[kZ].*stride, axes[kW].*stride},
          .turn_stride = turn * axes[turns_along_v ? kV : kU].*stride,
          .u = {.shift = runs_along_v ? log2(v_threads) : 0, .mask = u_threads - 1},
          .v = {.shift = runs_along_v ? 0 : log2(u_threads), .mask = v_threads - 1},
          .turns_along_v = turns_along_v ? 1U : 0U,
          .turn_shared_bytes =
              turn * (turns_along_v ? tiles.pitch : 1) * static_cast<uint32_t>(block.element_size),
          .turn_shift = log2(turn)};
}

// The axis that is too long for one grid, if any is.
std::optional<AxisName> overlong_axis(const std::array<Axis, 4>& axes) {
  constexpr int64_t kMostAlongX = int64_t{1} << 30;
  constexpr int64_t kMostBlocks = 65535;
  if (axes[kU].count > kMostAlongX) {
    return kU;
  }
  if (axes[kV].count > kMostBlocks * kSquareSide) {
    return kV;
  }
  if (axes[kZ].count > kMostBlocks) {
    return kZ;
  }
  const int64_t tiles = ceil_div(axes[kU].count, kSquareSide);
  return axes[kW].count > kMostAlongX / tiles ? std::optional(kW) : std::nullopt;
}

void enqueue(KernelHandle kernel, BlockCopy block, void* stream) {
  auto& axes = block.axes;
  if (const std::optional<AxisName> name = overlong_axis(axes)) {
    Axis& axis = axes.at(*name);
    const int64_t count = std::exchange(axis.count, axis.count / 2);
    enqueue(kernel, block, stream);
    block.to = static_cast<char*>(block.to) + (axis.count * axis.to_stride);
    if (block.from != nullptr) {
      block.from = static_cast<const char*>(block.from) + (axis.count * axis.from_stride);
    }
    axis.count = count - axis.count;
    enqueue(kernel, block, stream);
    return;
  }
  const uint32_t tile_v = std::min(power_of_two_above(axes[kV].count), kSquareSide);
  const uint32_t tile_u = kTileElements / tile_v;
  const uint32_t tiles_u = power_of_two_above(ceil_div(axes[kU].count, tile_u));
  const auto size = static_cast<uint32_t>(block.element_size);
  Parameter parameter{
      .fill = block.fill,
      .tile_u = {.shift = static_cast<uint32_t>(std::countr_zero(tiles_u)), .mask = tiles_u - 1},
      .tile = {tile_u, tile_v},
      .counts = {static_cast<uint32_t>(axes[kU].count), static_cast<uint32_t>(axes[kV].count)},
      // One more word puts the elements of a column in different banks.
      .pitch = tile_u + std::max(4 / size, 1U),
      .from = {},
      .to = {}};
  parameter.from = plan_side(block, parameter, block.from, &Axis::from_stride);
  parameter.to = plan_side(block, parameter, block.to, &Axis::to_stride);
  const LaunchConfig config{.grid = {tiles_u * static_cast<unsigned>(axes[kW].count),
                                     static_cast<unsigned>(ceil_div(axes[kV].count, tile_v)),
                                     static_cast<unsigned>(axes[kZ].count)},
                            .block = {kThreads, 1, 1},
                            .shared_bytes = parameter.pitch * tile_v * size,
                            .stream = stream,
                            .attributes = nullptr,
                            .attribute_count = 0};
  void* pointer = &parameter;
  driver().launch(&config, kernel, &pointer, nullptr);
}

}  // namespace

void copy_block(const BlockCopy& block, void* stream) {
  const ContextScope scope = ContextScope::for_stream(stream);
  constexpr std::array kBySize = {load_kernel<1>, load_kernel<2>, load_kernel<4>, load_kernel<8>};
  BlockCopy ordered = block;
  order_axes(ordered.axes);
  enqueue(kBySize.at(std::countr_zero(static_cast<uint64_t>(block.element_size)))(), ordered,
          stream);
}

}  // namespace nj::cuda
