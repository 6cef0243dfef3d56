// The copy that makes rows dense.
#include "runtime/devices/cuda/copy.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <random>

#include "tests/cuda/support.h"

namespace nj::testing {
namespace {

using Counts = std::array<int64_t, 4>;
using Bytes = std::vector<unsigned char>;

// Gives the axes strides in a random order, with gaps. Returns the bytes that they cover.
int64_t lay_out(BlockCopy& block, int64_t BlockCopy::Axis::* stride, std::mt19937_64& engine) {
  std::array<size_t, 4> order = {0, 1, 2, 3};
  std::ranges::shuffle(order, engine);
  int64_t bytes = block.element_size;
  for (const size_t axis : order) {
    block.axes.at(axis).*stride = bytes;
    bytes = (bytes * block.axes.at(axis).count) + (engine() % 3 == 0 ? block.element_size : 0);
  }
  return bytes;
}

void copy_on_host(const BlockCopy& block, size_t axis, unsigned char* to,
                  const unsigned char* from) {
  if (axis == block.axes.size()) {
    std::memcpy(to, block.from != nullptr ? static_cast<const void*>(from) : &block.fill,
                static_cast<size_t>(block.element_size));
    return;
  }
  const auto& [count, to_stride, from_stride] = block.axes.at(axis);
  for (int64_t index = 0; index < count; ++index) {
    copy_on_host(block, axis + 1, to + (index * to_stride), from + (index * from_stride));
  }
}

void check_copy(const Counts& counts, int64_t element_size, bool fills, std::mt19937_64& engine) {
  BlockCopy block{.fill = engine(), .element_size = element_size};
  for (size_t axis = 0; axis < counts.size(); ++axis) {
    block.axes.at(axis).count = counts.at(axis);
  }
  Bytes expected(static_cast<size_t>(lay_out(block, &BlockCopy::Axis::to_stride, engine)));
  Bytes source(fills ? 1
                     : static_cast<size_t>(lay_out(block, &BlockCopy::Axis::from_stride, engine)));
  std::ranges::generate(source, [&] { return static_cast<unsigned char>(engine()); });
  const std::shared_ptr<void> to = session().allocate(expected.size());
  const std::shared_ptr<void> from = session().allocate(source.size());
  session().upload(to.get(), expected.data(), expected.size());
  session().upload(from.get(), source.data(), source.size());
  block.to = to.get();
  block.from = fills ? nullptr : from.get();
  cuda::copy_block(block, session().stream());

  Bytes copied(expected.size());
  session().download(copied.data(), to.get(), copied.size());
  copy_on_host(block, 0, expected.data(), source.data());
  CHECK(std::ranges::equal(copied, expected));
}

}  // namespace

TEST_CASE("a block of any shape and order is copied or filled, and its gaps are left alone") {
  std::mt19937_64 engine(1);  // NOLINT(bugprone-random-generator-seed): a test must repeat.
  for (const Counts& counts :
       {Counts{1, 1, 1, 1}, Counts{1, 1, 1, 9000}, Counts{1, 1, 128, 192}, Counts{1, 1, 67, 130},
        Counts{1, 3, 2, 5000}, Counts{1, 700, 3, 4}, Counts{2, 3, 33, 40}, Counts{1, 1, 17, 600}}) {
    for (const int64_t size : {1, 2, 4, 8}) {
      INFO(counts[1], " x ", counts[2], " x ", counts[3], " of ", size, " bytes");
      check_copy(counts, size, false, engine);
      check_copy(counts, size, size == 2, engine);
    }
  }
}

TEST_CASE("a copy may have more planes than a grid, and rows that are gigabytes apart") {
  if (driver_double() == nullptr) {
    return;
  }
  constexpr int64_t kFar = int64_t{1} << 31;
  const std::shared_ptr<void> memory = session().allocate(64 * kFar);
  auto* const bytes = static_cast<unsigned char*>(memory.get());
  cuda::copy_block(
      {.to = bytes, .fill = 7, .element_size = 1, .axes = {{{}, {}, {64, kFar}, {64, 1}}}},
      session().stream());
  unsigned char last = 0;
  session().download(&last, bytes + (63 * kFar) + 63, 1);
  CHECK(last == 7);

  driver_double()->clear_counters();
  driver_double()->skip_kernels(true);
  const BlockCopy::Axis planes{.count = 70'000, .to_stride = 1 << 20};
  cuda::copy_block(
      {.to = bytes, .element_size = 1, .axes = {{planes, planes, {64, 1, 128}, {64, 64, 1}}}},
      session().stream());
  driver_double()->skip_kernels(false);
  CHECK(driver_double()->counters().launches == 2);
}

}  // namespace nj::testing
