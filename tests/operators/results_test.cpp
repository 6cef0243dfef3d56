// Each operator against the reference for the op description that its rules should amount to.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <numeric>

#include "tests/operators/stored_tensor.h"

namespace nj::testing {
namespace {

using ops::Shape;

int64_t product(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

Shape joined(Shape first, const Shape& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Shape shape_of(const ops::Tensor& tensor) {
  return {tensor.shape, tensor.shape + tensor.ndim};
}

struct Output {
  std::optional<Operand> operand;  // None for one that the call should lack.
  Shape shape = {};
};

// Random inputs of an op, as tensors.
class Problem {
 public:
  Problem(const Shape& leading, const Shape& row, std::string_view members, Order order)
      : whole(joined(leading, row)),
        kept(joined(leading, Shape(row.size(), 1))),
        flat{product(leading)},
        op_(make_op(product(row), members)),
        order_(order),
        data_(random_inputs(op_, flat[0])) {
    for (const OperandSpec& spec : operands_of(op_)) {
      const Shape& per_row = spec.layout == Layout::row ? kept : whole;
      if (!spec.is_output) {
        tensors_.try_emplace(spec.slot, spec.dtype, spec.layout == Layout::column ? row : per_row,
                             order, data_.at(spec.slot).values());
      }
    }
  }

  const ops::Tensor& operator[](Operand operand) const { return tensors_.at(operand).view(); }

  // Checks the outputs' shapes and dtypes, runs the call, and checks their values.
  void check(const ops::Call& call, const std::vector<Output>& expected) const {
    ops::Outputs outputs = call.outputs();
    std::map<Operand, StoredTensor> stored;
    for (size_t index = 0; index < outputs.size(); ++index) {
      if (index >= expected.size() || !expected[index].operand) {
        CHECK(outputs[index].ndim == NORMJIT_ABSENT);
        continue;
      }
      const auto& [operand, shape] = expected[index];
      const DType dtype = dtype_of(op_, fixed_name(*operand));
      REQUIRE(shape_of(outputs[index]) == shape);
      REQUIRE(name_of(static_cast<DType>(outputs[index].dtype)) == name_of(dtype));
      outputs[index] = stored.try_emplace(*operand, dtype, shape, order_).first->second.view();
    }
    run(call, outputs);
    expect_contract(op_, flat[0], data_, download(stored));
  }

  const Shape whole;
  const Shape kept;
  const Shape flat;

 private:
  Data download(const std::map<Operand, StoredTensor>& stored) const {
    Data results;
    for (const OperandSpec& spec : operands_of(op_)) {
      if (spec.is_output) {
        Matrix matrix(spec.is_column_sum() ? 1 : flat[0], columns_of(spec));
        std::ranges::copy(stored.at(spec.slot).read(), matrix.row(0).data());
        results.emplace(spec.slot, std::move(matrix));
      }
    }
    return results;
  }

  Op op_;
  Order order_;
  Data data_;
  std::map<Operand, StoredTensor> tensors_;
};

constexpr std::array kOrders = {Order::dense, Order::padded, Order::transposed};
const Shape kLeading = {2, 3, 4};
const Shape kRow = {3, 8};

// Calls `body` with a problem in each order of memory, for each set of further members.
void for_each_problem(const Shape& row, std::string_view common,
                      std::initializer_list<std::string_view> variants,
                      const std::function<void(const Problem&)>& body) {
  for (const std::string_view variant : variants) {
    for (const Order order : kOrders) {
      INFO(variant, " in order ", static_cast<int>(order));
      body(Problem(kLeading, row, fmt::format("{}, {}", common, variant), order));
    }
  }
}

using enum Operand;

TEST_CASE("fused_rms_norm_ext has flat f32 statistics, and a scale of any dtype") {
  for_each_problem({24}, R"("norm": "rms", "stats": "output")",
                   {R"("dtype": "bf16", "dtypes": {"weight": "f32"})",
                    R"("dtype": "f64", "dtypes": {"rstd": "f32"})"},
                   [](const Problem& p) {
                     p.check(ops::fused_rms_norm_ext(p[x], p[weight]),
                             {{y, p.whole}, {rstd, p.flat}});
                   });
}

TEST_CASE("fast_ln gives y the dtype of scale") {
  for_each_problem({24}, R"("norm": "layer", "bias": true, "stats": "output")",
                   {R"("dtype": "f32", "dtypes": {"x": "f16"})",
                    R"("dtype": "bf16", "dtypes": {"x": "f64", "mean": "f32", "rstd": "f32"})"},
                   [](const Problem& p) {
                     p.check(ops::fast_ln(p[x], p[weight], p[bias]),
                             {{y, p.whole}, {mean, p.flat}, {rstd, p.flat}});
                   });
}

TEST_CASE("npu_add_rms_norm rounds the sum and the normalized value to the dtype of gamma") {
  constexpr std::string_view kOp = R"("norm": "rms", "residual": true, "eps": 1e-6,
                                      "rounding": "before_weight", "stats": "output")";
  const auto check = [](const Problem& p) {
    p.check(ops::npu_add_rms_norm(p[x], p[residual], p[weight]),
            {{y, p.whole}, {rstd, p.kept}, {sum, p.whole}});
  };
  for_each_problem(
      kRow, kOp,
      {R"("dtype": "f32", "dtypes": {"x": "f16", "residual": "f16", "sum": "f32", "n": "f32"})"},
      check);
  // Enough elements for the share of exact matches to tell the order of rounding.
  check(Problem({512}, kRow, fmt::format(R"({}, "dtype": "bf16")", kOp), Order::dense));
}

TEST_CASE("npu_rms_norm and Gemma's form round once, and keep rstd in f32") {
  constexpr std::string_view kOp = R"("norm": "rms", "eps": 1e-6, "stats": "output")";
  for_each_problem(kRow, kOp, {R"("dtype": "f16", "dtypes": {"weight": "f32"})"},
                   [](const Problem& p) {
                     p.check(ops::npu_rms_norm(p[x], p[weight]), {{y, p.whole}, {rstd, p.kept}});
                   });
  for_each_problem(kRow, kOp, {R"("dtype": "bf16", "weight_offset": 1)"}, [](const Problem& p) {
    p.check(ops::npu_gemma_rms_norm(p[x], p[weight]), {{y, p.whole}, {rstd, p.kept}});
  });
}

TEST_CASE("npu_rms_norm_backward gives dgamma in f32") {
  for_each_problem(kRow, R"("norm": "rms", "backward": ["x", "weight"])",
                   {R"("dtype": "bf16", "dtypes": {"dweight": "f32"})"}, [](const Problem& p) {
                     p.check(ops::npu_rms_norm_backward(p[dy], p[x], p[weight], p[rstd]),
                             {{dx, p.whole}, {dweight, kRow}});
                   });
}

TEST_CASE("native_layer_norm's statistics have the input's dtype, unless it is mixed") {
  for_each_problem(kRow, R"("norm": "layer", "bias": true, "eps": 0.25, "stats": "output")",
                   {R"("dtype": "bf16", "dtypes": {"mean": "bf16", "rstd": "bf16"})",
                    R"("dtype": "f16", "dtypes": {"weight": "f32", "bias": "f32"})"},
                   [](const Problem& p) {
                     p.check(ops::native_layer_norm(p[x], kRow, p[weight], p[bias], 0.25),
                             {{y, p.whole}, {mean, p.kept}, {rstd, p.kept}});
                   });
}

TEST_CASE("layer_norm takes a bias without a weight, and has no statistics") {
  for_each_problem(
      kRow, R"("norm": "layer", "weight": false, "bias": true)", {R"("dtype": "f32")"},
      [](const Problem& p) { p.check(ops::layer_norm(p[x], kRow, {}, p[bias]), {{y, p.whole}}); });
}

TEST_CASE("rms_norm takes any weight, and complex input") {
  for_each_problem(
      kRow, R"("norm": "rms", "eps": 0.5)",
      {R"("dtype": "f16", "dtypes": {"weight": "f64"})", R"("dtype": "c64")",
       R"("dtype": "c128", "dtypes": {"weight": "f32"})"},
      [](const Problem& p) { p.check(ops::rms_norm(p[x], kRow, p[weight], 0.5), {{y, p.whole}}); });
}

TEST_CASE("native_layer_norm_backward, with one normalized axis and with two") {
  for (const Shape& row : {Shape{24}, kRow}) {
    for_each_problem(
        row, R"("norm": "layer", "bias": true, "backward": ["x", "weight", "bias"])",
        {R"("dtype": "bf16", "dtypes": {"mean": "bf16", "rstd": "bf16"})",
         R"("dtype": "f16", "dtypes": {"weight": "f32", "bias": "f32"})"},
        [&](const Problem& p) {
          // The bias gives only a shape and a dtype, which are the weight's.
          p.check(ops::native_layer_norm_backward(p[dy], p[x], row, p[mean], p[rstd], p[weight],
                                                  p[weight], {true, true, true}),
                  {{dx, p.whole}, {dweight, row}, {dbias, row}});
        });
  }
}

TEST_CASE("each mask gives only the gradients that it asks for, with the same bits") {
  const Problem p(kLeading, kRow, R"("norm": "layer", "dtype": "f32", "backward": ["x"])",
                  Order::dense);
  std::array<std::vector<double>, 3> all;
  for (int bits = 7; bits >= 0; --bits) {
    const std::array mask = {(bits & 1) != 0, (bits & 2) != 0, (bits & 4) != 0};
    const ops::Call call = ops::native_layer_norm_backward(p[dy], p[x], kRow, p[mean], p[rstd],
                                                           p[weight], p[weight], mask);
    ops::Outputs outputs = call.outputs();
    std::map<size_t, StoredTensor> stored;
    for (size_t index = 0; index < mask.size(); ++index) {
      REQUIRE((outputs[index].ndim != NORMJIT_ABSENT) == mask[index]);
      if (mask[index]) {
        const Shape shape = shape_of(outputs[index]);
        outputs[index] =
            stored.try_emplace(index, DType::f32, shape, Order::dense).first->second.view();
      }
    }
    run(call, outputs);
    for (const auto& [index, tensor] : stored) {
      all[index] = bits == 7 ? tensor.read() : all[index];
      CHECK(tensor.read() == all[index]);
    }
  }
}

// The one output of a call on a vector.
std::vector<double> result_of(const ops::Call& call) {
  ops::Outputs outputs = call.outputs();
  const StoredTensor result(static_cast<DType>(outputs[0].dtype), shape_of(outputs[0]),
                            Order::dense);
  outputs[0] = result.view();
  run(call, outputs);
  return result.read();
}

TEST_CASE("rms_norm's default eps is the epsilon of the arithmetic type") {
  // Each row's mean square is that epsilon, so the root is taken of twice as much.
  for (const DType dtype : {DType::bf16, DType::f32}) {
    const StoredTensor input(dtype, {2}, Order::dense, {0x1p-11, 0});
    CHECK(result_of(ops::rms_norm(input.view(), {2}))[0] == 1);
  }
  const StoredTensor input(DType::f64, {1}, Order::dense, {0x1p-26});
  CHECK(result_of(ops::rms_norm(input.view(), {1}))[0] == doctest::Approx(std::sqrt(0.5)));
}

TEST_CASE("PyTorch's operators take a negative eps, as its own do") {
  const StoredTensor input(DType::f32, {2}, Order::dense, {-3, 3});
  CHECK(result_of(ops::layer_norm(input.view(), {2}, {}, {}, -5)) == std::vector{-1.5, 1.5});
}

TEST_CASE("rows of no width have a mean of zero and an rstd of NaN") {
  for (const DType dtype : {DType::f16, DType::bf16, DType::f32, DType::f64}) {
    const StoredTensor empty(dtype, {2, 3, 0}, Order::dense);
    const StoredTensor means(dtype, {2, 3, 1}, Order::padded);
    const StoredTensor roots(dtype, {2, 3, 1}, Order::transposed, std::vector(6, 1.0));
    run(ops::native_layer_norm(empty.view(), {0}, {}, {}, 1e-5),
        {empty.view(), means.view(), roots.view()});
    CHECK(means.read() == std::vector(6, 0.0));
    CHECK(std::ranges::all_of(roots.read(), [](double value) { return std::isnan(value); }));
  }
}

TEST_CASE("no rows give empty outputs, and parameter gradients of zero") {
  const StoredTensor input(DType::f32, {2, 0, 3, 8}, Order::transposed);
  const StoredTensor statistic(DType::f32, {2, 0, 1, 1}, Order::dense);
  const StoredTensor parameter(DType::f32, kRow, Order::dense, std::vector(24, 1.0));
  run(ops::native_layer_norm(input.view(), kRow, parameter.view(), parameter.view(), 1e-5),
      {input.view(), statistic.view(), statistic.view()});

  const StoredTensor first(DType::f32, kRow, Order::dense);
  const StoredTensor second(DType::f32, kRow, Order::transposed);
  run(ops::native_layer_norm_backward(input.view(), input.view(), kRow, statistic.view(),
                                      statistic.view(), parameter.view(), parameter.view(),
                                      {true, true, true}),
      {input.view(), first.view(), second.view()});
  CHECK(first.read() == std::vector(24, 0.0));
  CHECK(second.read() == std::vector(24, 0.0));
}

}  // namespace
}  // namespace nj::testing
