"""Devices and streams, on the AscendCL double with two NPUs.

The double runs a stream's work only when something waits for it, so results show which stream a
kernel went to. These are no runs on hardware.
"""

from concurrent.futures import ThreadPoolExecutor

import acl_calls
import numpy as np
import pytest
from npu_array import Array, StreamArray, current_streams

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
    return normjit.Kernel(OP, "ascend")


@pytest.mark.parametrize("device", [0, 1])
def test_work_goes_to_the_current_stream_of_the_arrays_device(kernel, device):
    current_streams.update({each: acl_calls.create_stream(each) for each in (0, 1)})
    x, weight = StreamArray(X, device), StreamArray(WEIGHT, device)
    results = [kernel(x=x, weight=weight).y, ops.rms_norm(x, [40], weight, 1e-5)]
    for y in results:
        assert y.device == (StreamArray, device)
        assert not y.read().any()
    acl_calls.synchronize(device, current_streams[device])
    for y in results:
        assert_close(y, Y)


def test_a_call_waits_when_the_library_names_no_stream(kernel):
    y = kernel(x=Array(X), weight=Array(WEIGHT)).y
    assert type(y) is Array
    assert_close(y, Y)


def test_runs_on_the_arrays_device_and_restores_the_current_one(kernel):
    x, weight = Array(X, 1), Array(WEIGHT, 1)
    with acl_calls.on_device(0):
        assert_close(kernel(x=x, weight=weight).y, Y)
        assert_close(ops.rms_norm(x, [40], weight, 1e-5), Y)
        assert acl_calls.current_device() == 0
    with ThreadPoolExecutor() as fresh_thread:
        assert_close(fresh_thread.submit(kernel, x=x, weight=weight).result().y, Y)


def test_backward_takes_its_workspace_from_the_arrays_library():
    arguments = (DY, X, WEIGHT, ops.npu_rms_norm(X, WEIGHT)[1])
    on_npu = ops.npu_rms_norm_backward(*(Array(each, 1) for each in arguments))
    for actual, expected in zip(on_npu, ops.npu_rms_norm_backward(*arguments), strict=True):
        assert_close(actual, expected)


def test_what_cannot_run_is_named(kernel):
    with pytest.raises(ValueError, match="x is on cpu, but this kernel is for ascend:910b"):
        kernel(x=X, weight=WEIGHT)
    with pytest.raises(ValueError, match="y is on ascend:1, but x is on ascend:0"):
        kernel(x=Array(X), weight=Array(WEIGHT), y=Array(X, 1))
    # This library cannot make a dense copy, or convert.
    with pytest.raises(normjit.Error, match="the normalized axes must be dense"):
        kernel(x=Array(np.asfortranarray(X)), weight=Array(WEIGHT))
    with pytest.raises(ValueError, match="its library has no astype"):
        ops.npu_add_rms_norm_quant(*map(Array, (X, X, WEIGHT, WEIGHT, WEIGHT.astype(np.int32))))
