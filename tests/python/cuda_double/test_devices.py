"""Devices and streams, on the CUDA driver double with two GPUs.

The double runs a stream's work only when something waits for it, so results show which stream a
kernel went to. These are no runs on hardware; tests/python/test_gpu.py has those.
"""

import numpy as np
import pytest
from device_array import (
    Array,
    StreamArray,
    call,
    create_stream,
    current_context,
    current_streams,
    on_device,
)

import normjit
from normjit import ops

OP = {"norm": "rms", "hidden": 40, "dtype": "f32"}
X, DY = np.random.default_rng(0).standard_normal((2, 6, 40), np.float32)
WEIGHT = np.linspace(-2, 2, 40, dtype=np.float32)
Y = X / np.sqrt(np.mean(np.square(X, dtype=np.float64), -1, keepdims=True) + 1e-5) * WEIGHT


def assert_close(array, expected):
    np.testing.assert_allclose(array.read(), expected, rtol=5e-6, atol=5e-6)


@pytest.fixture(scope="module")
def kernel():
    return normjit.Kernel(OP, "cuda")


@pytest.mark.parametrize("device", [0, 1])
@pytest.mark.parametrize("order", ["C", "F"])
def test_work_goes_to_the_current_stream_of_the_arrays_device(kernel, device, order):
    current_streams.update({0: create_stream(0), 1: create_stream(1)})
    x, weight = StreamArray(np.asarray(X, order=order), device), StreamArray(WEIGHT, device)
    results = [kernel(x=x, weight=weight).y, ops.rms_norm(x, [40], weight, 1e-5)]
    for y in results:
        assert y.device == (StreamArray, device)
        assert not y.read().any()
    call("cuStreamSynchronize", current_streams[device])
    for y in results:
        assert_close(y, Y)


def test_a_call_waits_when_the_library_names_no_stream(kernel):
    y = kernel(x=Array(X), weight=Array(WEIGHT)).y
    assert type(y) is Array
    assert_close(y, Y)


def test_runs_on_the_arrays_device_and_restores_the_current_one(kernel):
    x, weight = Array(X, 1), Array(WEIGHT, 1)
    with on_device(0):
        before = current_context()
        assert_close(kernel(x=x, weight=weight).y, Y)
        assert_close(ops.rms_norm(x, [40], weight, 1e-5), Y)
        assert current_context() == before


def test_backward_takes_its_workspace_from_the_arrays_library():
    _, mean, rstd = ops.native_layer_norm(X, [40], WEIGHT, WEIGHT, 1e-5)

    def backward(place):
        tensors = [place(array) for array in (DY, X, mean, rstd, WEIGHT, WEIGHT)]
        return ops.native_layer_norm_backward(*tensors[:2], [40], *tensors[2:], [True] * 3)

    on_gpu = backward(lambda array: Array(array, 1))
    for actual, expected in zip(on_gpu, backward(np.asarray), strict=True):
        assert_close(actual, expected)


def test_torch_npus_quantizers_give_the_results_of_the_cpu():
    def quantize(place):
        x1, x2, gamma, scales = map(place, (X, DY, WEIGHT, WEIGHT / 50))
        y1, _, x = ops.npu_add_rms_norm_quant(x1, x2, gamma, scales, gamma)
        y2, _, _, scale, _ = ops.npu_add_rms_norm_dynamic_quant(x1, x2, gamma, smooth_scale1=scales)
        return y1, x, y2, scale

    for actual, expected in zip(quantize(Array), quantize(np.asarray), strict=True):
        assert_close(actual, expected)


def test_an_array_on_the_wrong_device_is_named(kernel):
    with pytest.raises(ValueError, match="x is on cpu, but this kernel is for cuda:sm_90"):
        kernel(x=X, weight=WEIGHT)
    with pytest.raises(ValueError, match="x is on cuda:0, but this kernel is for cpu"):
        normjit.Kernel(OP)(x=Array(X), weight=Array(WEIGHT))
    with pytest.raises(ValueError, match="y is on cuda:1, but x is on cuda:0"):
        kernel(x=Array(X), weight=Array(WEIGHT), y=Array(X, 1))
    with pytest.raises(ValueError, match="scale is on cpu, but x is on cuda:1"):
        ops.fused_rms_norm_ext(Array(X, 1), WEIGHT)
