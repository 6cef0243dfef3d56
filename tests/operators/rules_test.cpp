// What the operators refuse, and how they say so.
#include <doctest/doctest.h>

#include <limits>

#include "tests/operators/stored_tensor.h"

namespace nj::testing {
namespace {

using enum normjit::DType;

// The rules read no data.
ops::Tensor of(normjit::DType dtype, const ops::Shape& shape) {
  return ops::tensor(nullptr, dtype, shape);
}

template <typename Action>
void expect_refusal(const Action& action, const std::string& message) {
  try {
    action();
    FAIL_CHECK("accepted instead of: ", message);
  } catch (const normjit::Error& error) {
    CHECK(error.status() == NORMJIT_INVALID_ARGUMENT);
    CHECK(std::string(error.what()).substr(0, message.size()) == message);
  }
}

void refuses(const ops::Call& call, const std::string& message) {
  expect_refusal([&] { call.outputs(); }, message);
}

const ops::Tensor kX = of(f16, {5, 8});
const ops::Tensor kParameter = of(f16, {8});

TEST_CASE("fused_rms_norm_ext's rules") {
  refuses(ops::fused_rms_norm_ext(of(f16, {}), kParameter), "x has shape [], but must have rank 1");
  refuses(ops::fused_rms_norm_ext(of(c64, {5, 8}), kParameter), "x has dtype c64, but must have");
  refuses(ops::fused_rms_norm_ext(kX, of(f16, {5, 8})),
          "scale has shape [5, 8], but must have [8]");
  refuses(ops::fused_rms_norm_ext(kX, of(i8, {8})), "scale has dtype i8, but must have f16, bf16");
  refuses(ops::fused_rms_norm_ext(kX, kParameter, std::numeric_limits<double>::infinity()),
          "epsilon is inf, but must be finite");
}

TEST_CASE("fast_ln's rules") {
  refuses(ops::fast_ln(kParameter, kParameter, kParameter),
          "x has shape [8], but must have rank 2");
  refuses(ops::fast_ln(kX, of(f16, {9}), of(f16, {9})), "scale has shape [9], but must have 8");
  refuses(ops::fast_ln(kX, kParameter, of(f16, {2, 4})),
          "bias has shape [2, 4], but must have [8]");
  refuses(ops::fast_ln(kX, kParameter, of(f32, {8})), "bias has dtype f32, but must have f16");
  refuses(ops::fast_ln(kX, kParameter, kParameter, -1), "epsilon is -1, but must be zero or more");
  CHECK(ops::fast_ln(kX, of(f16, {2, 4}), of(f16, {2, 4}), 0).outputs()[0].ndim == 2);
}

TEST_CASE("npu_add_rms_norm's rules") {
  refuses(ops::npu_add_rms_norm(kX, of(f16, {1, 8}), kParameter),
          "x2 has shape [1, 8], but must have [5, 8]");
  refuses(ops::npu_add_rms_norm(kX, kX, of(f16, {1, 5, 8})),
          "gamma has shape [1, 5, 8], but may have no more axes than x1");
  refuses(ops::npu_add_rms_norm(kX, kX, of(f16, {4, 8})),
          "gamma has shape [4, 8], but must have [5, 8]");
  refuses(ops::npu_add_rms_norm(kX, kX, of(f16, {})), "gamma has shape [], but must have rank 1");
}

TEST_CASE("the rules of npu_rms_norm and its backward") {
  refuses(ops::npu_rms_norm(kX, of(f16, {4})),
          "gamma has shape [4], but must have [8], like the last axes of self");
  refuses(ops::npu_gemma_rms_norm(of(c64, {8}), kParameter), "self has dtype c64");
  const ops::Tensor statistic = of(f32, {5, 1});
  refuses(ops::npu_rms_norm_backward(of(f16, {4, 8}), kX, kParameter, statistic),
          "dy has shape [4, 8], but must have [5, 8]");
  refuses(ops::npu_rms_norm_backward(kX, kX, kParameter, of(f16, {5, 1})), "rstd has dtype f16");
  refuses(ops::npu_rms_norm_backward(kX, kX, kParameter, of(f32, {4})), "rstd has shape [4]");
}

TEST_CASE("the rules of PyTorch's forward operators") {
  refuses(ops::layer_norm(kX, {}), "Expected normalized_shape to be at least 1-dimensional");
  refuses(ops::layer_norm(kX, {-8}), "normalized_shape has the sizes [-8]");
  refuses(ops::layer_norm(kX, {1, 5, 8}), "Given normalized_shape=[1, 5, 8], the shape of input");
  refuses(ops::layer_norm(kX, {8}, {}, of(f16, {1, 8})),
          "Expected bias to be of same shape as normalized_shape, [8], but bias has shape [1, 8]");
  refuses(ops::layer_norm(kX, {8}, of(bf16, {8})),
          "weight has dtype bf16, but must have f16 or f32");
  refuses(ops::layer_norm(of(f32, {8}), {8}, {}, kParameter),
          "bias has dtype f16, but must have f32 when input has f32");
  refuses(ops::layer_norm(of(f64, {8}), {8}, of(f32, {8})),
          "weight has dtype f32, but must have f64");
  refuses(ops::native_layer_norm(kX, {8}, of(f32, {8}), kParameter, 1e-5),
          "bias has dtype f16, but must have f32, as weight does");
  refuses(ops::layer_norm(of(c64, {8}), {8}), "input has dtype c64");
  refuses(ops::rms_norm(of(f8e4m3, {8}), {8}), "input has dtype f8e4m3");
  refuses(ops::rms_norm(kX, {8}, of(c64, {8})), "weight has dtype c64");
  refuses(ops::rms_norm(of(f16, {4097, 4096}), {4097, 4096}),
          "input has rows of 16781312 elements, but may have at most 16777216");
}

TEST_CASE("native_layer_norm_backward's rules") {
  const ops::Tensor statistic = of(f16, {5, 1});
  const auto backward = [&](const ops::Tensor& grad_out, const ops::Tensor& mean,
                            const ops::Tensor& rstd, bool wants_bias = false) {
    return ops::native_layer_norm_backward(grad_out, kX, {8}, mean, rstd, kParameter, {},
                                           {true, true, wants_bias});
  };
  refuses(backward(of(f16, {4, 8}), statistic, statistic), "grad_out has shape [4, 8], but must");
  refuses(backward(of(f32, {5, 8}), statistic, statistic), "grad_out has dtype f32, but must");
  refuses(backward(kX, of(f16, {4, 1}), statistic), "mean has shape [4, 1], but must have [5, 1]");
  refuses(backward(kX, of(f64, {5, 1}), statistic), "mean has dtype f64, but must have f16");
  refuses(backward(kX, statistic, of(f32, {5, 1})), "rstd has dtype f32, but must have f16");
  refuses(backward(kX, statistic, statistic, true), "output_mask asks for dbias, but there is no");
  CHECK(backward(kX, of(f32, {5}), of(f32, {5})).outputs()[1].dtype == NORMJIT_F16);
}

TEST_CASE("a wrong output or workspace is refused, and nothing is written") {
  const StoredTensor input(DType::f32, {5, 8}, Order::transposed, std::vector(40, 2.0));
  const StoredTensor output(DType::f32, {5, 8}, Order::dense, std::vector(40, 7.0));
  const ops::Call call = ops::rms_norm(input.view(), {8});
  const auto refuses_output = [&](const ops::Tensor& y, const std::string& message) {
    expect_refusal([&] { run(call, {y}); }, message);
  };
  const void* data = output.view().data;
  refuses_output(ops::tensor(data, f16, {5, 8}), "the output y has dtype f16, but must have f32");
  refuses_output(ops::tensor(data, f32, {40}), "the output y has shape [40], but must have [5, 8]");
  refuses_output(ops::tensor(data, f32, {5, 8}, {8, 0}), "y is broadcast along axis 1");
  refuses_output(ops::tensor(data, f32, {5, 8}, {int64_t{1} << 62, 1}),
                 "y has the shape [5, 8] and");
  refuses_output(ops::tensor(data, f32, {5, 8}, {1, 4}), "the elements of the output y overlap");
  refuses_output(ops::tensor(input.view().data, f32, {5, 8}), "input and y overlap");
  refuses_output(call.outputs()[0], "y has no memory");

  const std::string name = target().name();
  ops::RunOptions options(name.c_str());
  const std::shared_ptr<void> workspace = session().allocate(16);
  options.workspace = workspace.get();
  options.workspace_size = 16;
  expect_refusal([&] { call.run({output.view()}, options); }, "the workspace has 16 bytes");
  options.workspace = const_cast<void*>(data);
  options.workspace_size = call.workspace_size({output.view()}, options);
  expect_refusal([&] { call.run({output.view()}, options); }, "the workspace and y overlap");
  CHECK(output.read() == std::vector(40, 7.0));
}

TEST_CASE("only rows that are not dense need a workspace") {
  const std::string name = target().name();
  const auto workspace_for = [&](const ops::Shape& strides) {
    const ops::Call call = ops::rms_norm(ops::tensor(nullptr, f32, {2, 3, 4, 8}, strides), {8});
    return call.workspace_size(call.outputs(), ops::RunOptions(name.c_str()));
  };
  CHECK(workspace_for({8, 16, 48, 1}) == 0);
  CHECK(workspace_for({192, 64, 16, 2}) == 2 * 3 * 4 * 8 * sizeof(float));
}

TEST_CASE("older, shorter structs are read no further than their sizes") {
  const ops::Tensor scale = of(f16, {8});
  normjit_call call = {};
  call.struct_size = offsetof(normjit_call, eps);
  call.inputs[0] = &kX;
  call.inputs[1] = &scale;
  const double bad_eps = std::numeric_limits<double>::infinity();
  call.eps = &bad_eps;
  ops::Outputs outputs;
  REQUIRE(normjit_call_outputs(&call, outputs.data()) == NORMJIT_OK);

  const std::string name = target().name();
  normjit_run_options options = {};
  options.struct_size = offsetof(normjit_run_options, threads);
  options.target = name.c_str();
  options.threads = -1;
  size_t size = 1;
  CHECK(normjit_call_workspace_size(&call, outputs.data(), &options, &size) == NORMJIT_OK);
  CHECK(size == 0);
}

TEST_CASE("a malformed call is refused") {
  const auto refuses_call = [](const normjit_call* call, const std::string& message) {
    ops::Outputs outputs;
    expect_refusal([&] { normjit::check(normjit_call_outputs(call, outputs.data())); }, message);
  };
  refuses_call(nullptr, "call must not be null");
  normjit_call call = {};
  refuses_call(&call, "struct_size is 0");
  call.struct_size = sizeof call;
  call.inputs[0] = &kX;
  refuses_call(&call, "scale must not be null");
  call.inputs[2] = &kX;
  refuses_call(&call, "inputs[2] is set, but this operator has 2 inputs");
  call.which = static_cast<normjit_operator>(10);
  refuses_call(&call, "which is 10");

  ops::Tensor deep = kX;
  deep.ndim = NORMJIT_MAX_RANK + 1;
  refuses(ops::rms_norm(deep, {8}), "input has 17 axes");
  refuses(ops::rms_norm(of(f16, {int64_t{1} << 62, 8}), {8}), "input has the sizes");
}

}  // namespace
}  // namespace nj::testing
