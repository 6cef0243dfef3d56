#include "runtime/devices/cpu/streaming.h"

#include <bit>
#include <numeric>

#include "runtime/devices/cpu/host.h"

namespace nj::cpu {
namespace {

using Buffer = KernelArguments::Buffer;

constexpr int64_t kPageBytes = 4096;

int64_t address_of(const Buffer& buffer) {
  return reinterpret_cast<intptr_t>(buffer.data);
}

// Up to a cache line, since no store is wider.
int64_t alignment_of(const Buffer& buffer, int64_t further_strides) {
  const auto bits = static_cast<uint64_t>(address_of(buffer) | buffer.outer_stride |
                                          buffer.inner_stride | further_strides | kCacheLineBytes);
  return int64_t{1} << std::countr_zero(bits);
}

// Whether an output runs a little ahead of an input, within their pages. Processors compare those
// bits first, so they take each load for one of the bytes just stored, and make it wait.
bool stalls_loads(const Buffer& output, const Buffer& input, int64_t lookahead_rows) {
  constexpr int64_t kHazardBytes = 512;
  // Where the strides differ, as beside a weight, rows take turns at distances this far apart.
  const int64_t period =
      std::gcd((output.inner_stride - input.inner_stride) % kPageBytes, kPageBytes);
  if (period <= kHazardBytes) {
    return false;  // One row in eight stalls, wherever the operands lie.
  }
  const auto is_just_ahead = [&](int64_t address) {
    const int64_t distance = (address_of(output) - address) & (period - 1);
    return distance > 0 && distance < kHazardBytes;
  };
  return is_just_ahead(address_of(input)) ||
         is_just_ahead(address_of(input) + (input.inner_stride % kPageBytes * lookahead_rows));
}

// On Zen 3, stalled loads cost little beside one stream of whole vectors. Beside two streams, or
// narrower stores, they make a kernel several times slower than one that does not stream.
void keep_one_wide_stream(KernelArguments& arguments) {
  bool has_one = false;
  for (uint8_t& alignment : arguments.stream_alignments) {
    alignment = alignment > kStreamAlignment && !has_one ? alignment : 0;
    has_one = has_one || alignment > 0;
  }
}

double cache_bytes() {
  static const auto kBytes = static_cast<double>(host_cache_bytes());
  return kBytes;
}

}  // namespace

bool is_large(double bytes) {
  return 2 * bytes >= cache_bytes();
}

bool pays_to_stream(double bytes) {
  return 3 * bytes >= 2 * cache_bytes();
}

void choose_streams(std::span<const OperandSpec> operands, int64_t lookahead_rows,
                    KernelArguments& arguments) {
  bool all_stream = true;
  bool any_stalls = false;
  for (size_t slot = 0; slot < operands.size(); ++slot) {
    if (!operands[slot].is_output || !operands[slot].has_plain_rows()) {
      continue;
    }
    const Buffer& output = arguments.operand(slot);
    const KernelArguments::Extent& extent = arguments.extents[slot];
    const int64_t alignment =
        alignment_of(output, operands[slot].has_extent() ? extent.stride | extent.page_stride : 0);
    bool streams = alignment >= kStreamAlignment;
    bool stalls = false;
    for (size_t other = 0; !operands[other].is_output; ++other) {
      const Buffer& input = arguments.operand(other);
      // An output that is written in place is in the cache already.
      streams = streams && input.data != output.data;
      stalls = stalls || (operands[other].layout != Layout::row && !operands[other].has_extent() &&
                          stalls_loads(output, input, lookahead_rows));
    }
    arguments.stream_alignments[slot] = streams ? static_cast<uint8_t>(alignment) : 0;
    all_stream = all_stream && streams;
    any_stalls = any_stalls || (streams && stalls);
  }
  arguments.stream_stores = all_stream && !any_stalls ? 1 : 0;
  if (any_stalls) {
    keep_one_wide_stream(arguments);
  }
}

}  // namespace nj::cpu
