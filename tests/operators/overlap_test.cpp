// The search for overlap, against a list of every element's bytes.
#include <doctest/doctest.h>

#include <random>
#include <set>
#include <vector>

#include "runtime/operators/tensor.h"

namespace nj::testing {
namespace {

// No element is read, so any address will do.
const void* address(int64_t bytes) {
  return advance(nullptr, (int64_t{1} << 40) + bytes, 1);
}

std::vector<intptr_t> bytes_of(const Tensor& tensor) {
  std::vector<intptr_t> bytes;
  for (int64_t element = 0; element < tensor.shape.product(); ++element) {
    int64_t offset = 0;
    int64_t rest = element;
    for (size_t axis = 0; axis < tensor.rank(); ++axis) {
      offset += (rest % tensor.shape[axis]) * tensor.strides[axis];
      rest /= tensor.shape[axis];
    }
    for (int64_t byte = 0; byte < size_of(tensor.dtype); ++byte) {
      bytes.push_back(reinterpret_cast<intptr_t>(tensor.data) + (offset * size_of(tensor.dtype)) +
                      byte);
    }
  }
  return bytes;
}

Tensor random_view(std::mt19937& random) {
  const auto between = [&](int64_t low, int64_t high) {
    return std::uniform_int_distribution<int64_t>(low, high)(random);
  };
  constexpr std::array kTypes = {DType::i8, DType::f16, DType::f32};
  Tensor view{.data = address(between(0, 40)), .dtype = kTypes.at(between(0, 2))};
  for (int64_t axes = between(0, 4); axes > 0; --axes) {
    view.shape.push_back(between(0, 30) == 0 ? 0 : between(1, 4));
    view.strides.push_back(between(-12, 24));
  }
  // Most launches have dense rows, which the search takes as one run.
  if (between(0, 1) == 0) {
    view.shape.push_back(between(1, 4));
    view.strides.push_back(1);
  }
  return view;
}

View view_of(const Tensor& tensor) {
  View view;
  tensor.describe(view);
  return view;
}

Overlap verdict(bool overlaps) {
  return overlaps ? Overlap::found : Overlap::none;
}

TEST_CASE("overlap is found exactly, with any strides and types") {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int trial = 0; trial < 10000; ++trial) {
    const Tensor a = random_view(random);
    const Tensor b = random_view(random);
    const std::vector<intptr_t> bytes = bytes_of(a);
    const std::set<intptr_t> distinct(bytes.begin(), bytes.end());
    const bool shares =
        std::ranges::any_of(bytes_of(b), [&](intptr_t byte) { return distinct.contains(byte); });
    CAPTURE(trial);
    REQUIRE(find_overlap(view_of(a), view_of(b)) == verdict(shares));
    REQUIRE(find_self_overlap(view_of(a)) == verdict(distinct.size() < bytes.size()));
  }
}

TEST_CASE("slices of a huge tensor are decided, and a long search ends") {
  const Dims shape = {1 << 22, 1 << 10, 64};
  const Dims strides = {(192 << 10) + 192, 192, 1};
  const Tensor queries{.data = address(0), .dtype = DType::i8, .shape = shape, .strides = strides};
  Tensor keys = queries;
  keys.data = address(64);
  CHECK(find_overlap(view_of(queries), view_of(keys)) == Overlap::none);
  CHECK(find_self_overlap(view_of(keys)) == Overlap::none);
  keys.data = address(63);
  CHECK(find_overlap(view_of(queries), view_of(keys)) == Overlap::found);

  const Tensor even{.data = address(0), .dtype = DType::i8, .shape = {1 << 30}, .strides = {2}};
  const Tensor odd{.data = address(1), .dtype = DType::i8, .shape = {1 << 30}, .strides = {4}};
  CHECK(find_overlap(view_of(even), view_of(odd)) == Overlap::undecided);
}

}  // namespace
}  // namespace nj::testing
